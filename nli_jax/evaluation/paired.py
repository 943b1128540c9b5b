"""Compares a candidate with a baseline on the same pairs. Each side has one run or several."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool

from nli_jax.evaluation.caveats import caveats, warn_about_caveats
from nli_jax.evaluation.evaluate import EvaluationSet
from nli_jax.evaluation.intervals import Outcomes, difference_intervals, hypothesis_numbers
from nli_jax.evaluation.metrics import CommonLabels, Predictions, compare_labels, is_right


class Side(NamedTuple):
    """Holds the predictions of one side's runs by name, and which pairs each run got right."""

    runs: Mapping[str, Predictions]
    right: Bool[np.ndarray, "runs pairs"]


class Paired:
    """Holds which examples the runs of a baseline and of a candidate got right.

    `fixed[i]` is the share of (baseline run, candidate run) combinations in which only the
    candidate gets example i right, and `broken[i]` is the reverse. Sides with equally many runs are
    matched in order. With unequal numbers of runs, all combinations are compared.
    """

    def __init__(
        self,
        data: EvaluationSet,
        baseline: Mapping[str, Predictions],
        candidate: Mapping[str, Predictions],
    ):
        all_runs, ways = [*baseline.values(), *candidate.values()], data.ways
        if [run for run in all_runs if data.common_labels(run.classes).merged]:
            ways = 2  # For all runs, or the two-way model would have the easier task.

        def names(predictions: Predictions) -> CommonLabels:
            return compare_labels(predictions.classes, data.gold, ways)

        def side(runs: Mapping[str, Predictions]) -> Side:
            return Side(runs, np.stack([is_right(a, data.gold, names(a)) for a in runs.values()]))

        self.data, self.baseline, self.candidate = data, side(baseline), side(candidate)
        self._merged = sorted({label for run in all_runs for label in names(run).merged})
        self._hypotheses = hypothesis_numbers(data.pairs)
        combine: Any = zip if len(baseline) == len(candidate) else itertools.product
        run_pairs = list(combine(self.baseline.right, self.candidate.right))
        self.fixed = np.mean([after & ~before for before, after in run_pairs], axis=0)
        self.broken = np.mean([before & ~after for before, after in run_pairs], axis=0)

    def scores(self) -> dict[str, Any]:
        """Returns the JSON that the `compare` command writes."""
        scores = self._scores_of(range(len(self.data.pairs)))
        scores["seeds"] = {
            "baseline": len(self.baseline.runs),
            "candidate": len(self.candidate.runs),
        }
        scores |= caveats(self._merged, self.data.left_out)
        warn_about_caveats(scores, self.data.source, as_read=True)
        if self.data.slices:
            scores["by_column"] = self.data.by
            scores["by"] = {name: self._scores_of(rows) for name, rows in self.data.slices.items()}
        return scores

    def _scores_of(self, positions: Sequence[int]) -> dict[str, Any]:
        rows = np.array(positions)
        before, after = self.baseline.right[:, rows], self.candidate.right[:, rows]
        candidate, baseline = (
            {run: Outcomes(right, self._hypotheses[rows]) for run, right in enumerate(side)}
            for side in (after, before)
        )
        return {
            "count": len(rows),
            "baseline": float(before.mean()),
            "candidate": float(after.mean()),
            "difference": float(after.mean() - before.mean()),
            "interval": list(difference_intervals([(candidate, baseline)])[0]),
            "fixed": _count(self.fixed[rows].sum()),
            "broken": _count(self.broken[rows].sum()),
        }


def _count(mean: float) -> float:
    return int(mean) if float(mean).is_integer() else float(mean)
