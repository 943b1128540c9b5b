"""Rounds sequence lengths up to a few buckets, which bounds the number of compilations."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

BUCKETS = (8, 16, 24, 32, 48, 64, 96, 128, 192, 256)
FILLER = -1  # The index of an empty example, for rows that only fill a batch's shape.


def bucket_lengths(lengths: ArrayLike, buckets: Sequence[int] = BUCKETS) -> np.ndarray:
    """Rounds each length up to a bucket, or to a multiple of the largest bucket if none fits."""
    lengths, largest = np.asarray(lengths, np.int64), buckets[-1]
    within = np.take(buckets, np.searchsorted(buckets, lengths), mode="clip")
    return np.where(lengths <= largest, within, lengths + -lengths % largest)
