"""Decides which training examples go into the batch of each step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Int

Lengths = np.ndarray  # [examples, axes]: each example's bucketed length on each padded axis.


def _group_by_length(lengths: Lengths, order: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Splits the examples into batches of similar bucketed length. `order` breaks ties."""
    by_length = order[np.lexsort(lengths[order].T[::-1])]
    return [by_length[start : start + batch_size] for start in range(0, len(order), batch_size)]


class BatchOrder:
    """Maps a training step to its batch's example indices, using every example once an epoch.

    Batch k depends only on the seed and k. `largest` is the size of the largest batch.
    """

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
    """Maps a step of multi-task training to one task's batch, using every batch once an epoch.

    Example indices run through the first task's examples, then the second's, and so on.
    """

    def __init__(self, lengths: Sequence[Lengths], batch_size: int, seed: int):
        self._orders, self._seed = [BatchOrder(task, batch_size, seed) for task in lengths], seed
        self._offsets = np.cumsum([0, *map(len, lengths)])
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
        return self._offsets[task] + order[epoch * order.steps_per_epoch + number]
