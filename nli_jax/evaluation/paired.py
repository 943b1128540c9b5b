"""A candidate against a baseline on the same pairs. Each side has one run or several."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool

from nli_jax.evaluation.caveats import announce, caveats
from nli_jax.evaluation.evaluate import EvaluationSet
from nli_jax.evaluation.intervals import difference_interval
from nli_jax.evaluation.metrics import CommonLabels, Predictions, compare_labels, is_right
from nli_jax.evaluation.outcomes import Outcomes, hypothesis_numbers


class Side(NamedTuple):
    runs: Mapping[str, Predictions]
    right: Bool[np.ndarray, "runs pairs"]


class Paired:
    """Which pairs each run of both sides got right, and the differences.

    `fixed` and `broken` give, for each pair, the share of the couples of runs in which it is so.
    Sides with equally many runs are coupled in order, as seed with seed. Otherwise each run is
    coupled with all of the other side's.
    """

    def __init__(
        self,
        data: EvaluationSet,
        baseline: Mapping[str, Predictions],
        candidate: Mapping[str, Predictions],
    ):
        everyone, ways = [*baseline.values(), *candidate.values()], data.ways
        if [own for own in everyone if data.common_labels(own.classes).merged]:
            ways = 2  # For all, or the two-way model would have the easier task.

        def names(predictions: Predictions) -> CommonLabels:
            return compare_labels(predictions.classes, data.gold, ways)

        def side(runs: Mapping[str, Predictions]) -> Side:
            return Side(runs, np.stack([is_right(a, data.gold, names(a)) for a in runs.values()]))

        self.data, self.baseline, self.candidate = data, side(baseline), side(candidate)
        self._merged = sorted({label for own in everyone for label in names(own).merged})
        self._hypotheses = hypothesis_numbers(data.pairs)
        couple: Any = zip if len(baseline) == len(candidate) else itertools.product
        couples = list(couple(self.baseline.right, self.candidate.right))
        self.fixed = np.mean([after & ~before for before, after in couples], axis=0)
        self.broken = np.mean([before & ~after for before, after in couples], axis=0)

    def scores(self) -> dict[str, Any]:
        scores = self._scores_of(range(len(self.data.pairs)))
        scores["seeds"] = {
            "baseline": len(self.baseline.runs),
            "candidate": len(self.candidate.runs),
        }
        scores |= caveats(self._merged, self.data.left_out)
        announce(scores, self.data.source, as_read=True)
        if self.data.slices:
            scores["by_column"] = self.data.by
            scores["by"] = {name: self._scores_of(own) for name, own in self.data.slices.items()}
        return scores

    def _scores_of(self, positions: Sequence[int]) -> dict[str, Any]:
        own = np.array(positions)
        before, after = self.baseline.right[:, own], self.candidate.right[:, own]
        outcomes = (
            {run: Outcomes(right, self._hypotheses[own]) for run, right in enumerate(side)}
            for side in (after, before)
        )
        return {
            "count": len(own),
            "baseline": float(before.mean()),
            "candidate": float(after.mean()),
            "difference": float(after.mean() - before.mean()),
            "interval": list(difference_interval(*outcomes)),
            "fixed": _count(self.fixed[own].sum()),
            "broken": _count(self.broken[own].sum()),
        }


def _count(mean: float) -> float:
    return int(mean) if float(mean).is_integer() else float(mean)
