"""Which examples share a batch."""

import collections
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Int

Lengths = Int[np.ndarray, "examples axes"]
Shape = tuple[int, ...]


def group_by_length(lengths: Lengths, order: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Cuts the examples into batches of like bucketed lengths; `order` breaks ties."""
    by_length = order[np.lexsort(lengths[order].T[::-1])]
    return [by_length[start : start + batch_size] for start in range(0, len(order), batch_size)]


def _merged_shapes(shapes: Iterable[Shape]) -> dict[Shape, Shape]:
    """Pads a rare shape to a larger one, if that adds less than a mean batch to the epoch.

    Compiling a word model's shape takes as long as 15 to 80 of its steps.
    """
    counts = collections.Counter(shapes)
    mean = sum(sum(shape) * count for shape, count in counts.items()) / counts.total()
    merged = {shape: shape for shape in counts}
    for shape in sorted(counts, key=lambda shape: (sum(shape), shape)):
        holders = [s for s in counts if s != shape and np.greater_equal(s, shape).all()]
        if larger := min(holders, key=lambda s: (sum(s), s), default=None):
            moved = [own for own, padded in merged.items() if padded == shape]
            if sum(counts[own] * (sum(larger) - sum(own)) for own in moved) < mean:
                merged |= dict.fromkeys(moved, larger)
    return merged


class BatchOrder:
    """Every example once an epoch. Batch k depends only on the seed and k."""

    def __init__(self, lengths: Lengths, batch_size: int, seed: int):
        self._lengths, self._batch_size, self._seed = lengths, batch_size, seed
        self.largest = min(batch_size, len(lengths))
        self.steps_per_epoch = -(-len(lengths) // batch_size)
        self._epoch = -1
        self._batches: list[np.ndarray] = []
        # Shuffling moves examples only within their buckets, so every epoch has these shapes.
        batches = group_by_length(lengths, np.arange(len(lengths)), batch_size)
        self._shapes = _merged_shapes(map(self._tightest_shape, batches))

    def _tightest_shape(self, indices: np.ndarray) -> Shape:
        return tuple(self._lengths[indices].max(axis=0).tolist())

    def shape(self, batch: Int[np.ndarray, " rows"]) -> Shape:
        """The lengths to which one of this order's batches is padded."""
        return self._shapes[self._tightest_shape(batch)]

    def __getitem__(self, step: int) -> Int[np.ndarray, " rows"]:
        epoch, position = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            random = np.random.default_rng([self._seed, epoch])
            shuffled = random.permutation(len(self._lengths))
            batches = group_by_length(self._lengths, shuffled, self._batch_size)
            self._epoch = epoch
            self._batches = [batches[index] for index in random.permutation(len(batches))]
        return self._batches[position]


class MixedOrder:
    """Several tasks' batches in a shuffled order, each once an epoch."""

    def __init__(self, orders: Sequence[BatchOrder], seed: int):
        self._orders, self._seed = orders, seed
        self._batches = [
            (t, i) for t, order in enumerate(orders) for i in range(order.steps_per_epoch)
        ]
        self.steps_per_epoch = len(self._batches)

    def __getitem__(self, step: int) -> tuple[int, Int[np.ndarray, " rows"]]:
        """The task's number and the examples' indices."""
        epoch, position = divmod(step, self.steps_per_epoch)
        shuffled = np.random.default_rng([self._seed, epoch, 1]).permutation(self.steps_per_epoch)
        task, number = self._batches[shuffled[position]]
        order = self._orders[task]
        return task, order[epoch * order.steps_per_epoch + number]
