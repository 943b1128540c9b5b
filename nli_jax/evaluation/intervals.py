"""95% intervals for an accuracy."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool

_Z = 1.959964
_RESAMPLES = 5000
_FEWEST_GROUPS = 10


def _wilson(right: int, count: int) -> tuple[float, float]:
    centre, total = right + _Z**2 / 2, count + _Z**2
    spread = _Z * math.sqrt(right * (count - right) / count + _Z**2 / 4)
    return max(0.0, (centre - spread) / total), min(1.0, (centre + spread) / total)


def accuracy_interval(
    right: Bool[np.ndarray, " pairs"], hypotheses: Sequence[str]
) -> dict[str, Any]:
    """Pairs that share a hypothesis are not independent; where most do, groups are drawn."""
    low, high = _wilson(int(right.sum()), len(right))
    numbers: dict[str, int] = {}
    groups = np.array([numbers.setdefault(text, len(numbers)) for text in hypotheses])
    if not _FEWEST_GROUPS <= len(numbers) <= len(right) / 2:
        return {"interval": [low, high], "interval_method": "Wilson score"}
    sizes, hits = np.bincount(groups), np.bincount(groups, right)
    random = np.random.default_rng(0)
    draws = (random.integers(len(sizes), size=len(sizes)) for _ in range(_RESAMPLES))
    ends = np.quantile([hits[drawn].sum() / sizes[drawn].sum() for drawn in draws], [0.025, 0.975])
    return {
        # Resampling alone would claim certainty when every pair is right.
        "interval": [min(low, float(ends[0])), max(high, float(ends[1]))],
        "interval_method": f"resampled over {len(sizes):,} hypotheses",
    }
