"""The batches of one call to the devices, in one array.

Steps that share a call keep their own shapes, so they cannot be stacked. They lie end to end as
32-bit words, behind a table of each step's layout and start. One array is also one transfer.
"""

from __future__ import annotations

import dataclasses
import functools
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
    """One device's share of a batch of one shape."""

    tree: Any
    leaves: tuple[tuple[tuple[int, ...], np.dtype], ...]
    size: int

    @classmethod
    def of(cls, batch: Batch, devices: int) -> Self:
        arrays, tree = jax.tree.flatten(batch)
        leaves = tuple(((len(a) // devices, *a.shape[1:]), a.dtype) for a in arrays)
        assert all(dtype in (bool, np.int32, np.float32) for _, dtype in leaves)
        return cls(tree, leaves, sum(math.prod(shape) for shape, _ in leaves))

    @property
    def shapes(self) -> Batch:
        return self.tree.unflatten(jax.ShapeDtypeStruct(*leaf) for leaf in self.leaves)

    def write(self, batch: Batch, words: Int[np.ndarray, "devices size"]) -> None:
        end = 0
        for array, (shape, dtype) in zip(jax.tree.leaves(batch), self.leaves, strict=True):
            start, end = end, end + math.prod(shape)
            target = words.view(dtype) if dtype == np.float32 else words
            target[:, start:end] = array.reshape(len(words), end - start)

    def read(self, words: Int[Array, " size"]) -> Batch:
        parts = jnp.split(words, np.cumsum([math.prod(shape) for shape, _ in self.leaves])[:-1])
        return self.tree.unflatten(
            (part.view(dtype) if dtype == np.float32 else part.astype(dtype)).reshape(shape)
            for part, (shape, dtype) in zip(parts, self.leaves, strict=True)
        )


class Entry(NamedTuple):
    """A step's row of the table. The last three have a value for each seed."""

    layout: Any
    start: Any
    seeds: Any
    numbers: Any
    real_rows: Any  # Of all hosts.


@functools.partial(
    jax.tree_util.register_dataclass,
    data_fields=["words"],
    meta_fields=["layouts", "most_steps", "seeds"],
)
@dataclasses.dataclass(frozen=True)
class StackedBatches:
    """The batches of one call, as the devices get them.

    A row of `words` is a device's: the number of steps, the table, and the batches.
    """

    words: Int[ArrayLike, "*devices words"]
    layouts: tuple[Layout, ...]
    most_steps: int
    seeds: int

    @classmethod
    def blank(
        cls, layouts: tuple[Layout, ...], most_steps: int, seeds: int, shape: tuple[int, int]
    ) -> Self:
        """Makes an empty bundle. `shape` is the devices, and the batches' words."""
        head = 1 + most_steps * (2 + 3 * seeds)
        words = np.empty((shape[0], head + shape[1]), np.int32)  # What is not written is not read.
        return cls(words, layouts, most_steps, seeds)

    @classmethod
    def of(
        cls,
        steps: Sequence[tuple[Entry, Iterable[Batch]]],
        layouts: tuple[Layout, ...],
        most_steps: int,
        shape: tuple[int, int],
    ) -> Self:
        """Packs the batches of several steps. Each step has a batch for each seed."""
        stacked_batches = cls.blank(layouts, most_steps, len(steps[0][0].seeds), shape)
        words, table = np.asarray(stacked_batches.words), [len(steps)]
        for entry, batches in steps:
            layout, start = layouts[entry.layout], words.shape[1] - shape[1] + entry.start
            table += [entry.layout, start, *entry.seeds, *entry.numbers, *entry.real_rows]
            for number, batch in enumerate(batches):
                layout.write(batch, words[:, start + number * layout.size :])
        words.view(np.uint32)[:, : len(table)] = table
        return stacked_batches

    @property
    def steps(self) -> Int[Array, ""]:
        return jnp.asarray(self.words)[0]

    def entry(self, step: Any) -> Entry:
        width = 2 + 3 * self.seeds
        row = jax.lax.dynamic_slice_in_dim(jnp.asarray(self.words), 1 + step * width, width)
        return Entry(row[0], row[1], *jnp.split(row[2:].view(jnp.uint32), 3))

    def batches(self, layout: Layout, start: Any) -> Batch:
        """Unpacks one step's batches, with a leading axis of seeds."""
        words, size = jnp.asarray(self.words), self.seeds * layout.size
        if self.most_steps == 1:
            start = len(words) - size  # Known, so that XLA need not copy it out.
        own = jax.lax.dynamic_slice_in_dim(words, start, size)
        return jax.vmap(layout.read)(own.reshape(self.seeds, -1))
