"""The few shapes to which a run's batches are padded, since XLA compiles a program for each.

A shape has a length for each padded axis. If its rows are packed, it goes on with a room for each:
how many tokens the dense layers see for a row, on average.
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
_ROOM_STEPS = 16  # A room is a multiple of this share of its length.
_WORTHWHILE_TOKENS = 768


def holding(shapes: Iterable[Shape]) -> Shape:
    """The least shape that holds all of these."""
    return tuple(map(max, zip(*shapes, strict=True)))


def _holds(shape: Shape, other: Shape) -> bool:
    return all(map(operator.ge, shape, other))


def _smallest(shapes: Iterable[Shape]) -> Shape:
    return min(shapes, key=lambda shape: (sum(shape), shape), default=())


def token_budgets_needed(
    tokens: Int[np.ndarray, "*batches rows axes"],
    parts: int,
    lengths: Int[np.ndarray, "*batches axes"],
) -> Int[np.ndarray, "*batches axes"]:
    """The rooms in which each of `parts` equal slices of the rows fits, or else the lengths."""
    own, steps = tokens.shape[-2] // parts, np.maximum(1, lengths // _ROOM_STEPS)
    fullest = np.add.reduceat(tokens, range(0, own * parts, own), axis=-2).max(axis=-2)
    token_budgets = steps * np.maximum(1, -(-fullest // (own * steps)))
    return np.where(own * lengths >= _WORTHWHILE_TOKENS, token_budgets, lengths)


def _with_rare_ones_merged(counts: collections.Counter[Shape]) -> dict[Shape, Shape]:
    """Pads a rare shape to a larger one, if that adds less than a mean batch to the epoch.

    Compiling a word model's shape takes as long as 15 to 80 of its steps.
    """
    mean = sum(sum(shape) * count for shape, count in counts.items()) / counts.total()
    merged = {shape: shape for shape in counts}
    for shape in sorted(counts, key=lambda shape: (sum(shape), shape)):
        if larger := _smallest(s for s in counts if s != shape and _holds(s, shape)):
            moved = [own for own, padded in merged.items() if padded == shape]
            if sum(counts[own] * (sum(larger) - sum(own)) for own in moved) < mean:
                merged |= dict.fromkeys(moved, larger)
    return merged


def _merged(lengths: Iterable[Shape], most: int) -> dict[Shape, Shape]:
    """Maps each shape to the one it is padded to, of which there are at `most` so many.

    While there are too many, joins the two that cost the least padding.
    """
    counts = collections.Counter(lengths)
    merged = _with_rare_ones_merged(counts)
    while len(set(merged.values())) > most:
        users = collections.Counter(merged[own] for own in counts.elements())
        costs = {
            two: sum(users[shape] * (sum(holding(two)) - sum(shape)) for shape in two)
            for two in itertools.combinations(sorted(users), 2)
        }
        two = min(costs, key=costs.__getitem__)
        merged = {own: holding(two) if shape in two else shape for own, shape in merged.items()}
    return merged


class Shapes:
    """Chosen from what an epoch's batches need. Any batch up to `largest` fits one of them."""

    def __init__(self, needs: Sequence[Shape], axes: int, most: int, largest: Shape = ()):
        self._axes, needs = axes, [*needs, largest] if largest else needs
        self._lengths = _merged((need[:axes] for need in needs), most)
        token_budgets: dict[Shape, Shape] = {}
        for need in needs:
            lengths = self._lengths[need[:axes]]
            token_budgets[lengths] = holding([token_budgets.get(lengths, need[axes:]), need[axes:]])
        # A batch that overflows its room moves to a larger shape, so the largest must take any.
        for lengths, token_budget in token_budgets.items():
            if token_budget and not any(
                _holds(other, lengths) for other in token_budgets if other != lengths
            ):
                token_budgets[lengths] = lengths
        self._usual = {
            own: lengths + token_budgets[lengths] for own, lengths in self._lengths.items()
        }
        self.all = sorted(set(self._usual.values()))

    def lengths(self, need: Shape) -> Shape:
        """The lengths to which a batch with this need is padded, if it fits their room."""
        return self._lengths[need[: self._axes]]

    def fit(self, need: Shape) -> Shape:
        usual = self._usual.get(need[: self._axes])
        if usual and _holds(usual, need):
            return usual
        return _smallest(shape for shape in self.all if _holds(shape, need))
