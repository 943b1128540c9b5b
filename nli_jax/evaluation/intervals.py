"""Computes 95% confidence intervals for an accuracy, and for the difference between two."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from nli_jax.data.pairs import Pair

_RESAMPLES = 5000
_RESAMPLES_PER_MATMUL = 25
_FEWEST_GROUPS = 10


class Outcomes(NamedTuple):
    """Holds whether a model got each pair right, and the number of each pair's hypothesis."""

    right: Bool[np.ndarray, " pairs"]
    hypotheses: Int[np.ndarray, " pairs"]


OutcomesBySeed = Mapping[int, Outcomes]


def hypothesis_numbers(pairs: Sequence[Pair]) -> Int[np.ndarray, " pairs"]:
    """Numbers each pair's hypothesis from 0, in the order of first appearance."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(pair.hypothesis.text, len(numbers)) for pair in pairs])


def accuracy_interval(outcomes: Outcomes) -> dict[str, Any]:
    """Returns a 95% interval for the accuracy, and the name of the method that gave it.

    Pairs that share a hypothesis are not independent. If most pairs do, hypotheses are
    bootstrapped; otherwise the interval is Wilson's.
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


def difference_intervals(
    comparisons: Sequence[tuple[OutcomesBySeed, OutcomesBySeed]],
) -> list[tuple[float, float]]:
    """Returns a paired bootstrap interval for each (candidate, baseline) difference in accuracy.

    Seeds and hypotheses are resampled. Both sides get the same hypotheses, and the same seeds if
    they ran the same ones. An interval does not depend on the other comparisons in the list.
    """
    # Drawing takes most of the time, so comparisons that would make equal draws share them.
    by_draws: dict[tuple, dict[int, np.ndarray]] = collections.defaultdict(dict)
    for index, (candidate, baseline) in enumerate(comparisons):
        _, groups = np.unique(next(iter(candidate.values())).hypotheses, return_inverse=True)
        if groups.max() + 1 < _FEWEST_GROUPS:  # Too few to draw from, so pairs are drawn.
            groups = np.arange(len(groups))
        runs = [side[seed] for side in (candidate, baseline) for seed in sorted(side)]
        counts = np.stack([np.bincount(groups), *(np.bincount(groups, r.right) for r in runs)])
        same_seeds = candidate.keys() == baseline.keys()
        by_draws[counts.shape, len(candidate), same_seeds][index] = counts
    intervals: dict[int, Any] = {}
    for (_, candidate_runs, same_seeds), members in by_draws.items():
        differences = _resample(np.stack(list(members.values())), candidate_runs, same_seeds)
        lows, highs = np.quantile(differences, [0.025, 0.975], axis=0).tolist()
        intervals.update(zip(members, zip(lows, highs, strict=True), strict=True))
    return [intervals[index] for index in range(len(comparisons))]


def _resample(
    counts: Float[np.ndarray, "comparisons rows groups"], candidate_runs: int, same_seeds: bool
) -> Float[np.ndarray, "resamples comparisons"]:
    """Returns each comparison's difference in accuracy in each bootstrap resample.

    Row 0 of `counts` has the size of each hypothesis group. The other rows count the correct
    predictions of each candidate run, and then of each baseline run.
    """
    comparisons, rows, groups = counts.shape
    random = np.random.RandomState(0)  # Its stream is frozen, so a report is the same everywhere.

    def draw_seeds(count: int) -> np.ndarray:
        # Drawing all n would understate the variance by (n - 1) / n: a third, with three seeds.
        return random.randint(count, size=max(count - 1, 1))

    weights, totals, candidate_rows, baseline_rows = [], [], [], []
    for resample in range(1, _RESAMPLES + 1):
        weights.append(np.bincount(random.randint(groups, size=groups), minlength=groups))
        seeds = draw_seeds(candidate_runs)
        candidate_rows.append(1 + seeds)
        seeds = seeds if same_seeds else draw_seeds(rows - 1 - candidate_runs)
        baseline_rows.append(1 + candidate_runs + seeds)
        if len(weights) == _RESAMPLES_PER_MATMUL or resample == _RESAMPLES:
            totals.append(np.array(weights, float) @ counts.reshape(-1, groups).T)
            weights.clear()
    sums = np.concatenate(totals).reshape(_RESAMPLES, comparisons, rows)
    candidate, baseline = (
        np.take_along_axis(sums, np.array(drawn)[:, None], axis=2).mean(axis=2)
        for drawn in (candidate_rows, baseline_rows)
    )
    return (candidate - baseline) / sums[:, :, 0]
