"""Computes accuracy, loss and calibration error, matching labels by name and not by index."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from nli_jax.data.labels import (
    CONTRADICTION,
    ENTAILMENT,
    NEUTRAL,
    NLI_LABELS,
    NON_ENTAILMENT,
    translations,
)
from parser_port.errors import InputError

_CALIBRATION_BINS = 15
Ways = Literal[2, 3] | None  # How many of NLI's classes to tell apart; None goes by the labels.


class Predictions(NamedTuple):
    """Holds a model's predicted label for each pair, and all of the model's `classes`."""

    classes: Sequence[str]
    labels: Sequence[str]
    probabilities: Float[np.ndarray, "pairs classes"] | None = None

    @classmethod
    def of(cls, classes: Sequence[str], log_probabilities: Float[np.ndarray, "pairs _"]) -> Self:
        """Returns the predictions that take the most probable class for each pair."""
        labels = [classes[number] for number in log_probabilities.argmax(axis=1)]
        return cls(classes, labels, np.exp(log_probabilities))


class CommonLabels(NamedTuple):
    """Maps the model's and the data's labels to the names under which they are compared.

    `merged` lists the classes that were merged into non-entailment.
    """

    predicted: dict[str, str]
    gold: dict[str, str]
    merged: list[str]


def compare_labels(classes: Sequence[str], gold: Sequence[str], ways: Ways = None) -> CommonLabels:
    """Finds the names under which a model's classes and the gold labels are matched.

    If the model is two-way, the data says `non-entailment` or `ways` is 2, neutral and
    contradiction both count as non-entailment. `ways_to_score` finds `ways` for other data.
    """
    of_model = translations(classes)
    of_data = {x: of_model[x] for x in set(gold)} if of_model.keys() >= set(gold) else None
    of_data = of_data or translations(gold)
    model_names, data_names = set(of_model.values()), set(of_data.values())
    names = model_names | data_names
    is_nli = names <= NLI_LABELS and ENTAILMENT in model_names
    if (ways and not is_nli) or (ways == 3 and NON_ENTAILMENT in names):
        raise InputError(
            f"Labels such as {', '.join(sorted(names)[:5])} cannot be scored {ways}-way."
        )
    two_way = len(model_names) < 3 or NON_ENTAILMENT in names
    if ways == 2 or (is_nli and not ways and model_names != data_names and two_way):
        of_model, of_data = (
            {label: name if name == ENTAILMENT else NON_ENTAILMENT for label, name in side.items()}
            for side in (of_model, of_data)
        )
        return CommonLabels(of_model, of_data, sorted(names & {NEUTRAL, CONTRADICTION}))
    if unknown := sorted(label for label, name in of_data.items() if name not in model_names):
        raise InputError(
            f"The data has labels that the model does not: {', '.join(map(repr, unknown[:5]))}. "
            f"The model's are: {', '.join(classes)}. Name them with --labels=FROM=TO,..., or "
            "numbers from 0 with --labels=a,b,c (in training, data.labels)."
        )
    return CommonLabels(of_model, of_data, [])


def is_right(
    predictions: Predictions, gold: Sequence[str], names: CommonLabels
) -> Bool[np.ndarray, " pairs"]:
    """Returns whether each prediction is correct. Classes are merged after the argmax."""
    both = zip(predictions.labels, gold, strict=True)
    return np.array([names.predicted[label] == names.gold[truth] for label, truth in both])


def _probabilities_of(
    labels: Sequence[str], predictions: Predictions, names: CommonLabels
) -> Float[np.ndarray, " pairs"]:
    """Returns the probability of `labels[i]` for each pair i, summed over merged classes."""
    assert predictions.probabilities is not None
    classes = np.array([names.predicted[label] for label in predictions.classes])
    return np.where(classes == np.array(labels)[:, None], predictions.probabilities, 0).sum(axis=1)


def score_predictions(
    predictions: Predictions, gold: Sequence[str], names: CommonLabels
) -> dict[str, Any]:
    """Returns the accuracy, the count and, if there are probabilities, the cross-entropy loss."""
    scores: dict[str, Any] = {"accuracy": float(is_right(predictions, gold, names).mean())}
    if predictions.probabilities is not None:
        of_target = _probabilities_of([names.gold[label] for label in gold], predictions, names)
        scores["loss"] = float(-np.log(np.maximum(of_target, np.finfo(float).tiny)).mean())
    return scores | {"count": len(gold)}


def calibration_error(predictions: Predictions, gold: Sequence[str], names: CommonLabels) -> float:
    """Returns the expected calibration error, in bins of equal width (Guo et al., 2017)."""
    confidence = _probabilities_of(
        [names.predicted[x] for x in predictions.labels], predictions, names
    )
    bins = np.searchsorted(np.arange(1, _CALIBRATION_BINS) / _CALIBRATION_BINS, confidence)
    gaps = np.bincount(bins, confidence - is_right(predictions, gold, names))
    return float(np.abs(gaps).sum() / len(gold))


def score(
    log_probabilities: Float[np.ndarray, "pairs classes"],
    classes: Sequence[str],
    gold: Sequence[str],
    ways: Ways = None,
) -> dict[str, Any]:
    """Returns the accuracy, loss and count of a model's log-probabilities against gold labels."""
    predictions = Predictions.of(classes, log_probabilities)
    return score_predictions(predictions, gold, compare_labels(classes, gold, ways))


def score_regression(
    predicted: Float[np.ndarray, " pairs"], gold: Float[np.ndarray, " pairs"]
) -> dict[str, Any]:
    """Returns the Pearson correlation, the mean squared error as `loss`, and the count."""
    constant = predicted.std() == 0 or gold.std() == 0
    pearson = 0.0 if constant else float(np.corrcoef(predicted, gold)[0, 1])
    return {"pearson": pearson, "loss": float(np.mean((predicted - gold) ** 2)), "count": len(gold)}
