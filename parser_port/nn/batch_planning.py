"""Cuts the examples of a prediction into batches of a few fixed shapes.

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
_PADDING_COST = 0.15  # Of a padded token that the dense layers skip, beside a real one.


class BatchShape(NamedTuple):
    """One device's batch: its rows, and the padded length of each of an example's sequences.

    With a `token_budget`, dense layers skip padding, and a row has at most so many tokens on
    average.
    """

    rows: int
    lengths: tuple[int, ...]
    token_budget: int = 0

    @property
    def capacity(self) -> int:
        """The most real tokens that it holds."""
        return self.rows * (self.token_budget or sum(self.lengths))

    def cost(self, device_profile: DeviceProfile) -> float:
        """Estimates its time, in tokens."""
        skipped = self.rows * sum(self.lengths) - self.capacity
        return device_profile.dispatch_cost + self.capacity + _PADDING_COST * skipped


class PlannedBatch(NamedTuple):
    """A batch for each of this host's devices. `indices` has each row's example, or `FILLER`."""

    indices: Int[np.ndarray, " rows"]
    shape: BatchShape


def doubling_lengths(longest: int) -> list[int]:
    """Lists the powers of two from 32 up to the first that holds `longest`."""
    return [_SHORTEST << n for n in range(((max(longest, 1) - 1) // _SHORTEST).bit_length() + 1)]


def batch_shapes(
    longest: int,
    sequences: int,
    device_profile: DeviceProfile,
    most: int,
    most_rows: int | None = None,
) -> list[BatchShape]:
    """Chooses at `most` so many shapes for examples of one or two `sequences` up to `longest`.

    Each power of two has a small batch, a large one and a middling one, in that order of need.
    Lengths in between get what is left. Examples of one sequence, a transformer's, are packed.
    """
    doubling = [(length,) * sequences for length in doubling_lengths(longest)]
    between: list[tuple[int, ...]]
    between = [(3 * n // 4,) if sequences == 1 else (n, n // 2) for n, *_ in doubling]
    between = [
        (_SHORTEST // 2,) * sequences,
        *between[sequences == 1 :],
    ] * device_profile.fine_lengths
    small, middling, large = device_profile.batch_tokens
    wanted = itertools.chain(
        itertools.product((small, large, middling), doubling),
        itertools.product((large, small), between),
    )
    chosen = dict.fromkeys(
        (min(max(1, tokens // sum(lengths)), most_rows or tokens + 1), lengths)
        for tokens, lengths in wanted
    )
    shapes = list(itertools.starmap(BatchShape, chosen))[: max(most, len(doubling))]

    def packed(shape: BatchShape) -> BatchShape:
        # Most of its rows are too long for the next shorter batch of like size.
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
    """Groups examples into calls of at most `batch_size`, longest first.

    Each call has the shape that saves most beside running its examples one by one. Of any two
    `shapes`, one's lengths must hold the other's.
    """
    devices, ladder = jax.local_device_count(), sorted({shape.lengths for shape in shapes})
    rungs = (lengths[:, None] <= np.array(ladder)).all(axis=2).argmax(axis=1)
    order = np.lexsort((-lengths.sum(axis=1), -rungs))
    fitting = [
        [(s, s.cost(device_profile)) for s in shapes if s.lengths >= rung] for rung in ladder
    ]
    alone = np.array([min(cost for _, cost in own) for own in fitting])[rungs[order]]
    tokens, costs = ([0, *own.cumsum().tolist()] for own in (lengths.sum(axis=1)[order], alone))

    def filled(shape: BatchShape, start: int) -> list[int]:
        """Returns where each device's examples start, and where the last one's end."""
        ends, last = [start], min(len(order), start + (batch_size or len(order)))
        for _ in range(devices):
            full = bisect.bisect_right(tokens, tokens[ends[-1]] + shape.capacity) - 1
            ends.append(min(last, full, ends[-1] + shape.rows))
        return ends

    start = 0
    while start < len(order):
        options = [(s, cost, filled(s, start)) for s, cost in fitting[rungs[order[start]]]]
        shape, _, ends = min(options, key=lambda o: o[1] / (costs[o[2][-1]] - costs[start]))
        indices = np.full((devices, shape.rows), FILLER)
        for row, (first, end) in zip(indices, itertools.pairwise(ends), strict=True):
            row[: end - first] = order[first:end]
        yield PlannedBatch(indices.ravel(), shape)
        start = ends[-1]
