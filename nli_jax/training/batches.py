"""Builds one seed's training batches. Each host builds only its local rows of a batch."""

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


class BatchRequest(NamedTuple):
    """Says which examples to put in a batch, and how to pad them."""

    indices: Int[np.ndarray, " local_rows"]
    first_index: int  # The first example of the global batch, which identifies the batch's task.
    shape: Shape
    solo_shape: Shape  # The padded lengths that the batch would have if its seed trained alone.
    noise_key: object  # Seeds the random features of the `syntax.noise` ablation.


class Examples(NamedTuple):
    """Holds a task's training data as padded lengths and a function that collates a batch."""

    buckets: Lengths
    collate: Callable[[BatchRequest], Batch]
    tokens: Lengths | None = None  # The unpadded lengths, if dense layers may skip the padding.
    task_sizes: Sequence[int] = ()  # Set if several tasks are concatenated. No batch mixes tasks.
    max_shapes: int = sys.maxsize  # The model's limit on padded shapes. The device has one too.

    def order(self, batch_size: int, seed: int) -> BatchOrder | MixedOrder:
        """Returns the shuffled order that maps each step to the indices of its examples."""
        if not self.task_sizes:
            return BatchOrder(self.buckets, batch_size, seed)
        return MixedOrder(np.split(self.buckets, np.cumsum(self.task_sizes)[:-1]), batch_size, seed)


class Batches:
    """Builds the batch of any training step. Batch k depends only on the seed and k."""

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
        self._slices = cluster.devices * micro_batches
        # The global batch is padded to a whole number of rows for each device and micro-batch.
        self.rows = self.order.largest + -self.order.largest % self._slices
        # Two epochs are cached, since one dispatch may span the end of an epoch.
        self._cached_tight_shapes = functools.lru_cache(2)(self._tight_shapes)

    def _tight_shapes(self, order: BatchOrder | MixedOrder, epoch: int) -> list[Shape]:
        steps = range(epoch * order.steps_per_epoch, (epoch + 1) * order.steps_per_epoch)
        indices = np.stack([filled(order[step], self.rows) for step in steps])

        def by_row(lengths: Lengths) -> Int[np.ndarray, "steps rows axes"]:
            return np.pad(lengths, ((0, 1), (0, 0))).take(indices, 0)

        shapes = by_row(self.examples.buckets).max(axis=1)
        if (tokens := self.examples.tokens) is not None and self.cluster.device_profile.packs:
            shapes = np.hstack([shapes, token_budgets_needed(by_row(tokens), self._slices, shapes)])
        return list(map(tuple, shapes.tolist()))

    def tight_shape(self, step: int) -> Shape:
        """Returns the tightest shape that holds the examples of `step`."""
        epoch, position = divmod(step, self.order.steps_per_epoch)
        return self._cached_tight_shapes(self.order, epoch)[position]

    def shapes_for(self, tight: Sequence[Shape], largest: Shape = ()) -> Shapes:
        """Chooses a few padded shapes that cover all the `tight` shapes, and `largest`."""
        axes = self.examples.buckets.shape[1]
        limit = min(self.cluster.device_profile.max_shapes, self.examples.max_shapes)
        return Shapes(tight, axes, limit, largest)

    @functools.cached_property
    def shapes(self) -> Shapes:
        """Returns the few shapes to which batches are padded.

        They are the same for every seed, so all seeds share compiled programs. One epoch is enough
        to choose them, because shuffling moves examples only within their length buckets.
        """
        return self.shapes_for(self._tight_shapes(self.examples.order(self._batch_size, seed=0), 0))

    def build(self, step: int, shape: Shape = ()) -> Batch:
        """Returns this host's rows of the batch of `step`, padded to `shape` if one is given."""
        tight = self.tight_shape(step)
        shape = shape or self.shapes.fit(tight)
        return self._collate(self.order[step], shape, self.shapes.lengths(tight), step)

    def empty(self, shape: Shape) -> Batch:
        """Returns a batch of `shape` in which every row is padding."""
        return self._collate(np.array([FILLER]), shape, shape, 0)

    def _collate(self, indices: np.ndarray, shape: Shape, solo_shape: Shape, step: int) -> Batch:
        local = filled(indices, self.rows)[self.cluster.local_rows(self.rows)]
        request = BatchRequest(local, indices[0], shape, solo_shape, (self.seed, step))
        return self.examples.collate(request)
