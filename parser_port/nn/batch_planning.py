"""Groups the examples to predict into batches of a few fixed shapes.

XLA compiles a program for each shape. The shapes depend on the model and the device but not on the
input, so they can all be compiled before the first request.
"""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from parser_port.nn.device_profile import DeviceProfile
from parser_port.nn.padding import FILLER

if TYPE_CHECKING:
    from jaxtyping import Int

_SHORTEST = 32
_PADDING_COST = 0.15  # The relative cost of a padding token that the dense layers skip.


class BatchShape(NamedTuple):
    """Gives the number of rows in one device's batch, and the padded length of each sequence.

    With a `token_budget`, the limit on the mean tokens per row, dense layers skip padding.
    """

    rows: int
    lengths: tuple[int, ...]
    token_budget: int = 0

    @property
    def capacity(self) -> int:
        """Returns the maximum number of non-padding tokens in a batch of this shape."""
        return self.rows * (self.token_budget or sum(self.lengths))

    def cost(self, device_profile: DeviceProfile) -> float:
        """Estimates the time to run a batch of this shape, in units of one token's time."""
        skipped = self.rows * sum(self.lengths) - self.capacity
        return device_profile.dispatch_cost + self.capacity + _PADDING_COST * skipped


class PlannedBatch(NamedTuple):
    """Lists the example in each row (or `FILLER`) of a batch that spans all local devices."""

    indices: Int[np.ndarray, " rows"]
    shape: BatchShape


def doubling_lengths(longest: int) -> list[int]:
    """Returns the powers of two from 32 up to the first that is at least `longest`."""
    return [_SHORTEST << n for n in range(((max(longest, 1) - 1) // _SHORTEST).bit_length() + 1)]


def batch_shapes(
    longest: int,
    sequences: int,
    device_profile: DeviceProfile,
    max_shapes: int,
    max_rows: int | None = None,
) -> list[BatchShape]:
    """Chooses the batch shapes for examples of one or two `sequences` of up to `longest` tokens.

    Each power-of-two length gets a small batch, then a large and a medium one while `max_shapes`
    allows. Lengths in between get any shapes that remain. Single sequences, as a transformer reads
    them, also get a token budget.
    """
    doubling = [(length,) * sequences for length in doubling_lengths(longest)]
    between: list[tuple[int, ...]] = []
    if device_profile.fine_lengths:
        between = [(3 * n // 4,) if sequences == 1 else (n, n // 2) for n, *_ in doubling]
        between = [(_SHORTEST // 2,) * sequences, *(between[1:] if sequences == 1 else between)]
    small, medium, large = device_profile.batch_tokens
    wanted = itertools.chain(
        itertools.product((small, large, medium), doubling),
        itertools.product((large, small), between),
    )
    chosen = dict.fromkeys(
        (min(max(1, tokens // sum(lengths)), max_rows or tokens + 1), lengths)
        for tokens, lengths in wanted
    )
    shapes = list(itertools.starmap(BatchShape, chosen))[: max(max_shapes, len(doubling))]

    def packed(shape: BatchShape) -> BatchShape:
        # Most rows are longer than the next shorter multi-row shape, so budget a little above it.
        (length,), others = shape.lengths, (s.lengths[0] for s in shapes if s.rows > 1)
        shorter = max([length // 2, *(other for other in others if other < length)])
        return shape._replace(token_budget=shorter + (length - shorter) // 4)

    return [packed(s) if sequences == 1 and s.rows > 1 else s for s in shapes]


def plan_batches(
    lengths: Int[np.ndarray, "examples sequences"],
    shapes: Sequence[BatchShape],
    device_profile: DeviceProfile,
    batch_size: int | None = None,
) -> Iterator[PlannedBatch]:
    """Groups examples into batches of at most `batch_size`, longest examples first.

    Each batch takes the shape that saves the most time over running its examples one by one. Of any
    two `shapes`, one must be at least as long as the other in every sequence.
    """
    devices, buckets = jax.local_device_count(), sorted({shape.lengths for shape in shapes})
    bucket_of = (lengths[:, None] <= np.array(buckets)).all(axis=2).argmax(axis=1)
    order = np.lexsort((-lengths.sum(axis=1), -bucket_of))
    fitting = [[(s, s.cost(device_profile)) for s in shapes if s.lengths >= b] for b in buckets]
    cost_alone = np.array([min(cost for _, cost in fits) for fits in fitting])[bucket_of[order]]
    tokens = [0, *lengths.sum(axis=1)[order].cumsum().tolist()]  # Running totals, in `order`.
    costs = [0, *cost_alone.cumsum().tolist()]

    def boundaries(shape: BatchShape, start: int) -> list[int]:
        """Fills a batch from `start`. Returns the boundaries of each device's share of `order`."""
        ends, last = [start], min(len(order), start + (batch_size or len(order)))
        for _ in range(devices):
            full = bisect.bisect_right(tokens, tokens[ends[-1]] + shape.capacity) - 1
            ends.append(min(last, full, ends[-1] + shape.rows))
        return ends

    start = 0
    while start < len(order):
        options = [(s, cost, boundaries(s, start)) for s, cost in fitting[bucket_of[order[start]]]]
        shape, _, ends = min(options, key=lambda o: o[1] / (costs[o[2][-1]] - costs[start]))
        indices = np.full((devices, shape.rows), FILLER)
        for row, (first, end) in zip(indices, itertools.pairwise(ends), strict=True):
            row[: end - first] = order[first:end]
        yield PlannedBatch(indices.ravel(), shape)
        start = ends[-1]
