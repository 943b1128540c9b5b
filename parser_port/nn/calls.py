"""Cuts the examples of a prediction or a parse into calls to this host's devices."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from parser_port.nn.padding import bucket_lengths
from parser_port.nn.tuning import current_tuning

if TYPE_CHECKING:
    from jaxtyping import Int

_SPARE = 0.05  # Of a large input's work, spent on padding that spares compiling an odd shape.
_SHORTEST_COARSE = 32


class Call(NamedTuple):
    indices: Int[np.ndarray, " examples"]
    rows: int
    shape: tuple[int, ...]


def plan_calls(
    buckets: Int[np.ndarray, "examples axes"], batch_size: int | None = None
) -> Iterator[Call]:
    """Groups examples of like length into calls.

    Longest first, in calls as large as cost no more than their examples would one by one.
    """
    tuning, devices = current_tuning(), jax.local_device_count()
    if tuning.coarse_lengths:
        longest = np.maximum(buckets.max(axis=1, keepdims=True), _SHORTEST_COARSE)
        buckets = np.broadcast_to(2 ** np.ceil(np.log2(longest)).astype(int), buckets.shape)
    waiting, sizes = np.lexsort(-buckets.T[::-1]), buckets.sum(axis=1)
    spare = _SPARE * sizes.sum()
    while len(waiting):
        fitting = _power_of_two_up_to(tuning.tokens_a_call // int(sizes[waiting[0]]))
        rows = -(-batch_size // devices) if batch_size else fitting  # Of one device.
        while True:
            indices = waiting[: min(rows * devices, batch_size or len(waiting))]
            shape = buckets[indices].max(axis=0)
            padding = rows * devices * shape.sum() - sizes[indices].sum()
            saved = (len(indices) - 1) * tuning.call_cost * devices
            if rows == 1 or (padding <= saved and 2 * len(indices) > rows * devices):
                break
            if padding <= spare:
                spare -= padding
                break
            rows = _power_of_two_up_to(rows - 1)
        yield Call(indices, rows * devices, tuple(shape.tolist()))
        waiting = waiting[len(indices) :]


def sentence_calls(sentences: Sequence[Sequence[str]]) -> Iterator[Call]:
    return plan_calls(bucket_lengths([len(tokens) for tokens in sentences])[:, None])


def _power_of_two_up_to(number: int) -> int:
    return 1 << max(0, number.bit_length() - 1)
