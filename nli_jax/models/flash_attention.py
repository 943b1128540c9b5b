"""Runs attention as one GPU kernel that keeps the scores on the chip: Tokamax's FlashAttention."""

from __future__ import annotations

import functools
import importlib.metadata
import logging
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

from parser_port.nn.device_profile import KernelLimits
from parser_port.nn.matmul import score_precision

if TYPE_CHECKING:
    from jaxtyping import Array, ArrayLike, Bool, Float, Int

_TILE = 64  # The kernel reads the bias and the mask in whole tiles, so a length must fill them.


@functools.cache
def is_installed() -> bool:
    """Returns whether Tokamax and JAX are installed at the versions that the tests check.

    Later versions of Tokamax have another kernel, which cannot be interpreted without a GPU.
    """
    versions = [found.version for found in importlib.metadata.distributions(name="tokamax")]
    return versions[:1] == ["0.0.12"] and jax.__version_info__ < (0, 11)


@functools.cache
def _tokamax() -> Any:
    import tokamax
    from absl import flags

    if not flags.FLAGS.is_parsed():  # Tokamax would parse the command line, and refuse our flags.
        flags.FLAGS.mark_as_parsed()
    if jax.default_backend() == "cpu":  # The program is for a GPU that this machine lacks.
        flags.FLAGS["tokamax_cross_compile"].value = True
    # Tokamax logs a page for each shape without tuned tile sizes, though its defaults work.
    logging.getLogger("absl").addFilter(lambda record: "Autotuning cache" not in str(record.msg))
    return tokamax


def supports(vectors: Float[Array, "... length size"], limits: KernelLimits | None) -> bool:
    """Returns whether the fused kernel is installed and can take these vectors within `limits`."""
    *_, length, size = vectors.shape
    if limits is None or length < limits.shortest or length % _TILE:
        return False
    if vectors.dtype == jnp.float32 and score_precision() == "highest":
        return False  # Off the tensor cores, the kernel's matmuls are no match for cuBLAS's.
    # A float32 tile has twice the bytes, and is held in two parts.
    widest = limits.widest_head // (4 if vectors.dtype == jnp.float32 else 1)
    return 16 <= size <= widest and is_installed()


def window_mask(
    window: tuple[ArrayLike, ArrayLike] | None, queries: Int[Array, " rows"], keys: int
) -> Bool[Array, "rows keys"] | bool:
    """Marks the keys that lie at most `window[0]` before a query and `window[1]` after it."""
    if window is None:
        return True
    distances = jnp.arange(keys) - queries[:, None]
    return (-distances <= window[0]) & (distances <= window[1])


def attend(
    query: Float[Array, "batch heads rows size"],
    key: Float[Array, "batch heads keys size"],
    value: Float[Array, "batch heads keys value_size"],
    mask: Bool[Array, "batch 1 1 keys"],
    bias: Float[Array, "batch heads rows keys"] | None,
    scale: float,
    window: tuple[ArrayLike, ArrayLike] | None = None,
    kept: Bool[Array, "batch heads rows keys"] | None = None,
) -> Float[Array, "batch heads rows value_size"]:
    """Computes `(softmax(scale * query · key + bias) * kept) @ value` over the keys in `mask`.

    `kept` is the dropout mask. A query with no key gets a finite but meaningless result.
    """
    if kept is not None:
        # The kernel's gradient has no dropout. So each key appears twice, the second time with a
        # value of zero, and a query sees the first copy if dropout keeps it and else the second.
        mask = mask & window_mask(window, jnp.arange(query.shape[2]), key.shape[2])
        mask, window = jnp.concatenate([mask & kept, mask & ~kept], -1), None
        key, value = jnp.tile(key, (2, 1)), jnp.concatenate([value, jnp.zeros_like(value)], 2)
        bias = None if bias is None else jnp.tile(bias, 2)
    attended = _tokamax().dot_product_attention(
        *(array.swapaxes(1, 2) for array in (query, key, value)),
        bias,
        mask,
        scale=scale,
        local_window_size=window,
        precision=score_precision(),
        implementation="triton",
    )
    return attended.swapaxes(1, 2)
