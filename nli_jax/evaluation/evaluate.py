"""Scores a model, or a file of predictions, on a set of labelled pairs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nli_jax.data.formats.pair_files import ReadOptions
from nli_jax.data.splits import gold_labels, labelled, read_source, require_official_size
from nli_jax.evaluation.alignment import Match, aligned_predictions
from nli_jax.evaluation.caveats import caveats, warn_about_caveats
from nli_jax.evaluation.metrics import CommonLabels, Predictions, Ways, compare_labels, is_right
from nli_jax.evaluation.scores import full_scores
from nli_jax.evaluation.slices import slices_of
from nli_jax.evaluation.two_way import ways_to_score

if TYPE_CHECKING:
    from nli_jax.inference.scorer import PairScorer


class EvaluationSet:
    """Holds the labelled pairs of a file or `NAME[:SPLIT]`, sliced by the column `by` if given."""

    def __init__(
        self, source: str, read_options: ReadOptions, ways: Ways = None, by: str | None = None
    ):
        self.source, self.ways, self.by, self._label_names = source, ways, by, read_options.labels
        self._rows = list(read_source(source, read_options._replace(keeps_columns=by is not None)))
        self.pairs = labelled(self._rows, source, read_options.labels)
        require_official_size(source, self._rows)
        self.gold, self.left_out = gold_labels(self.pairs), len(self._rows) - len(self.pairs)
        self.slices = {} if by is None else slices_of(self.pairs, by, source)

    def common_labels(self, classes: Sequence[str]) -> CommonLabels:
        """Returns the names under which a model with these classes is scored on this data."""
        ways = self.ways or ways_to_score(classes, self.pairs, self.source)
        return compare_labels(classes, self.gold, ways)

    def predictions_of(self, scorer: PairScorer) -> Predictions:
        """Runs a model on the labelled pairs and returns its predictions."""
        self.common_labels(scorer.labels)  # Refuses before the slow part.
        log_probabilities = np.stack([row for _, row in scorer.score(self.pairs, cache=True)])
        return Predictions.of(scorer.labels, log_probabilities)

    def predictions_in(
        self, path: Path, read_options: ReadOptions, match: Match | None
    ) -> tuple[Predictions, Match]:
        """Returns the predictions in a file, and how its rows were matched to the pairs."""
        return aligned_predictions(path, self._rows, read_options, match, self._label_names)

    def scores(self, predictions: Predictions) -> dict[str, Any]:
        """Returns the JSON that the `evaluate` command writes for these predictions."""
        names = self.common_labels(predictions.classes)
        scores = full_scores(self.pairs, predictions, names) | caveats(names.merged, self.left_out)
        warn_about_caveats(scores, self.source, as_read=True)
        if self.slices:
            right = is_right(predictions, self.gold, names)
            scores["by_column"] = self.by
            scores["by"] = {
                name: {"accuracy": float(right[positions].mean()), "count": len(positions)}
                for name, positions in self.slices.items()
            }
        return scores
