"""Packs all batches of one dispatch into a single array, which takes one transfer to a device.

The steps of a dispatch may differ in shape, so their batches are flattened to 32-bit words and
concatenated. A header says where each step's batches start and how to unflatten them.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from nli_jax.models.inputs import Batch

if TYPE_CHECKING:
    from jaxtyping import Array, ArrayLike, Int


class Layout(NamedTuple):
    """Describes how one device's share of a batch is flattened into `size` 32-bit words."""

    tree: Any
    leaves: tuple[tuple[tuple[int, ...], np.dtype], ...]
    size: int

    @classmethod
    def of(cls, batch: Batch, devices: int) -> Self:
        """Returns the layout of `batch` when its rows are split evenly over `devices`."""
        arrays, tree = jax.tree.flatten(batch)
        leaves = tuple(((len(a) // devices, *a.shape[1:]), a.dtype) for a in arrays)
        assert all(dtype in (bool, np.int32, np.float32) for _, dtype in leaves)
        return cls(tree, leaves, sum(math.prod(shape) for shape, _ in leaves))

    @property
    def abstract_batch(self) -> Batch:
        return self.tree.unflatten(jax.ShapeDtypeStruct(*leaf) for leaf in self.leaves)

    def write(self, batch: Batch, words: Int[np.ndarray, "devices size"]) -> None:
        """Flattens each device's share of `batch` into that device's row of `words`."""
        end = 0
        for array, (shape, dtype) in zip(jax.tree.leaves(batch), self.leaves, strict=True):
            start, end = end, end + math.prod(shape)
            target = words.view(dtype) if dtype == np.float32 else words
            target[:, start:end] = array.reshape(len(words), end - start)

    def read(self, words: Int[Array, " size"]) -> Batch:
        """Rebuilds one device's share of a batch from its flattened `words`."""
        parts = jnp.split(words, np.cumsum([math.prod(shape) for shape, _ in self.leaves])[:-1])
        return self.tree.unflatten(
            (part.view(dtype) if dtype == np.float32 else part.astype(dtype)).reshape(shape)
            for part, (shape, dtype) in zip(parts, self.leaves, strict=True)
        )


class StepEntry(NamedTuple):
    """Describes one step in a dispatch's header. The last three fields have a value per seed."""

    layout: Any  # An index into `StackedBatches.layouts`.
    offset: Any  # Where the step's batches start, in words.
    seeds: Any
    step_numbers: Any
    real_rows: Any  # The non-padding rows of the global batch.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class StackedBatches:
    """Holds the batches of one dispatch in the form that the devices receive.

    Each device has a row of `words`: the number of steps, a `StepEntry` per step, then the batches.
    """

    words: Int[ArrayLike, "*devices words"]
    layouts: tuple[Layout, ...] = dataclasses.field(metadata={"static": True})
    max_steps: int = dataclasses.field(metadata={"static": True})
    seeds: int = dataclasses.field(metadata={"static": True})

    @classmethod
    def blank(
        cls, layouts: tuple[Layout, ...], max_steps: int, seeds: int, devices: int, capacity: int
    ) -> Self:
        """Allocates uninitialised space for the header and `capacity` words of batches a device."""
        words = np.empty((devices, _header_size(max_steps, seeds) + capacity), np.int32)
        return cls(words, layouts, max_steps, seeds)

    @property
    def capacity(self) -> int:
        return np.shape(self.words)[-1] - _header_size(self.max_steps, self.seeds)

    def write(self, steps: Sequence[tuple[StepEntry, Iterable[Batch]]]) -> None:
        """Fills `words` in place, on the host. Each step has an entry and one batch per seed."""
        words, header = np.asarray(self.words), [len(steps)]
        for entry, batches in steps:
            layout = self.layouts[entry.layout]
            offset = _header_size(self.max_steps, self.seeds) + entry.offset
            header += [entry.layout, offset, *entry.seeds, *entry.step_numbers, *entry.real_rows]
            for index, batch in enumerate(batches):
                layout.write(batch, words[:, offset + index * layout.size :])
        words.view(np.uint32)[:, : len(header)] = header

    @property
    def steps(self) -> Int[Array, ""]:
        return jnp.asarray(self.words)[0]

    def entry(self, step: Any) -> StepEntry:
        """Reads the header's entry for the dispatch's `step`-th step, on one device."""
        width = 2 + 3 * self.seeds
        row = jax.lax.dynamic_slice_in_dim(jnp.asarray(self.words), 1 + step * width, width)
        return StepEntry(row[0], row[1], *jnp.split(row[2:].view(jnp.uint32), 3))

    def batches(self, layout: Layout, offset: Any) -> Batch:
        """Unpacks one step's batches on one device. Each array has a leading axis of seeds."""
        words, size = jnp.asarray(self.words), self.seeds * layout.size
        if self.max_steps == 1:
            offset = len(words) - size  # A static offset saves XLA a copy.
        flat = jax.lax.dynamic_slice_in_dim(words, offset, size)
        return jax.vmap(layout.read)(flat.reshape(self.seeds, -1))


def _header_size(max_steps: int, seeds: int) -> int:
    return 1 + max_steps * (2 + 3 * seeds)
