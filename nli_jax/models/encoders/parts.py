"""Provides the building blocks of transformers: dense layers, embeddings, norms and activations."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from flax import nnx

from parser_port.nn.matmul import saved_for_backward

if TYPE_CHECKING:
    from jaxtyping import Array


def _gelu(values: Array) -> Array:
    """Computes the exact GELU. JAX's version uses erfc, which is several times slower on a CPU."""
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


class _Dense(nnx.Linear):
    """Applies a linear layer whose result the backward pass keeps, in the run's precision."""

    def __call__(self, inputs: Array, out_sharding: None = None) -> Array:
        return saved_for_backward(super().__call__(inputs))


def bert_linear(input_size: int, size: int, rngs: nnx.Rngs, bias: bool = True) -> nnx.Linear:
    return _Dense(input_size, size, use_bias=bias, kernel_init=_normal, rngs=rngs)


def embed(rows: int, size: int, rngs: nnx.Rngs) -> nnx.Param:
    """Returns a new embedding table of [rows, size], initialised as BERT's are."""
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
