"""Implements BART (Lewis et al., 2020) for classification, where both halves read the pair.

The decoder's input is shifted right by one token, and its state at the last end-of-sequence token
is the pair's summary. +SA's bias goes into the encoder's attention.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
from flax import nnx

from nli_jax.models.encoders.attention import Bias, Context, attend, split_heads
from nli_jax.models.encoders.base import Encoder, EncoderSizes, LayerStack
from nli_jax.models.encoders.bert import BertLayer, position_ids
from nli_jax.models.encoders.parts import bert_linear, embed, layer_norm
from nli_jax.models.inputs import PiecePairs
from parser_port.nn.dropout import dropout
from parser_port.nn.packing import Packing

if TYPE_CHECKING:
    from jaxtyping import Array, Float

_FIRST_POSITION = 2  # BART leaves the first two rows of its position embeddings unused.


@dataclasses.dataclass(frozen=True)
class BartSizes(EncoderSizes):
    """Adds the decoder's hyperparameters, named as in Transformers' `BartConfig`."""

    decoder_layers: int = 12
    decoder_attention_heads: int = 16
    decoder_ffn_dim: int = 4096
    scale_embedding: bool = False
    eos_token_id: int = 2
    decoder_start_token_id: int = 2


class _DecoderLayer(BertLayer):
    """Applies causal self-attention, cross-attention to `context.shared`, and a feed-forward."""

    def __init__(self, sizes: BartSizes, rngs: nnx.Rngs):
        super().__init__(dataclasses.replace(sizes, intermediate_size=sizes.decoder_ffn_dim), rngs)
        size = sizes.hidden_size
        self.cross_query = bert_linear(size, size, rngs)
        self.cross_key = bert_linear(size, size, rngs)
        self.cross_value = bert_linear(size, size, rngs)
        self.cross_output = bert_linear(size, size, rngs)
        self.cross_norm = layer_norm(sizes, rngs)

    def __call__(
        self, states: Array, context: Context, first_only: bool, rngs: nnx.Rngs | None
    ) -> Float[Array, "rows size"]:
        packing, encoded, places = context.packing, context.shared, context.packing.numbers

        def attended(*parts: Array, window: tuple[int, int] | None = None) -> Array:
            heads = self.sizes.decoder_attention_heads
            query, key, value = (split_heads(packing.unpack(part), heads) for part in parts)
            found = attend(query, key, value, context, self.sizes, rngs, window=window)
            return packing.pack(found)

        causal = packing.mask.shape[1], 0
        change = attended(self.query(states), self.key(states), self.value(states), window=causal)
        change = self.dropped(self.attention_output(change), places, rngs)
        states = self.attention_norm(states + change)
        query = self.cross_query(states)
        change = attended(query, self.cross_key(encoded), self.cross_value(encoded))
        states = self.cross_norm(states + self.dropped(self.cross_output(change), places, rngs))
        return self.feed_forward(states, places, rngs)


def _positions(sizes: BartSizes, rngs: nnx.Rngs) -> nnx.Param:
    return embed(_FIRST_POSITION + sizes.max_position_embeddings, sizes.hidden_size, rngs)


class _Decoder(LayerStack):
    def __init__(self, sizes: BartSizes, rngs: nnx.Rngs):
        self.positions, self.embedding_norm = _positions(sizes, rngs), layer_norm(sizes, rngs)
        super().__init__([_DecoderLayer(sizes, rngs) for _ in range(sizes.decoder_layers)])


class Bart(Encoder):
    """Runs BART's encoder and decoder on a pair, and returns the decoder's states."""

    def __init__(self, sizes: BartSizes, rngs: nnx.Rngs):
        self.pieces = embed(sizes.vocab_size, sizes.hidden_size, rngs)
        self.positions, self.embedding_norm = _positions(sizes, rngs), layer_norm(sizes, rngs)
        self.decoder = _Decoder(sizes, rngs)
        super().__init__(sizes, [BertLayer(sizes, rngs) for _ in range(sizes.num_hidden_layers)])

    def __call__(
        self,
        inputs: PiecePairs,
        rngs: nnx.Rngs | None = None,
        bias: Bias | None = None,
        first_only: bool = False,
    ) -> Float[Array, "batch tokens size"]:
        sizes, packing = self.sizes, Packing.of(inputs.mask, inputs.token_budget)

        def embedded(half: Any, ids: Array) -> Array:
            vectors = self.pieces[ids] * (sizes.hidden_size**0.5 if sizes.scale_embedding else 1)
            vectors += half.positions[_FIRST_POSITION + position_ids(inputs, sizes)]
            states = half.embedding_norm(packing.pack(vectors))
            return dropout(states, sizes.hidden_dropout_prob, rngs, places=packing.numbers)

        ids = jnp.asarray(inputs.ids)
        encoded = self.run_layers(embedded(self, ids), Context(packing, bias), rngs)
        start = sizes.decoder_start_token_id
        shifted = jnp.pad(ids[:, :-1], ((0, 0), (1, 0)), constant_values=start)
        context = Context(packing, shared=packing.pack(encoded))
        return self.decoder.run_layers(embedded(self.decoder, shifted), context, rngs)

    @property
    def first_is_summary(self) -> bool:
        return False

    def summary_of(self, states: Array, inputs: PiecePairs) -> Float[Array, "batch size"]:
        is_end = (jnp.asarray(inputs.ids) == self.sizes.eos_token_id) & inputs.mask
        last = (is_end * jnp.arange(is_end.shape[1])).max(axis=1)
        return states[jnp.arange(len(states)), last]
