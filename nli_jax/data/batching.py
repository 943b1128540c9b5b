"""Which examples share a batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Int

Lengths = np.ndarray  # Each example's bucket on each padded axis.


def _group_by_length(lengths: Lengths, order: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Cuts the examples into batches of like bucketed lengths; `order` breaks ties."""
    by_length = order[np.lexsort(lengths[order].T[::-1])]
    return [by_length[start : start + batch_size] for start in range(0, len(order), batch_size)]


class BatchOrder:
    """Every example once an epoch. Batch k depends only on the seed and k."""

    def __init__(self, lengths: Lengths, batch_size: int, seed: int):
        self._lengths, self._batch_size, self._seed = lengths, batch_size, seed
        self.largest = min(batch_size, len(lengths))
        self.steps_per_epoch = -(-len(lengths) // batch_size)
        self._epoch = -1
        self._batches: list[np.ndarray] = []

    def __getitem__(self, step: int) -> Int[np.ndarray, " rows"]:
        epoch, position = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            random = np.random.default_rng([self._seed, epoch])
            shuffled = random.permutation(len(self._lengths))
            batches = _group_by_length(self._lengths, shuffled, self._batch_size)
            self._epoch = epoch
            self._batches = [batches[index] for index in random.permutation(len(batches))]
        return self._batches[position]


class MixedOrder:
    """Several tasks' batches in a shuffled order, each once an epoch.

    The tasks' examples are numbered one task after another.
    """

    def __init__(self, lengths: Sequence[Lengths], batch_size: int, seed: int):
        self._orders, self._seed = [BatchOrder(own, batch_size, seed) for own in lengths], seed
        self._firsts = np.cumsum([0, *map(len, lengths)])
        self._batches = [
            (t, i) for t, order in enumerate(self._orders) for i in range(order.steps_per_epoch)
        ]
        self.largest, self.steps_per_epoch = batch_size, len(self._batches)
        self._epoch, self._shuffled = -1, np.arange(0)

    def __getitem__(self, step: int) -> Int[np.ndarray, " rows"]:
        epoch, position = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            random = np.random.default_rng([self._seed, epoch, 1])
            self._epoch, self._shuffled = epoch, random.permutation(self.steps_per_epoch)
        task, number = self._batches[self._shuffled[position]]
        order = self._orders[task]
        return self._firsts[task] + order[epoch * order.steps_per_epoch + number]
