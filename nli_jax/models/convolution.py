"""The pieces of Yin et al.'s (2018) convolutional models."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from flax import nnx

from nli_jax.models.layers import masked_max
from parser_port.nn.packing import Packing

if TYPE_CHECKING:
    from jaxtyping import Array, Float


def small_linear(input_size: int, size: int, rngs: nnx.Rngs, bias: bool = True) -> nnx.Linear:
    def uniform(key: Array, shape: tuple[int, ...], dtype: jnp.dtype) -> Array:
        return jax.random.uniform(key, shape, dtype, -0.01, 0.01)

    return nnx.Linear(input_size, size, use_bias=bias, kernel_init=uniform, rngs=rngs)


def windows(
    values: Float[Array, "batch tokens size"], packing: Packing
) -> Float[Array, "listed 3*size"]:
    """Each token's values between its neighbours', which are zeros past a sentence's ends."""
    padded = jnp.pad(values * packing.mask[..., None], ((0, 0), (1, 1), (0, 0)))
    parts = [padded[:, :-2], padded[:, 1:-1], padded[:, 2:]]
    return jnp.concatenate(list(map(packing.listed, parts)), axis=-1)


class PooledConvolution(nnx.Module):
    """A convolution of width 3, tanh, and the maximum over real tokens."""

    def __init__(self, input_size: int, size: int, rngs: nnx.Rngs):
        self.window = small_linear(3 * input_size, size, rngs)

    def __call__(
        self,
        values: Float[Array, "batch tokens input"],
        packing: Packing,
        added: Float[Array, "listed size"] | float = 0.0,
    ) -> Float[Array, "batch size"]:
        # tanh rises, so it can follow the maximum and run once for each sentence.
        found = packing.padded(self.window(windows(values, packing)) + added)
        return jnp.tanh(masked_max(found, packing.mask))
