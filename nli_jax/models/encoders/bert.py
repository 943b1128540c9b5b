"""The encoder of BERT (Devlin et al., 2019) and of RoBERTa (Liu et al., 2019)."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx

from nli_jax.models.inputs import PiecePairs
from nli_jax.models.layers import masked_softmax
from parser_port.nn.dropout import dropout
from parser_port.nn.packing import Packing

if TYPE_CHECKING:
    from jaxtyping import Array, Float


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
_KEPT = jax.checkpoint_policies.dots_saveable
_normal = nnx.initializers.normal(0.02)


@dataclasses.dataclass(frozen=True)
class EncoderSizes:
    """Named as in Transformers' `BertConfig`, with its defaults, but for `reads_segments`."""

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
    # As the tokenizer says; None goes by what is usual for `model_type`.
    reads_segments: bool | None = None

    @property
    def has_segments(self) -> bool:
        reads = self.model_type == "bert" if self.reads_segments is None else self.reads_segments
        return reads and self.type_vocab_size > 1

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


class Bias(NamedTuple):
    """A term that joins the attention scores, with a weight for each head."""

    term: Float[Array, "batch pieces pieces"]
    weights: Float[Array, "*layers heads"]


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
        packing: Packing,
        bias: Bias | None,
        first_only: bool,
        rngs: nnx.Rngs | None,
    ) -> Float[Array, "_ size"]:
        sizes, heads = self.sizes, self.sizes.num_attention_heads

        def by_head(values: Float[Array, "batch _ size"]) -> Array:
            return values.reshape(*values.shape[:2], heads, -1).swapaxes(1, 2)

        def drop(values: Array) -> Array:
            places = None if first_only else packing.numbers
            return dropout(values, sizes.hidden_dropout_prob, rngs, places=places)

        key, value = (by_head(packing.padded(linear(states))) for linear in (self.key, self.value))
        if first_only:
            states = packing.padded(states)[:, 0]
        query = self.query(states)
        query = by_head(query[:, None] if first_only else packing.padded(query))
        scores = jnp.matmul(query, key.mT, precision="highest", preferred_element_type=jnp.float32)
        scores *= query.shape[-1] ** -0.5
        if bias is not None:
            scores += bias.weights[:, None, None] * bias.term[:, None, : scores.shape[2]]
        weights = masked_softmax(scores, packing.mask[:, None, None])
        places = heads * packing.rows[:, None, : scores.shape[2]] + jnp.arange(heads)[:, None]
        rate = sizes.attention_probs_dropout_prob
        weights = dropout(weights, rate, rngs, places=places, stride=sizes.max_pieces)
        attended = (weights.astype(value.dtype) @ value).swapaxes(1, 2)
        attended = attended.reshape(*attended.shape[:2], -1)
        attended = self.attention_output(attended[:, 0] if first_only else packing.listed(attended))
        states = self.attention_norm(states + drop(attended))
        expanded = self.expand(states).astype(jnp.float32)
        change = self.contract(ACTIVATIONS[sizes.hidden_act](expanded))
        return self.output_norm(states + drop(change))


@functools.partial(jax.jit, static_argnums=0)
def _run_layer(first_only: bool, packing: Packing, term: Any, states: Array, own: tuple) -> Array:
    """Takes a key, not `Rngs`, so that running it again gives the same masks."""
    layer, weights, key = own
    bias = None if term is None else Bias(term, weights)
    return layer(states, packing, bias, first_only, None if key is None else nnx.Rngs(dropout=key))


class Encoder(nnx.Module):
    def __init__(self, sizes: EncoderSizes, rngs: nnx.Rngs):
        def table(rows: int) -> nnx.Param:
            return nnx.Param(_normal(rngs.params(), (rows, sizes.hidden_size)))

        self.sizes = sizes
        self.size = sizes.hidden_size
        self.rematerialize = False
        self.pieces = table(sizes.vocab_size)
        self.positions = table(sizes.max_position_embeddings)
        self.segments = table(sizes.type_vocab_size)
        self.embedding_norm = _layer_norm(sizes, rngs)
        self.layers = nnx.List([_Layer(sizes, rngs) for _ in range(sizes.num_hidden_layers)])
        # In training, all layers but the last.
        self.stacked_layers: _Layer | None = nnx.data(None)

    def __call__(
        self,
        inputs: PiecePairs,
        rngs: nnx.Rngs | None = None,
        bias: Bias | None = None,
        first_only: bool = False,
    ) -> Float[Array, "batch _ size"]:
        """`first_only` spares the last layer its other rows."""
        sizes, packing = self.sizes, Packing.of(inputs.mask, inputs.room)
        length = packing.mask.shape[1]
        # A bucket may be longer than the position table, but only by padding.
        positions = sizes.first_position + jnp.arange(length).clip(max=sizes.max_pieces - 1)
        segments = self.segments[inputs.segments if sizes.has_segments else 0]
        summed = self.pieces[inputs.ids] + segments + self.positions[positions]
        states = self.embedding_norm(packing.listed(summed))
        states = dropout(states, sizes.hidden_dropout_prob, rngs, places=packing.numbers)

        def run(states: Array, own: tuple, last: bool = False) -> Array:
            apply = functools.partial(_run_layer, last, packing, bias and bias.term)
            # A scan copies all that it keeps for the gradient, so it keeps only the products.
            kept = None if self.rematerialize else _KEPT
            return jax.checkpoint(apply, policy=kept, prevent_cse=False)(states, own)

        depth, stacked = sizes.num_hidden_layers, sizes.num_hidden_layers - len(self.layers)
        keys = None if rngs is None else jax.random.split(rngs.dropout(), depth)

        def own(layer: _Layer, place: int | slice) -> tuple:
            return layer, *jax.tree.map(lambda array: array[place], (bias and bias.weights, keys))

        if self.stacked_layers is not None:
            scanned = own(self.stacked_layers, slice(stacked))
            states = jax.lax.scan(lambda *both: (run(*both), None), states, scanned)[0]
        for number, layer in enumerate(self.layers, stacked):
            states = run(states, own(layer, number), last=first_only and number == depth - 1)
        return states[:, None] if first_only else packing.padded(states)


def build_encoder(encoder: Mapping[str, Any], rngs: nnx.Rngs) -> Encoder:
    """The transformer that a model's argument `encoder` describes, with random weights."""
    return Encoder(EncoderSizes(**encoder), rngs)
