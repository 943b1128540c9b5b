"""The encoder of BERT (Devlin et al., 2019) and of RoBERTa (Liu et al., 2019)."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from nli_jax.models.inputs import PiecePairs
from nli_jax.models.layers import masked_softmax
from parser_port.dropout import dropout


def _gelu(values: Array) -> Array:
    """As PyTorch writes it. JAX's goes through erfc, which is several times slower on a CPU."""
    return 0.5 * values * (1 + jax.lax.erf(values * 0.5**0.5))


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": _gelu,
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


class _Layout(NamedTuple):
    """Dense layers see a list of pieces. With `places`, padding is left out of it."""

    mask: Bool[Array, "batch pieces"]
    places: Int[Array, " rows"] | None  # Each row's index among the padded pieces.
    rows: Int[Array, "batch pieces"] | None  # Each piece's row; past the end for padding.

    @classmethod
    def of(cls, inputs: PiecePairs) -> Self:
        mask = jnp.asarray(inputs.mask)
        if inputs.room is None:
            return cls(mask, None, None)
        places = jnp.flatnonzero(mask, size=jnp.size(inputs.room), fill_value=mask.size)
        return cls(mask, places, jnp.where(mask, mask.cumsum().reshape(mask.shape) - 1, mask.size))

    def listed(self, values: Float[Array, "batch pieces size"]) -> Float[Array, "rows size"]:
        values = values.reshape(self.mask.size, -1)
        return values if self.places is None else jnp.take(values, self.places, 0, fill_value=0)

    def padded(self, values: Float[Array, "rows size"]) -> Float[Array, "batch pieces size"]:
        if self.rows is None:
            return values.reshape(*self.mask.shape, -1)
        return jnp.take(values, self.rows, 0, fill_value=0)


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
        layout: _Layout,
        bias: Float[Array, "batch heads pieces pieces"] | None,
        first_only: bool,
        rngs: nnx.Rngs | None,
    ) -> Float[Array, "_ size"]:
        sizes, heads = self.sizes, self.sizes.num_attention_heads

        def by_head(values: Float[Array, "batch _ size"]) -> Array:
            return values.reshape(*values.shape[:2], heads, -1).swapaxes(1, 2)

        key, value = (by_head(layout.padded(linear(states))) for linear in (self.key, self.value))
        if first_only:
            states = layout.padded(states)[:, 0]
        query = self.query(states)
        query = by_head(query[:, None] if first_only else layout.padded(query))
        scores = jnp.matmul(query, key.mT, precision="highest", preferred_element_type=jnp.float32)
        scores *= query.shape[-1] ** -0.5
        if bias is not None:
            scores += bias[:, :, : scores.shape[2]]
        weights = masked_softmax(scores, layout.mask[:, None, None])
        weights = dropout(weights, sizes.attention_probs_dropout_prob, rngs).astype(value.dtype)
        attended = (weights @ value).swapaxes(1, 2)
        attended = attended.reshape(states.shape) if first_only else layout.listed(attended)
        attended = self.attention_output(attended)
        states = self.attention_norm(states + dropout(attended, sizes.hidden_dropout_prob, rngs))
        expanded = self.expand(states).astype(jnp.float32)
        change = self.contract(ACTIVATIONS[sizes.hidden_act](expanded))
        return self.output_norm(states + dropout(change, sizes.hidden_dropout_prob, rngs))


def _run_layer(
    layer: _Layer, first_only: bool, states: Array, layout: _Layout, bias: Any, key: Array | None
) -> Array:
    """Takes a key, not `Rngs`, so that running it again gives the same masks."""
    return layer(states, layout, bias, first_only, None if key is None else nnx.Rngs(dropout=key))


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
        sizes, layout = self.sizes, _Layout.of(inputs)
        length = layout.mask.shape[1]
        # A bucket may be longer than the position table, but only by padding.
        positions = sizes.first_position + jnp.arange(length).clip(max=sizes.max_pieces - 1)
        has_segments = sizes.model_type == "bert" and sizes.type_vocab_size > 1
        segments = self.segments[inputs.segments if has_segments else 0]
        summed = self.pieces[inputs.ids] + segments + self.positions[positions]
        states = self.embedding_norm(layout.listed(summed))
        states = dropout(states, sizes.hidden_dropout_prob, rngs)
        for number, layer in enumerate(self.layers):
            bias = None if biases is None else biases[number]
            last = first_only and number == len(self.layers) - 1
            run = functools.partial(_run_layer, layer, last)
            key = None if rngs is None else rngs.dropout()
            states = (jax.checkpoint(run) if self.rematerialize else run)(states, layout, bias, key)
        return states[:, None] if first_only else layout.padded(states)
