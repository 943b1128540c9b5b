"""One seed's training batches, of which a host builds only its own rows."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nli_jax.data.batching import BatchOrder, Lengths, MixedOrder
from nli_jax.data.flat import filled
from nli_jax.data.shapes import Shape, Shapes, token_budgets_needed
from nli_jax.models.inputs import Batch
from nli_jax.runtime.devices import Cluster
from parser_port.nn.padding import FILLER

if TYPE_CHECKING:
    from jaxtyping import Int


class Request(NamedTuple):
    """Which rows to stack. `shape`, `alone` and `draw` are as `Dataset.batch` takes them."""

    indices: Int[np.ndarray, " own_rows"]
    first: int  # The first index of all hosts' rows, which tells the batch's task.
    shape: Shape
    alone: Shape
    draw: object


class Examples(NamedTuple):
    """A task's training data: each example's padded lengths, and how to stack some as a batch."""

    buckets: Lengths
    stack: Callable[[Request], Batch]
    tokens: Lengths | None = None  # The real lengths, if dense layers may skip the padding.
    task_sizes: Sequence[int] = ()  # If several tasks lie end to end here. No batch mixes them.
    most_shapes: int = sys.maxsize  # The model's own limit, beside the device's.

    def order(self, batch_size: int, seed: int) -> BatchOrder | MixedOrder:
        if not self.task_sizes:
            return BatchOrder(self.buckets, batch_size, seed)
        return MixedOrder(np.split(self.buckets, np.cumsum(self.task_sizes)[:-1]), batch_size, seed)


class Batches:
    """Batch k depends only on the seed and k."""

    def __init__(
        self,
        examples: Examples,
        batch_size: int,
        seed: int,
        cluster: Cluster,
        micro_batches: int = 1,
    ):
        self.examples, self.seed, self.cluster = examples, seed, cluster
        self.order, self._batch_size = examples.order(batch_size, seed), batch_size
        self._parts = cluster.devices * micro_batches
        self.rows = self.order.largest + -self.order.largest % self._parts
        # Two epochs, since the steps of one call may lie in both.
        self._epoch_needs = functools.lru_cache(2)(functools.partial(self._needs, self.order))

    def _needs(self, order: BatchOrder | MixedOrder, epoch: int) -> list[Shape]:
        steps = range(epoch * order.steps_per_epoch, (epoch + 1) * order.steps_per_epoch)
        indices = np.stack([filled(order[step], self.rows) for step in steps])

        def by_row(lengths: Lengths) -> Int[np.ndarray, "steps rows axes"]:
            return np.pad(lengths, ((0, 1), (0, 0))).take(indices, 0)

        needs = by_row(self.examples.buckets).max(axis=1)
        if (tokens := self.examples.tokens) is not None and self.cluster.device_profile.packs:
            needs = np.hstack([needs, token_budgets_needed(by_row(tokens), self._parts, needs)])
        return list(map(tuple, needs.tolist()))

    def need_at(self, step: int) -> Shape:
        """The tightest shape that holds this step's examples."""
        epoch, position = divmod(step, self.order.steps_per_epoch)
        return self._epoch_needs(epoch)[position]

    def shapes_for(self, needs: Sequence[Shape], largest: Shape = ()) -> Shapes:
        axes = self.examples.buckets.shape[1]
        most = min(self.cluster.device_profile.most_shapes, self.examples.most_shapes)
        return Shapes(needs, axes, most, largest)

    @functools.cached_property
    def shapes(self) -> Shapes:
        """The few shapes to which batches are padded.

        The same for every seed, so that all share their compiled programs. Shuffling moves examples
        only within their buckets, so every epoch needs these lengths.
        """
        return self.shapes_for(self._needs(self.examples.order(self._batch_size, seed=0), 0))

    def build(self, step: int, shape: Shape = ()) -> Batch:
        """A step's batch, padded to `shape` if other seeds' batches need more than it does."""
        indices, need = self.order[step], self.need_at(step)
        return self._stack(indices, shape or self.shapes.fit(need), self.shapes.lengths(need), step)

    def empty(self, shape: Shape) -> Batch:
        return self._stack(np.array([FILLER]), shape, shape, 0)

    def _stack(self, indices: np.ndarray, shape: Shape, alone: Shape, step: int) -> Batch:
        own = filled(indices, self.rows)[self.cluster.local_rows(self.rows)]
        return self.examples.stack(Request(own, indices[0], shape, alone, (self.seed, step)))
