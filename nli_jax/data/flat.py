"""Stores many small arrays in one flat array, so that a padded batch is gathered without a loop."""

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
    """Pads example indices to length `rows` with FILLER, the index of an empty example."""
    missing = rows - len(indices)
    return np.concatenate([indices, np.full(missing, FILLER)]) if missing else indices


@dataclasses.dataclass(frozen=True)
class RaggedArray:
    """Vectors or matrices of different shapes, flattened and stored end to end in `values`.

    An extra empty array at index FILLER points to the run of zeros at the end of `values`.
    """

    values: Shaped[np.ndarray, " values"]
    starts: Int[np.ndarray, " arrays"]
    shapes: Int[np.ndarray, "arrays axes"]

    @classmethod
    def joined(cls, parts: Iterable[np.ndarray], shapes: ArrayLike, dtype: DTypeLike) -> Self:
        """Builds arrays of these `shapes` from `parts`, their values in chunks of any size."""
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
        """Returns the arrays at `indices`, zero-padded to `shape`, as one [batch, *shape] array."""
        if shape == self._common_shape:
            return self.values.reshape(len(self.starts), *shape).take(indices, 0)
        starts, shapes, zeros = self.starts[indices], self.shapes[indices], self.starts[FILLER]
        widths, width = shapes[:, -1], min(shape[-1], len(self.values) - zeros)
        if len(shape) == 2:
            rows, widths = np.arange(shape[0]), widths[:, None]
            starts = np.where(rows < shapes[:, :1], starts[:, None] + rows * widths, zeros)
        batch = _slices(self.values, starts, width)
        batch *= _slices(
            _mask_lookup(width, self.values.dtype), width - widths.clip(max=width), width
        )
        if missing := shape[-1] - width:
            return np.concatenate([batch, np.zeros((*starts.shape, missing), batch.dtype)], -1)
        return batch


@functools.lru_cache(maxsize=64)
def _mask_lookup(width: int, dtype: np.dtype) -> Shaped[np.ndarray, " 2*width"]:
    """Returns `width` ones and then `width` zeros, whose slices are all the padding masks."""
    return (np.arange(2 * width) < width).astype(dtype)


def _slices(values: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    """Returns `values[start : start + width]` for each start, as [*starts.shape, width]."""
    # Viewing each slice as one item of raw bytes lets NumPy copy it in one go.
    item, count = f"V{width * values.itemsize}", len(values) - width + 1
    slices = np.ndarray(count, item, values, strides=values.strides)[starts.ravel()]
    return slices.view(values.dtype).reshape(*starts.shape, width)
