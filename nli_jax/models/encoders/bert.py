"""Implements BERT (Devlin et al., 2019) and the encoders that differ only in their embeddings."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
from flax import nnx

from nli_jax.models.encoders.attention import Bias, Context, attend, split_heads
from nli_jax.models.encoders.base import Encoder, EncoderSizes
from nli_jax.models.encoders.parts import ACTIVATIONS, bert_linear, embed, layer_norm
from nli_jax.models.inputs import PiecePairs
from parser_port.nn.dropout import dropout
from parser_port.nn.packing import Packing

if TYPE_CHECKING:
    from jaxtyping import Array, Float


class BertLayer(nnx.Module):
    """Applies self-attention and a feed-forward block, each followed by a residual and a norm."""

    def __init__(self, sizes: EncoderSizes, rngs: nnx.Rngs):
        size = sizes.hidden_size
        self.sizes: Any = sizes
        self.query = bert_linear(size, size, rngs)
        self.key = bert_linear(size, size, rngs)
        self.value = bert_linear(size, size, rngs)
        self.attention_output = bert_linear(size, size, rngs)
        self.attention_norm = layer_norm(sizes, rngs)
        self.expand = bert_linear(size, sizes.intermediate_size, rngs)
        self.contract = bert_linear(sizes.intermediate_size, size, rngs)
        self.output_norm = layer_norm(sizes, rngs)

    def attend(
        self, query: Array, key: Array, value: Array, context: Context, rngs: nnx.Rngs | None
    ) -> Array:
        return attend(query, key, value, context, self.sizes, rngs)

    def __call__(
        self,
        states: Float[Array, "rows size"],
        context: Context,
        first_only: bool,
        rngs: nnx.Rngs | None,
    ) -> Float[Array, "_ size"]:
        packing, heads = context.packing, self.sizes.num_attention_heads
        key = split_heads(packing.unpack(self.key(states)), heads)  # [batch, heads, tokens, _]
        value = split_heads(packing.unpack(self.value(states)), heads)
        if first_only:
            states = packing.unpack(states)[:, 0]
        query = self.query(states)
        query = split_heads(query[:, None] if first_only else packing.unpack(query), heads)
        attended = self.attend(query, key, value, context, rngs)
        attended = self.attention_output(attended[:, 0] if first_only else packing.pack(attended))
        places = None if first_only else packing.numbers
        states = self.attention_norm(states + self.dropped(attended, places, rngs))
        return self.feed_forward(states, places, rngs)

    def dropped(self, values: Array, places: Array | None, rngs: nnx.Rngs | None) -> Array:
        return dropout(values, self.sizes.hidden_dropout_prob, rngs, places=places)

    def feed_forward(self, states: Array, places: Array | None, rngs: nnx.Rngs | None) -> Array:
        expanded = ACTIVATIONS[self.sizes.hidden_act](self.expand(states).astype(jnp.float32))
        expanded = dropout(expanded, self.sizes.activation_dropout, rngs, places=places)
        return self.output_norm(states + self.dropped(self.contract(expanded), places, rngs))


def position_ids(inputs: PiecePairs, sizes: EncoderSizes) -> Array:
    """Returns each token's row in the position embeddings.

    Positions past the table's end are clipped. Only padding can lie there.
    """
    positions = jnp.arange(jnp.shape(inputs.ids)[1])
    if sizes.counts_from_padding:  # A text may hold the padding token, which is not counted.
        counted = jnp.asarray(inputs.ids) != sizes.pad_token_id
        positions = sizes.pad_token_id + counted * counted.cumsum(axis=1)
    return positions.clip(max=sizes.max_position_embeddings - 1)


class Bert(Encoder):
    """Encodes pairs as BERT, RoBERTa, XLM-RoBERTa, DistilBERT or ELECTRA does."""

    def __init__(self, sizes: EncoderSizes, rngs: nnx.Rngs):
        size = sizes.embedding_size or sizes.hidden_size
        self.pieces = embed(sizes.vocab_size, size, rngs)
        self.positions = embed(sizes.max_position_embeddings, size, rngs)
        self.segments = embed(sizes.type_vocab_size, size, rngs) if sizes.type_vocab_size else None
        self.embedding_norm = layer_norm(sizes, rngs, size)
        narrow = size != sizes.hidden_size
        self.projection = bert_linear(size, sizes.hidden_size, rngs) if narrow else None
        super().__init__(sizes, [BertLayer(sizes, rngs) for _ in range(sizes.num_hidden_layers)])

    def __call__(
        self,
        inputs: PiecePairs,
        rngs: nnx.Rngs | None = None,
        bias: Bias | None = None,
        first_only: bool = False,
    ) -> Float[Array, "batch _ size"]:
        sizes, packing = self.sizes, Packing.of(inputs.mask, inputs.token_budget)
        summed = self.pieces[inputs.ids]
        if self.segments is not None:
            summed += self.segments[inputs.segments if sizes.has_segments else 0]
        summed += self.positions[position_ids(inputs, sizes)]
        states = self.embedding_norm(packing.pack(summed))
        states = dropout(states, sizes.hidden_dropout_prob, rngs, places=packing.numbers)
        if self.projection is not None:
            states = self.projection(states).astype(jnp.float32)
        return self.run_layers(states, Context(packing, bias), rngs, first_only)
