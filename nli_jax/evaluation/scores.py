"""Computes every score that `evaluate` prints: overall, by class, and by HANS's cases."""

import collections
import logging
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from nli_jax.data.pairs import Pair
from nli_jax.data.splits import gold_labels
from nli_jax.evaluation.intervals import Outcomes, accuracy_interval, hypothesis_numbers
from nli_jax.evaluation.metrics import (
    CommonLabels,
    Predictions,
    calibration_error,
    score_predictions,
)

logger = logging.getLogger(__name__)


def _accuracy_by(keys: Iterable[Any], right: Iterable[bool]) -> dict[Any, float]:
    groups = collections.defaultdict(list)
    for key, is_right in zip(keys, right, strict=True):
        groups[key].append(is_right)
    return {key: sum(group) / len(group) for key, group in groups.items()}


def score_hans(pairs: Sequence[Pair], right: Sequence[bool]) -> dict[str, Any]:
    """Returns accuracy by heuristic, subcase and template, or {} without HANS's columns."""
    cases = [pair.hans for pair in pairs if pair.hans]
    if len(cases) < len(pairs):
        return {}
    keys = [(pair.label, case.heuristic) for pair, case in zip(pairs, cases, strict=True)]
    cells = _accuracy_by(keys, right)
    return {
        "hans": {
            label: {heuristic: cell for (gold, heuristic), cell in cells.items() if gold == label}
            for label in sorted({label for label, _ in cells})
        },
        "hans_mean": float(np.mean(list(cells.values()))),
        "hans_subcases": _accuracy_by((case.subcase for case in cases), right),
        "hans_templates": _accuracy_by((case.template for case in cases), right),
    }


def full_scores(
    pairs: Sequence[Pair], predictions: Predictions, common: CommonLabels
) -> dict[str, Any]:
    """Returns accuracy with its interval, loss, F1, calibration and the confusion matrix."""
    gold = gold_labels(pairs)
    names = sorted({*common.predicted.values(), *common.gold.values()})
    predicted = np.array([names.index(common.predicted[label]) for label in predictions.labels])
    truth = np.array([names.index(common.gold[label]) for label in gold])
    confusion = np.zeros((len(names), len(names)), int)
    np.add.at(confusion, (truth, predicted), 1)
    classes = {}
    for number, name in enumerate(names):
        hits = confusion[number, number]
        guesses, count = confusion[:, number].sum(), confusion[number].sum()
        if count and not guesses:
            hint = " If it has two, use --two_way." if len(names) == 3 else ""
            logger.warning(
                "The class %s is never predicted. Are the model's labels in order?%s", name, hint
            )
        classes[name] = {
            "precision": float(hits / max(guesses, 1)),
            "recall": float(hits / max(count, 1)),
            "f1": float(2 * hits / max(guesses + count, 1)),
            "count": int(count),
        }
    right = predicted == truth
    # A class that is neither in the data nor predicted has no F1 to count.
    occurring = confusion.any(axis=0) | confusion.any(axis=1)
    scores = score_predictions(predictions, gold, common)
    scores["macro_f1"] = float(np.mean([row["f1"] for row in classes.values()], where=occurring))
    if predictions.probabilities is not None:
        scores["calibration_error"] = calibration_error(predictions, gold, common)
    return {
        **scores,
        **accuracy_interval(Outcomes(right, hypothesis_numbers(pairs))),
        "classes": classes,
        "confusion": {
            name: dict(zip(names, row, strict=True))
            for name, row in zip(names, confusion.tolist(), strict=True)
        },
        **score_hans(pairs, right.tolist()),
    }
