"""Many small arrays end to end in one, from which a batch is cut with no loop over its rows."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

if TYPE_CHECKING:
    from jaxtyping import Int, Shaped

FILLER = -1  # The index of an empty array, for rows that only fill a batch's shape.


def filled(indices: Int[np.ndarray, " examples"], rows: int) -> Int[np.ndarray, " rows"]:
    missing = rows - len(indices)
    return np.concatenate([indices, np.full(missing, FILLER)]) if missing else indices


@dataclasses.dataclass(frozen=True)
class Flat:
    """Vectors, or matrices row by row. The empty array follows them, and zeros follow `values`."""

    values: Shaped[np.ndarray, " values"]
    starts: Int[np.ndarray, " arrays"]
    shapes: Int[np.ndarray, "arrays axes"]

    @classmethod
    def joined(cls, parts: Iterable[np.ndarray], shapes: ArrayLike, dtype: DTypeLike) -> Self:
        """`parts` hold the arrays' values in order, divided in any way."""
        shapes = np.pad(np.asarray(shapes, np.int64), ((0, 1), (0, 0)))
        sizes = shapes.prod(axis=1)
        values, end = np.zeros(sizes.sum() + shapes[:, -1].max(), dtype), 0
        for part in parts:
            start, end = end, end + part.size
            values[start:end] = part.ravel()
        assert end == sizes.sum()
        return cls(values, sizes.cumsum() - sizes, shapes)

    @classmethod
    def of(cls, arrays: Sequence[np.ndarray]) -> Self:
        return cls.joined(arrays, [array.shape for array in arrays], arrays[0].dtype)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        return self.values[self.starts[index] : self.starts[index + 1]].reshape(self.shapes[index])

    @functools.cached_property
    def _windows(self) -> Shaped[np.ndarray, "values widest"]:
        """What follows each value, so that NumPy copies a row at a time, not an element."""
        widest = len(self.values) - self.starts[FILLER]
        return np.lib.stride_tricks.sliding_window_view(self.values, widest)

    @functools.cached_property
    def _masks(self) -> Shaped[np.ndarray, "lengths widest"]:
        """Row n has n ones. It is a view, so a very long array costs no square of memory."""
        widest = self._windows.shape[1]
        step = (np.arange(2 * widest) < widest).astype(self.values.dtype)
        return np.lib.stride_tricks.sliding_window_view(step, widest)[::-1]

    def padded(self, indices: Int[np.ndarray, " batch"], *shape: int) -> np.ndarray:
        """The chosen arrays, each padded with zeros to `shape`."""
        starts, shapes = self.starts[indices], self.shapes[indices]
        widths = shapes[:, -1]
        if len(shape) == 2:
            rows, widths = np.arange(shape[0]), widths[:, None]
            starts = np.where(
                rows < shapes[:, :1], starts[:, None] + rows * widths, self.starts[-1]
            )
        found = self._windows[starts, : shape[-1]]
        found *= self._masks[widths, : shape[-1]]
        if missing := shape[-1] - found.shape[-1]:
            zeros = np.zeros((*found.shape[:-1], missing), found.dtype)
            return np.concatenate([found, zeros], axis=-1)
        return found
