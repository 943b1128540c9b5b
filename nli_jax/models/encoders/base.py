"""Defines what all transformers share: hyperparameters, a stack of layers, and a summary vector."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import jax
from flax import nnx

from nli_jax.models.encoders.attention import Bias, Context
from nli_jax.models.inputs import PiecePairs
from parser_port.nn.device_profile import KernelLimits
from parser_port.nn.matmul import KEEP_MARKED

if TYPE_CHECKING:
    from jaxtyping import Array, Float


@dataclasses.dataclass(frozen=True)
class EncoderSizes:
    """Holds a transformer's hyperparameters, with the names and defaults of `BertConfig`."""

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
    # Whether the tokenizer gives token type ids. None means what is usual for `model_type`.
    reads_segments: bool | None = None
    embedding_size: int = 0  # 0 is `hidden_size`.
    counts_from_padding: bool = False  # RoBERTa's positions start after `pad_token_id`.
    activation_dropout: float = 0.0
    norm_bias: bool = True
    pooler_hidden_act: str = "tanh"
    pooler_bias: bool = True
    pooler_has_norm: ClassVar[bool] = False

    @classmethod
    def from_config_fields(cls, config: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the fields that must be derived, not just copied, from a Transformers config."""
        return {}

    def to_config_fields(self) -> dict[str, Any]:
        """Returns the derived fields in the form that a Transformers config gives them."""
        return {}

    @property
    def has_segments(self) -> bool:
        reads = self.model_type == "bert" if self.reads_segments is None else self.reads_segments
        return reads and self.type_vocab_size > 1

    @property
    def max_pieces(self) -> int:
        """Returns the most subword tokens that the position embeddings can cover."""
        unused = self.pad_token_id + 1 if self.counts_from_padding else 0
        return self.max_position_embeddings - unused


@functools.partial(jax.jit, static_argnums=(0, 1))
def _run_layer(
    first_only: bool, fused: KernelLimits | None, common: tuple, states: Array, inputs: tuple
) -> Array:
    """Runs one layer. It takes a key, not `Rngs`, so that recomputing repeats its dropout."""
    (packing, term, shared), (layer, weights, per_layer, key) = common, inputs
    bias = None if term is None else Bias(term, weights)
    context = Context(packing, bias, shared, per_layer, fused)
    return layer(states, context, first_only, None if key is None else nnx.Rngs(dropout=key))


def _unchanged(value: Any) -> Any:
    return value


class LayerStack(nnx.Module):
    """Runs layers one after another, each as `layer(states, context, first_only, rngs)`.

    `Stacking` may move all but the last and the `leading` layers into `stacked_layers`, for a scan.
    """

    def __init__(self, layers: list[nnx.Module], leading: int = 0):
        self.layers = nnx.List(layers)
        self.stacked_layers: nnx.Module | None = nnx.data(None)
        self.depth, self.leading, self.rematerialize = len(layers), leading, False
        self.fused: KernelLimits | None = None
        self.each_stacked: Callable = _unchanged  # Applied to each stacked layer as its turn comes.

    def run_layers(
        self,
        states: Float[Array, "rows size"],
        context: Context,
        rngs: nnx.Rngs | None,
        first_only: bool = False,
        after_first: Callable[[Array], Array] = _unchanged,
    ) -> Float[Array, "batch _ size"]:
        """Runs all layers on flat [tokens, size] states, and returns padded states.

        `context.per_layer` and the bias's weights have a leading axis of layers. `first_only` keeps
        only each pair's first token. `after_first` transforms the first layer's output.
        """
        packing, bias, shared, per_layer, _ = context
        common = packing, bias and bias.term, shared
        keys = None if rngs is None else jax.random.split(rngs.dropout(), self.depth)

        def run(states: Array, inputs: tuple, last: bool = False, scanned: bool = False) -> Array:
            apply = functools.partial(_run_layer, last, self.fused, common)
            # A scan copies all that it keeps for the gradient, so it keeps only the matmuls'
            # results, and never the scores. Outside a scan, XLA would merge the two computations.
            kept = None if self.rematerialize else KEEP_MARKED
            return jax.checkpoint(apply, policy=kept, prevent_cse=not scanned)(states, inputs)

        def inputs_for(layer: nnx.Module, index: int | slice) -> tuple:
            by_layer = bias and bias.weights, per_layer, keys
            return layer, *jax.tree.map(lambda array: array[index], by_layer)

        *others, final = self.layers
        for number, layer in enumerate(others):
            states = run(states, inputs_for(layer, number))
            states = states if number else after_first(states)
        if self.stacked_layers is not None:

            def scanned(states: Array, inputs: tuple) -> tuple[Array, None]:
                layer, *rest = inputs
                return run(states, (self.each_stacked(layer), *rest), scanned=True), None

            stacked = inputs_for(self.stacked_layers, slice(len(others), self.depth - 1))
            states = jax.lax.scan(scanned, states, stacked)[0]
        if self.depth == 1 and self.leading:
            return packing.unpack(after_first(run(states, inputs_for(final, 0))))
        states = run(states, inputs_for(final, self.depth - 1), last=first_only)
        return states[:, None] if first_only else packing.unpack(states)


class Encoder(LayerStack):
    """Maps `PiecePairs` to states of [batch, tokens, size]. Each architecture subclasses it.

    With `first_only`, the last layer may compute only the first token's state.
    """

    def __init__(self, sizes: EncoderSizes, layers: list[nnx.Module], leading: int = 0):
        super().__init__(layers, leading)
        self.sizes: Any = sizes
        self.size = sizes.hidden_size

    def __call__(
        self,
        inputs: PiecePairs,
        rngs: nnx.Rngs | None = None,
        bias: Bias | None = None,
        first_only: bool = False,
    ) -> Float[Array, "batch _ size"]:
        raise NotImplementedError

    @property
    def first_is_summary(self) -> bool:
        return True

    def summary_of(self, states: Array, inputs: PiecePairs) -> Float[Array, "batch size"]:
        """Returns the vector that a classifier reads, by default the first token's state."""
        return states[:, 0]

    def summary(
        self, inputs: PiecePairs, rngs: nnx.Rngs | None, bias: Bias | None = None
    ) -> Float[Array, "batch size"]:
        """Encodes the pairs and returns their summary vectors, computing only the states needed."""
        return self.summary_of(self(inputs, rngs, bias, self.first_is_summary), inputs)

    def precompute_constants(self) -> None:
        """Precomputes whatever depends only on the weights, once they will no longer change."""
