"""The BERT encoder (Devlin et al., 2019)."""

import dataclasses
import functools
from collections.abc import Callable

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
        rngs: nnx.Rngs | None,
    ) -> Float[Array, "rows size"]:
        sizes = self.sizes
        query, key, value = (
            layer(states).reshape(*mask.shape, sizes.num_attention_heads, -1).swapaxes(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        scores = jnp.matmul(query * query.shape[-1] ** -0.5, key.mT, precision="highest")
        weights = masked_softmax(scores, mask[:, None, None])
        weights = dropout(weights, sizes.attention_probs_dropout_prob, rngs)
        attended = self.attention_output((weights @ value).swapaxes(1, 2).reshape(states.shape))
        states = self.attention_norm(states + dropout(attended, sizes.hidden_dropout_prob, rngs))
        change = self.contract(ACTIVATIONS[sizes.hidden_act](self.expand(states)))
        return self.output_norm(states + dropout(change, sizes.hidden_dropout_prob, rngs))


class Encoder(nnx.Module):
    def __init__(self, sizes: EncoderSizes, rngs: nnx.Rngs):
        def table(rows: int) -> nnx.Param:
            return nnx.Param(_normal(rngs.params(), (rows, sizes.hidden_size)))

        self.sizes = sizes
        self.pieces = table(sizes.vocab_size)
        self.positions = table(sizes.max_position_embeddings)
        self.segments = table(sizes.type_vocab_size)
        self.embedding_norm = _layer_norm(sizes, rngs)
        self.layers = nnx.List([_Layer(sizes, rngs) for _ in range(sizes.num_hidden_layers)])

    def __call__(
        self, inputs: PiecePairs, rngs: nnx.Rngs | None = None
    ) -> Float[Array, "batch pieces size"]:
        mask = jnp.asarray(inputs.mask)
        # A bucket may be longer than the position table, but only by padding.
        positions = jnp.arange(mask.shape[1]).clip(max=self.sizes.max_position_embeddings - 1)
        summed = (
            self.pieces[inputs.ids] + self.segments[inputs.segments] + self.positions[positions]
        )
        states = self.embedding_norm(summed.reshape(mask.size, -1))
        states = dropout(states, self.sizes.hidden_dropout_prob, rngs)
        for layer in self.layers:
            states = layer(states, mask, rngs)
        return states.reshape(summed.shape)
