"""95% intervals for an accuracy, and for the difference between two."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nli_jax.evaluation.outcomes import Outcomes

_RESAMPLES = 5000
_FEWEST_GROUPS = 10


def accuracy_interval(outcomes: Outcomes) -> dict[str, Any]:
    """The interval, and the name of the method that gave it.

    Pairs that share a hypothesis are not independent; where most do, groups are drawn.
    """
    from scipy import stats

    right, groups = outcomes
    low, high = map(float, stats.binomtest(right.sum(), len(right)).proportion_ci(method="wilson"))
    if not _FEWEST_GROUPS <= groups.max() + 1 <= len(right) / 2:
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


def difference_interval(
    ours: Mapping[int, Outcomes], theirs: Mapping[int, Outcomes]
) -> tuple[float, float]:
    """Resamples seeds and hypotheses. Each side holds its outcomes on the same pairs, by seed.

    Both sides get the same hypotheses, and the same seeds if they ran the same ones.
    """
    _, groups = np.unique(next(iter(ours.values())).hypotheses, return_inverse=True)
    if groups.max() + 1 < _FEWEST_GROUPS:  # Too few to draw from, so pairs are drawn.
        groups = np.arange(len(groups))
    sizes = np.bincount(groups)
    hits = [
        np.stack([np.bincount(groups, side[seed].right) for seed in sorted(side)])
        for side in (ours, theirs)
    ]
    random = np.random.RandomState(0)  # Its stream is frozen, so a report is the same everywhere.

    def draw_seeds(count: int) -> np.ndarray:
        # Drawing all n would understate the variance by (n - 1) / n: a third, with three seeds.
        return random.randint(count, size=max(count - 1, 1))

    differences = []
    for _ in range(_RESAMPLES):
        times = np.bincount(random.randint(len(sizes), size=len(sizes)), minlength=len(sizes))
        our_seeds = draw_seeds(len(ours))
        their_seeds = our_seeds if ours.keys() == theirs.keys() else draw_seeds(len(theirs))
        gained = (hits[0][our_seeds] @ times).mean() - (hits[1][their_seeds] @ times).mean()
        differences.append(gained / (sizes @ times))
    low, high = np.quantile(differences, [0.025, 0.975])
    return float(low), float(high)
