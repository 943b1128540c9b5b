"""The pieces that transformers are made of: dense layers, norms, activations and attention."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx

from nli_jax.models.layers import masked_softmax
from parser_port.nn.dropout import dropout
from parser_port.nn.packing import Packing

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float


def _gelu(values: Array) -> Array:
    """The exact GELU. JAX's own goes through erfc, which is several times slower on a CPU."""
    return 0.5 * values * (1 + jax.lax.erf(values * 0.5**0.5))


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": _gelu,
    "gelu_new": nnx.gelu,
    "gelu_fast": nnx.gelu,
    "gelu_pytorch_tanh": nnx.gelu,
    "relu": nnx.relu,
    "silu": nnx.silu,
    "swish": nnx.silu,
    "tanh": jnp.tanh,
}
_normal = nnx.initializers.normal(0.02)


def bert_linear(input_size: int, size: int, rngs: nnx.Rngs, bias: bool = True) -> nnx.Linear:
    return nnx.Linear(input_size, size, use_bias=bias, kernel_init=_normal, rngs=rngs)


def table(rows: int, size: int, rngs: nnx.Rngs) -> nnx.Param:
    return nnx.Param(_normal(rngs.params(), (rows, size)))


def layer_norm(sizes: Any, rngs: nnx.Rngs, size: int = 0) -> nnx.LayerNorm:
    # The fast variance loses digits on BERT's few very large activations.
    return nnx.LayerNorm(
        size or sizes.hidden_size,
        epsilon=sizes.layer_norm_eps,
        use_bias=sizes.norm_bias,
        use_fast_variance=False,
        rngs=rngs,
    )


class Bias(NamedTuple):
    """A term that joins the attention scores, with a weight for each head."""

    term: Float[Array, "batch pieces pieces"]
    weights: Float[Array, "*layers heads"]

    def added_to(self, scores: Float[Array, "batch heads rows pieces"]) -> Array:
        return scores + self.weights[:, None, None] * self.term[:, None, : scores.shape[2]]


def by_head(
    values: Float[Array, "batch pieces size"], heads: int
) -> Float[Array, "batch heads pieces head_size"]:
    return values.reshape(*values.shape[:2], heads, -1).swapaxes(1, 2)


def dot_products(
    query: Float[Array, "*batch rows size"], key: Float[Array, "*batch columns size"]
) -> Float[Array, "*batch rows columns"]:
    return jnp.matmul(query, key.mT, precision="highest", preferred_element_type=jnp.float32)


def attend(
    scores: Float[Array, "batch heads rows pieces"],
    value: Float[Array, "batch heads pieces head_size"],
    packing: Packing,
    sizes: Any,
    rngs: nnx.Rngs | None,
    allowed: Bool[Array, "rows pieces"] | None = None,
) -> Float[Array, "batch rows size"]:
    """The softmax over real pieces, dropout, and the heads' weighted values side by side."""
    heads, mask = scores.shape[1], packing.mask[:, None, None]
    weights = masked_softmax(scores, mask if allowed is None else mask & allowed)
    places = heads * packing.rows[:, None, : scores.shape[2]] + jnp.arange(heads)[:, None]
    rate = sizes.attention_probs_dropout_prob
    weights = dropout(weights, rate, rngs, places=places, stride=sizes.max_pieces)
    attended = (weights.astype(value.dtype) @ value).swapaxes(1, 2)
    return attended.reshape(*attended.shape[:2], -1)
