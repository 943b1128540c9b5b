"""Chooses the few shapes to which batches are padded, since XLA compiles a program for each.

A shape has a length for each padded axis. If rows are packed, the lengths are followed by a token
budget for each axis: the mean number of tokens per row that the dense layers process.
"""

from __future__ import annotations

import collections
import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Int

Shape = tuple[int, ...]
_BUDGET_STEPS = 16  # A token budget is a multiple of its padded length divided by this.
_MIN_TOKENS_TO_PACK = 768


def enclosing_shape(shapes: Iterable[Shape]) -> Shape:
    """Returns the smallest shape that contains all the `shapes`: their maximum on each axis."""
    return tuple(map(max, zip(*shapes, strict=True)))


def _contains(shape: Shape, other: Shape) -> bool:
    return all(map(operator.ge, shape, other))


def _smallest(shapes: Iterable[Shape]) -> Shape:
    return min(shapes, key=lambda shape: (sum(shape), shape), default=())


def token_budgets_needed(
    tokens: Int[np.ndarray, "*batches rows axes"],
    parts: int,
    lengths: Int[np.ndarray, "*batches axes"],
) -> Int[np.ndarray, "*batches axes"]:
    """Returns the token budgets that fit each of `parts` equal slices of a batch's rows.

    `tokens` holds unpadded lengths. Slices too small to be worth packing get the padded `lengths`.
    """
    rows, steps = tokens.shape[-2] // parts, np.maximum(1, lengths // _BUDGET_STEPS)
    fullest = np.add.reduceat(tokens, range(0, rows * parts, rows), axis=-2).max(axis=-2)
    token_budgets = steps * np.maximum(1, -(-fullest // (rows * steps)))
    return np.where(rows * lengths >= _MIN_TOKENS_TO_PACK, token_budgets, lengths)


def _merge_rare(counts: collections.Counter[Shape]) -> dict[Shape, Shape]:
    """Maps each shape to itself, or to a larger shape if an epoch grows by less than a mean batch.

    Rare shapes are not worth compiling: for a word model, that takes as long as 15 to 80 steps.
    """
    mean = sum(sum(shape) * count for shape, count in counts.items()) / counts.total()
    merged = {shape: shape for shape in counts}
    for shape in sorted(counts, key=lambda shape: (sum(shape), shape)):
        if larger := _smallest(s for s in counts if s != shape and _contains(s, shape)):
            moved = [source for source, padded in merged.items() if padded == shape]
            if sum(counts[source] * (sum(larger) - sum(source)) for source in moved) < mean:
                merged |= dict.fromkeys(moved, larger)
    return merged


def _merge_shapes(lengths: Iterable[Shape], most: int) -> dict[Shape, Shape]:
    """Maps each shape to one of at most `most` shapes, by merges that add the least padding."""
    counts = collections.Counter(lengths)
    merged = _merge_rare(counts)
    while len(set(merged.values())) > most:
        batches = collections.Counter(merged[source] for source in counts.elements())
        costs = {
            pair: sum(batches[shape] * (sum(enclosing_shape(pair)) - sum(shape)) for shape in pair)
            for pair in itertools.combinations(sorted(batches), 2)
        }
        pair = min(costs, key=costs.__getitem__)
        merged |= {
            source: enclosing_shape(pair) for source, shape in merged.items() if shape in pair
        }
    return merged


class Shapes:
    """A run's padded shapes, chosen from `needs`: the tightest shape of each batch in an epoch.

    `all` lists at most `most` shapes, and any batch no larger than `largest` fits one of them.
    """

    def __init__(self, needs: Sequence[Shape], axes: int, most: int, largest: Shape = ()):
        self._axes, needs = axes, [*needs, largest] if largest else needs
        self._lengths = _merge_shapes((need[:axes] for need in needs), most)
        budgets: dict[Shape, Shape] = {}
        for need in needs:
            lengths = self._lengths[need[:axes]]
            budgets[lengths] = enclosing_shape([budgets.get(lengths, need[axes:]), need[axes:]])
        # A batch over its budget moves to a larger shape, so the largest shapes must fit any batch.
        for lengths, budget in budgets.items():
            others = budgets.keys() - {lengths}
            if budget and not any(_contains(other, lengths) for other in others):
                budgets[lengths] = lengths
        self._usual = {need: padded + budgets[padded] for need, padded in self._lengths.items()}
        self.all = sorted(set(self._usual.values()))

    def lengths(self, need: Shape) -> Shape:
        """Returns the padded lengths for a batch of shape `need`, ignoring its token budget."""
        return self._lengths[need[: self._axes]]

    def fit(self, need: Shape) -> Shape:
        """Returns the shape, with any token budgets, to which a batch of shape `need` is padded."""
        usual = self._usual.get(need[: self._axes])
        if usual and _contains(usual, need):
            return usual
        return _smallest(shape for shape in self.all if _contains(shape, need))
