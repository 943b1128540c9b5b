"""The full scores of a model, or of a file of its predictions, on a source of labelled pairs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nli_jax.data.formats.pair_files import Reading
from nli_jax.data.labels import LabelNames
from nli_jax.data.pairs import Pair
from nli_jax.data.splits import gold_labels, labelled
from nli_jax.evaluation.alignment import Match, aligned_answers
from nli_jax.evaluation.caveats import announce, caveats
from nli_jax.evaluation.metrics import Answers, Ways, compare_labels
from nli_jax.evaluation.scores import full_scores

if TYPE_CHECKING:
    from nli_jax.inference.predictor import Predictor


def evaluate_model(
    predictor: Predictor, rows: Sequence[Pair], source: str, ways: Ways = None
) -> dict[str, Any]:
    pairs = labelled(rows, source)
    compare_labels(predictor.labels, gold_labels(pairs), ways)  # Refuses before the slow part.
    scores = np.stack([own for _, own in predictor.score(pairs)])
    return _scored(pairs, Answers.of(predictor.labels, scores), len(rows), source, ways)


def evaluate_file(
    path: Path,
    reading: Reading,
    rows: Sequence[Pair],
    source: str,
    ways: Ways = None,
    match: Match | None = None,
    data_labels: LabelNames = (),
) -> dict[str, Any]:
    pairs = labelled(rows, source)
    answers, matched_by = aligned_answers(path, rows, reading, match, data_labels)
    return _scored(pairs, answers, len(rows), source, ways) | {"matched_by": matched_by}


def _scored(
    pairs: Sequence[Pair], answers: Answers, rows: int, source: str, ways: Ways
) -> dict[str, Any]:
    names = compare_labels(answers.classes, gold_labels(pairs), ways)
    scores = full_scores(pairs, answers, names) | caveats(names.merged, rows - len(pairs))
    announce(scores, source, as_read=True)
    return scores
