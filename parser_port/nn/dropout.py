"""Dropout with cheap hash-based masks, which is active only when it is given random keys."""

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
) -> jax.Array:
    """Applies inverted dropout, or returns `values` unchanged if `rngs` is None.

    One mask is broadcast along `shared_axis`. `places` gives an id to each vector on the last axis,
    so that its mask does not depend on padding or on its position in the batch.
    """
    if rngs is None or rate == 0:
        return values
    shape = list(values.shape)
    if shared_axis is not None:
        shape[shared_axis] = 1
    if places is None:
        places = jnp.arange(math.prod(shape[:-1])).reshape(shape[:-1])
    keep = dropout_mask(rngs.dropout(), rate, places, shape[-1] if shape else 1)
    return jnp.where(keep, values / (1 - rate), 0).reshape(values.shape)


def dropout_mask(
    key: jax.Array, rate: float, places: jax.Array, size: int, stride: int | None = None
) -> jax.Array:
    """Returns which values dropout keeps, as booleans of shape [*places.shape, size].

    `places` has an id for each vector, and `key` is one key or a key per vector. With a fixed
    `stride`, a vector's mask does not depend on the `size` to which it is padded.
    """
    starts = places.astype(jnp.uint32)[..., None] * (stride or size)
    positions = starts + jnp.arange(size, dtype=jnp.uint32)
    return _random_bits(key[..., None], positions) >= np.uint32(rate * 2**32)


def next_keys(rngs: nnx.Rngs, count: int) -> jax.Array:
    """Draws the next `count` dropout keys at once, which launches fewer GPU kernels than a loop."""
    stream = rngs.dropout
    numbers = stream.count[...] + jnp.arange(count, dtype=jnp.uint32)
    stream.count[...] += count
    return jax.vmap(jax.random.fold_in, (None, 0))(stream.key[...], numbers)


def _random_bits(key: jax.Array, positions: jax.Array) -> jax.Array:
    """Hashes each position by two rounds of MurmurHash3's finaliser, each with half of the key.

    XLA fuses this into its neighbours. `jax.random.bits` took a sixth of DA's step on a CPU.
    """
    bits = positions
    for half in jnp.unstack(jax.random.key_data(key), axis=-1)[-2:]:
        bits ^= half
        for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
            bits = (bits ^ (bits >> shift)) * np.uint32(factor)
        bits ^= bits >> 16
    return bits
