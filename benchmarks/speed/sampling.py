"""A few batches that stand for an epoch."""

from collections.abc import Sequence

import numpy as np


def representatives(sizes: Sequence[int], count: int) -> list[int]:
    """Splits the batches by size into equal groups, and takes the one nearest each group's mean."""
    values = np.asarray(sizes)
    groups = np.array_split(np.argsort(values, kind="stable"), min(count, len(values)))
    return [int(group[np.abs(values[group] - values[group].mean()).argmin()]) for group in groups]
