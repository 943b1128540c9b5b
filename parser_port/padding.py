"""Padding to a few fixed shapes, which bounds the number of compilations."""

import collections
from collections.abc import Iterator, Sequence

import numpy as np

BUCKETS = (8, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_TOKENS_PER_BATCH = 1024
_FEW_SENTENCES = 2


def bucket_length(length: int, buckets: Sequence[int] = BUCKETS) -> int:
    """The smallest bucket that holds `length`; past the last one, a multiple of it."""
    largest = buckets[-1]
    return next((size for size in buckets if size >= length), -(-length // largest) * largest)


def pad_stack(arrays: Sequence[np.ndarray], rows: int, *sizes: int) -> np.ndarray:
    """Stacks arrays into `rows` rows, with their leading axes zero-padded to `sizes`."""
    first = arrays[0]
    stacked = np.zeros((rows, *sizes, *first.shape[len(sizes) :]), first.dtype)
    for row, array in enumerate(arrays):
        stacked[row][tuple(slice(size) for size in array.shape)] = array
    return stacked


def sentence_batches(lengths: Sequence[int]) -> Iterator[tuple[list[int], int, int]]:
    """Groups sentences by bucket. Yields their indices and the batch's rows and length."""
    by_bucket = collections.defaultdict(list)
    for index, length in enumerate(lengths):
        by_bucket[bucket_length(length)].append(index)
    for length, indices in sorted(by_bucket.items()):
        rows = max(1, _TOKENS_PER_BATCH // length)
        if len(lengths) <= _FEW_SENTENCES:  # One interactive pair should not pay for a full batch.
            rows = min(rows, _FEW_SENTENCES)
        for start in range(0, len(indices), rows):
            yield indices[start : start + rows], rows, length
