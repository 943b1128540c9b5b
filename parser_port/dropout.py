"""Dropout that is on exactly when it is given random keys."""

import math

import jax
import jax.numpy as jnp
from flax import nnx


def dropout(
    values: jax.Array, rate: float, rngs: nnx.Rngs | None, shared_axis: int | None = None
) -> jax.Array:
    """Inverted dropout; one mask serves all of `shared_axis`. Without `rngs` it is the identity."""
    if rngs is None or rate == 0:
        return values
    shape = list(values.shape)
    if shared_axis is not None:
        shape[shared_axis] = 1
    # Random bits are costly on a CPU, so each 32-bit draw serves two elements.
    count = math.prod(shape)
    bits = jax.random.bits(rngs.dropout(), (-(-count // 2),), jnp.uint32)
    draws = jax.lax.bitcast_convert_type(bits, jnp.uint16).ravel()[:count].reshape(shape)
    keep = draws >= int(rate * 2**16)
    return jnp.where(keep, values / (1 - rate), 0)
