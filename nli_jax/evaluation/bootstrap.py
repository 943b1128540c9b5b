"""A 95% interval for the difference between two models' accuracies."""

from collections.abc import Mapping

import numpy as np

from nli_jax.experiments.predictions import Outcomes

_RESAMPLES = 5000


def difference_interval(
    ours: Mapping[int, Outcomes], theirs: Mapping[int, Outcomes]
) -> tuple[float, float]:
    """Resamples seeds and hypotheses. Each side holds its outcomes on the same pairs, by seed.

    Both sides get the same hypotheses, and the same seeds if they ran the same ones.
    """
    groups = next(iter(ours.values())).hypotheses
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
