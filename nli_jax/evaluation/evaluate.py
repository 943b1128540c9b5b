"""Scores a model, or a file of predictions, on a set of labelled pairs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nli_jax.data.formats.frames import is_frame, located_rows
from nli_jax.data.formats.pair_files import ReadOptions, to_pairs
from nli_jax.data.pairs import Pair
from nli_jax.data.splits import gold_labels, labelled, read_source, require_official_size
from nli_jax.evaluation.alignment import Match, aligned_predictions
from nli_jax.evaluation.caveats import caveats, warn_about_caveats
from nli_jax.evaluation.metrics import CommonLabels, Predictions, Ways, compare_labels, is_right
from nli_jax.evaluation.scores import full_scores
from nli_jax.evaluation.slices import slices_of
from nli_jax.evaluation.two_way import ways_to_score
from nli_jax.runtime.progress import tracking
from parser_port.errors import InputError

if TYPE_CHECKING:
    from nli_jax.inference.scorer import PairScorer


Source = Any  # A path, `NAME[:SPLIT]`, or a frame.


def rows_or_path(source: Source) -> Path | Iterator[tuple[str, dict[str, Any]]]:
    """Returns the rows of a frame with their locations, or else the path that `source` is."""
    if is_frame(source):
        return located_rows(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"The data must be a file, a set's name or a frame, not {source!r:.60}.")
    return Path(source).expanduser()


class EvaluationSet:
    """Holds the labelled pairs of a file, a named set or a frame, sliced by the column `by`."""

    unit = "pairs"

    def __init__(
        self, source: Source, read_options: ReadOptions, ways: Ways = None, by: str | None = None
    ):
        self.ways, self.by, self._label_names = ways, by, read_options.labels
        self.source = "The frame" if is_frame(source) else str(source)
        self._rows = self._read(source, read_options._replace(keeps_columns=by is not None))
        self.pairs = labelled(self._rows, self.source, read_options.labels)
        require_official_size(self.source, self._rows)
        self.gold, self.left_out = gold_labels(self.pairs), len(self._rows) - len(self.pairs)
        self.slices = {} if by is None else slices_of(self.pairs, by, self.source)

    def _read(self, source: Source, read_options: ReadOptions) -> list[Pair]:
        if isinstance(rows := rows_or_path(source), Path):
            return list(read_source(self.source, read_options))
        return list(to_pairs(rows, read_options))

    def common_labels(self, classes: Sequence[str]) -> CommonLabels:
        """Returns the names under which a model with these classes is scored on this data."""
        ways = self.ways or ways_to_score(classes, self.pairs, self.source)
        return compare_labels(classes, self.gold, ways)

    def predictions_of(self, scorer: PairScorer) -> Predictions:
        """Runs a model on the labelled pairs and returns its predictions."""
        self.common_labels(scorer.labels)  # Refuses before the slow part.
        with tracking(len(self.pairs)):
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
        scores |= {} if self.unit == "pairs" else {"unit": self.unit}
        warn_about_caveats(scores, self.source, as_read=True)
        if self.slices:
            right = is_right(predictions, self.gold, names)
            scores["by_column"] = self.by
            scores["by"] = {
                name: {"accuracy": float(right[positions].mean()), "count": len(positions)}
                for name, positions in self.slices.items()
            }
        return scores
