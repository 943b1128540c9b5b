"""95% intervals for an accuracy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool

_RESAMPLES = 5000
_FEWEST_GROUPS = 10


def accuracy_interval(
    right: Bool[np.ndarray, " pairs"], hypotheses: Sequence[str]
) -> dict[str, Any]:
    """Pairs that share a hypothesis are not independent; where most do, groups are drawn."""
    from scipy import stats

    low, high = map(float, stats.binomtest(right.sum(), len(right)).proportion_ci(method="wilson"))
    numbers: dict[str, int] = {}
    groups = np.array([numbers.setdefault(text, len(numbers)) for text in hypotheses])
    if not _FEWEST_GROUPS <= len(numbers) <= len(right) / 2:
        return {"interval": [low, high], "interval_method": "Wilson score"}
    sizes, hits = np.bincount(groups), np.bincount(groups, right)
    ends = stats.bootstrap(
        (hits, sizes),
        lambda hits, sizes, axis: hits.sum(axis) / sizes.sum(axis),
        n_resamples=_RESAMPLES,
        batch=100,
        paired=True,
        method="percentile",
        rng=0,
    ).confidence_interval
    return {
        # Resampling alone would claim certainty when every pair is right.
        "interval": [min(low, float(ends[0])), max(high, float(ends[1]))],
        "interval_method": f"resampled over {len(sizes):,} hypotheses",
    }
