"""Runs a model over pairs, and writes or scores what it says."""

import dataclasses
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nli_jax.data.labels import standard_label
from nli_jax.data.pairs import Pair
from nli_jax.evaluation import metrics
from nli_jax.predictor import Prediction, Predictor
from parser_port.errors import InputError
from parser_port.storage import text_output


def write_predictions(predictions: Iterable[tuple[Pair, Prediction]], path: Path | None) -> None:
    """One JSON line a pair, to `path` or else to standard output."""
    with text_output(path) as file:
        for pair, prediction in predictions:
            file.write(json.dumps({"id": pair.id, **dataclasses.asdict(prediction)}) + "\n")


def evaluate(
    predictor: Predictor, pairs: Sequence[Pair], predictions_path: Path | None = None
) -> dict[str, Any]:
    gold = [str(pair.label) for pair in pairs]
    metrics.comparable(predictor.labels, gold)  # Refuses before the slow part.
    log_probabilities = np.stack([scores for _, scores in predictor.score(pairs)])
    if predictions_path:
        predictions = map(predictor.prediction, log_probabilities)
        write_predictions(zip(pairs, predictions, strict=True), predictions_path)
    return metrics.score(log_probabilities, predictor.labels, gold)


def name_labels(pairs: Sequence[Pair], names: Sequence[str]) -> list[Pair]:
    """Gives the labels 0, 1, ... their names."""
    by_number = {str(number): standard_label(name) for number, name in enumerate(names)}
    if None in by_number.values():
        raise InputError("--labels takes names with commas between, such as entailment,neutral.")
    for pair in pairs:
        if pair.label is not None and pair.label.isdigit() and pair.label not in by_number:
            raise InputError(
                f"The data has the label {pair.label}, but --labels names only {len(names)}."
            )
    return [dataclasses.replace(p, label=by_number.get(str(p.label), p.label)) for p in pairs]
