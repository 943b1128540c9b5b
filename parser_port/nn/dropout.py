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
) -> jax.Array:
    """Inverted dropout; one mask serves all of `shared_axis`. Without `rngs` it is the identity.

    The mask depends on the shape, unless `places` numbers the vectors of the last axis. Then each
    keeps its mask wherever it stands.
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
    """Says which of `size` values dropout keeps, for each of the vectors that `places` numbers.

    `key` may have one for each vector. With a `stride`, a vector keeps its mask however far it is
    padded.
    """
    starts = places.astype(jnp.uint32)[..., None] * (stride or size)
    positions = starts + jnp.arange(size, dtype=jnp.uint32)
    return _random_bits(key[..., None], positions) >= np.uint32(rate * 2**32)


def next_keys(rngs: nnx.Rngs, count: int) -> jax.Array:
    """Returns the keys of the next `count` draws. One by one, each would launch GPU kernels."""
    stream = rngs.dropout
    numbers = stream.count[...] + jnp.arange(count, dtype=jnp.uint32)
    stream.count[...] += count
    return jax.vmap(jax.random.fold_in, (None, 0))(stream.key[...], numbers)


def _random_bits(key: jax.Array, positions: jax.Array) -> jax.Array:
    """MurmurHash3's finaliser of each position, twice, with half of the key mixed into each.

    XLA fuses this into its neighbours. `jax.random.bits` took a sixth of DA's step on a CPU.
    """
    bits = positions
    for half in jnp.unstack(jax.random.key_data(key), axis=-1)[-2:]:
        bits ^= half
        for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
            bits = (bits ^ (bits >> shift)) * np.uint32(factor)
        bits ^= bits >> 16
    return bits
