"""Many small arrays end to end in one, from which a batch is cut with no loop over its rows."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from parser_port.nn.padding import FILLER

if TYPE_CHECKING:
    from jaxtyping import Int, Shaped


def filled(indices: Int[np.ndarray, " examples"], rows: int) -> Int[np.ndarray, " rows"]:
    missing = rows - len(indices)
    return np.concatenate([indices, np.full(missing, FILLER)]) if missing else indices


@dataclasses.dataclass(frozen=True)
class RaggedArray:
    """Vectors, or matrices row by row. The empty array follows them, and zeros follow `values`."""

    values: Shaped[np.ndarray, " values"]
    starts: Int[np.ndarray, " arrays"]
    shapes: Int[np.ndarray, "arrays axes"]

    @classmethod
    def joined(cls, parts: Iterable[np.ndarray], shapes: ArrayLike, dtype: DTypeLike) -> Self:
        """Copies `parts` into one `RaggedArray` whose arrays have these `shapes`.

        `parts` hold the arrays' values in order, divided in any way.
        """
        shapes = np.pad(np.asarray(shapes, np.int64), ((0, 1), (0, 0)))
        sizes = shapes.prod(axis=1)
        values, end = np.zeros(sizes.sum() + max(sizes.max(), 1), dtype), 0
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
    def _common_shape(self) -> tuple[int, ...] | None:
        first = self.shapes[0]
        return tuple(first.tolist()) if first.all() and (self.shapes[:-1] == first).all() else None

    def padded(self, indices: Int[np.ndarray, " batch"], *shape: int) -> np.ndarray:
        """The chosen arrays, each padded with zeros to `shape`."""
        if shape == self._common_shape:
            return self.values.reshape(len(self.starts), *shape).take(indices, 0)
        starts, shapes, zeros = self.starts[indices], self.shapes[indices], self.starts[FILLER]
        widths, width = shapes[:, -1], min(shape[-1], len(self.values) - zeros)
        if len(shape) == 2:
            rows, widths = np.arange(shape[0]), widths[:, None]
            starts = np.where(rows < shapes[:, :1], starts[:, None] + rows * widths, zeros)
        found = _runs(self.values, starts, width)
        found *= _runs(_step(width, self.values.dtype), width - widths.clip(max=width), width)
        if missing := shape[-1] - width:
            return np.concatenate([found, np.zeros((*starts.shape, missing), found.dtype)], -1)
        return found


@functools.lru_cache(maxsize=64)
def _step(width: int, dtype: np.dtype) -> Shaped[np.ndarray, " 2*width"]:
    """Ones and then zeros, of which each run is a mask."""
    return (np.arange(2 * width) < width).astype(dtype)


def _runs(values: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    """The `width` values from each start. Each run is one item, so NumPy copies it at once."""
    item, count = f"V{width * values.itemsize}", len(values) - width + 1
    runs = np.ndarray(count, item, values, strides=values.strides)[starts.ravel()]
    return runs.view(values.dtype).reshape(*starts.shape, width)
