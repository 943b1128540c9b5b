"""The encoder of BERT (Devlin et al., 2019) and of RoBERTa (Liu et al., 2019)."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from nli_jax.models.inputs import PiecePairs
from nli_jax.models.layers import masked_softmax
from parser_port.dropout import dropout

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": functools.partial(nnx.gelu, approximate=False),
    "gelu_new": nnx.gelu,
    "gelu_fast": nnx.gelu,
    "gelu_pytorch_tanh": nnx.gelu,
    "relu": nnx.relu,
    "silu": nnx.silu,
    "swish": nnx.silu,
}
_normal = nnx.initializers.normal(0.02)


@dataclasses.dataclass(frozen=True)
class EncoderSizes:
    """Named as in Transformers' `BertConfig`, with its defaults."""

    model_type: str = "bert"
    pad_token_id: int = 0
    vocab_size: int = 30522
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    intermediate_size: int = 3072
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    hidden_act: str = "gelu"
    layer_norm_eps: float = 1e-12
    hidden_dropout_prob: float = 0.1
    attention_probs_dropout_prob: float = 0.1

    @property
    def first_position(self) -> int:
        return self.pad_token_id + 1 if self.model_type == "roberta" else 0

    @property
    def max_pieces(self) -> int:
        return self.max_position_embeddings - self.first_position


def bert_linear(input_size: int, size: int, rngs: nnx.Rngs) -> nnx.Linear:
    return nnx.Linear(input_size, size, kernel_init=_normal, rngs=rngs)


def _layer_norm(sizes: EncoderSizes, rngs: nnx.Rngs) -> nnx.LayerNorm:
    # The fast variance loses digits on BERT's few very large activations.
    return nnx.LayerNorm(
        sizes.hidden_size, epsilon=sizes.layer_norm_eps, use_fast_variance=False, rngs=rngs
    )


class _Layer(nnx.Module):
    def __init__(self, sizes: EncoderSizes, rngs: nnx.Rngs):
        size = sizes.hidden_size
        self.sizes = sizes
        self.query = bert_linear(size, size, rngs)
        self.key = bert_linear(size, size, rngs)
        self.value = bert_linear(size, size, rngs)
        self.attention_output = bert_linear(size, size, rngs)
        self.attention_norm = _layer_norm(sizes, rngs)
        self.expand = bert_linear(size, sizes.intermediate_size, rngs)
        self.contract = bert_linear(sizes.intermediate_size, size, rngs)
        self.output_norm = _layer_norm(sizes, rngs)

    def __call__(
        self,
        states: Float[Array, "rows size"],
        mask: Bool[Array, "batch pieces"],
        bias: Float[Array, "batch heads pieces pieces"] | None,
        first_only: bool,
        rngs: nnx.Rngs | None,
    ) -> Float[Array, "_ size"]:
        sizes, heads = self.sizes, self.sizes.num_attention_heads

        def by_head(values: Array) -> Array:
            return values.reshape(len(mask), -1, heads, sizes.hidden_size // heads).swapaxes(1, 2)

        key, value = by_head(self.key(states)), by_head(self.value(states))
        if first_only:
            states = states[:: mask.shape[1]]
        query = by_head(self.query(states))
        scores = jnp.matmul(query, key.mT, precision="highest", preferred_element_type=jnp.float32)
        scores *= query.shape[-1] ** -0.5
        if bias is not None:
            scores += bias[:, :, : scores.shape[2]]
        weights = masked_softmax(scores, mask[:, None, None])
        weights = dropout(weights, sizes.attention_probs_dropout_prob, rngs).astype(value.dtype)
        attended = self.attention_output((weights @ value).swapaxes(1, 2).reshape(states.shape))
        states = self.attention_norm(states + dropout(attended, sizes.hidden_dropout_prob, rngs))
        expanded = self.expand(states).astype(jnp.float32)
        change = self.contract(ACTIVATIONS[sizes.hidden_act](expanded))
        return self.output_norm(states + dropout(change, sizes.hidden_dropout_prob, rngs))


def _run_layer(
    layer: _Layer, first_only: bool, states: Array, mask: Array, bias: Any, key: Array | None
) -> Array:
    """Takes a key, not `Rngs`, so that running it again gives the same masks."""
    return layer(states, mask, bias, first_only, None if key is None else nnx.Rngs(dropout=key))


class Encoder(nnx.Module):
    def __init__(self, sizes: EncoderSizes, rngs: nnx.Rngs):
        def table(rows: int) -> nnx.Param:
            return nnx.Param(_normal(rngs.params(), (rows, sizes.hidden_size)))

        self.sizes = sizes
        self.rematerialize = False
        self.pieces = table(sizes.vocab_size)
        self.positions = table(sizes.max_position_embeddings)
        self.segments = table(sizes.type_vocab_size)
        self.embedding_norm = _layer_norm(sizes, rngs)
        self.layers = nnx.List([_Layer(sizes, rngs) for _ in range(sizes.num_hidden_layers)])

    def __call__(
        self,
        inputs: PiecePairs,
        rngs: nnx.Rngs | None = None,
        biases: Sequence[Float[Array, "batch heads pieces pieces"]] | None = None,
        first_only: bool = False,
    ) -> Float[Array, "batch _ size"]:
        """`biases` join each layer's scores. `first_only` spares the last layer its other rows."""
        sizes, mask = self.sizes, jnp.asarray(inputs.mask)
        # A bucket may be longer than the position table, but only by padding.
        positions = sizes.first_position + jnp.arange(mask.shape[1]).clip(max=sizes.max_pieces - 1)
        has_segments = sizes.model_type == "bert" and sizes.type_vocab_size > 1
        segments = self.segments[inputs.segments if has_segments else 0]
        summed = self.pieces[inputs.ids] + segments + self.positions[positions]
        states = self.embedding_norm(summed.reshape(mask.size, -1))
        states = dropout(states, sizes.hidden_dropout_prob, rngs)
        for number, layer in enumerate(self.layers):
            bias = None if biases is None else biases[number]
            last = first_only and number == len(self.layers) - 1
            run = functools.partial(_run_layer, layer, last)
            key = None if rngs is None else rngs.dropout()
            states = (jax.checkpoint(run) if self.rematerialize else run)(states, mask, bias, key)
        return states.reshape(len(mask), -1, sizes.hidden_size)
