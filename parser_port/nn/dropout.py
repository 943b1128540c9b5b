"""Dropout that is on exactly when it is given random keys."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx


def dropout(
    values: jax.Array,
    rate: float,
    rngs: nnx.Rngs | None,
    shared_axis: int | None = None,
    *,
    places: jax.Array | None = None,
    stride: int | None = None,
) -> jax.Array:
    """Inverted dropout; one mask serves all of `shared_axis`. Without `rngs` it is the identity.

    The mask depends on the shape, unless `places` numbers the vectors of the last axis. Then each
    keeps its mask wherever it stands, and with a `stride`, however far it is padded.
    """
    if rngs is None or rate == 0:
        return values
    shape = list(values.shape)
    if shared_axis is not None:
        shape[shared_axis] = 1
    if places is None:
        positions = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    else:
        starts = places.astype(jnp.uint32)[..., None] * (stride or shape[-1])
        positions = starts + jnp.arange(shape[-1], dtype=jnp.uint32)
    keep = _random_bits(rngs.dropout(), positions) >= np.uint32(rate * 2**32)
    return jnp.where(keep, values / (1 - rate), 0)


def _random_bits(key: jax.Array, positions: jax.Array) -> jax.Array:
    """MurmurHash3's finaliser of each position, twice, with half of the key mixed into each.

    XLA fuses this into its neighbours. `jax.random.bits` took a sixth of DA's step on a CPU.
    """
    bits = positions
    for half in jax.random.key_data(key)[-2:]:
        bits ^= half
        for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
            bits = (bits ^ (bits >> shift)) * np.uint32(factor)
        bits ^= bits >> 16
    return bits
