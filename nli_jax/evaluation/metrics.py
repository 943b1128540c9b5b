"""Accuracy and loss, with labels matched by name."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from nli_jax.data.labels import CONTRADICTION, ENTAILMENT, NLI_LABELS, NON_ENTAILMENT
from nli_jax.data.pairs import Pair
from parser_port.errors import InputError


def comparable(model_labels: Sequence[str], gold: Sequence[str]) -> tuple[list[str], list[str]]:
    """The model's and the data's labels in common terms.

    If either side is two-way, neutral and contradiction both count as non-entailment.
    """
    ours, theirs = set(model_labels), set(gold)
    two_way = len(ours) < 3 or CONTRADICTION not in theirs or NON_ENTAILMENT in ours | theirs
    if ours != theirs and ours | theirs <= NLI_LABELS and ENTAILMENT in ours and two_way:
        merged = {label: label if label == ENTAILMENT else NON_ENTAILMENT for label in NLI_LABELS}
        return [merged[label] for label in model_labels], [merged[label] for label in gold]
    if unknown := sorted(theirs - ours):
        numeric = all(label.isdigit() for label in unknown)
        raise InputError(
            f"The data has labels that the model does not: {', '.join(map(repr, unknown[:5]))}. "
            f"The model's are: {', '.join(model_labels)}."
            + (
                " Name the numbers, from 0, with --labels (in training, data.labels)."
                if numeric
                else ""
            )
        )
    return list(model_labels), list(gold)


def possible_labels(predicted: Sequence[str], pairs: Sequence[Pair]) -> list[str]:
    """The classes of a model that is known only by what it predicted."""
    said, gold = set(predicted), {str(pair.label) for pair in pairs}
    if not said | gold <= NLI_LABELS:
        if said.isdisjoint(gold):
            raise InputError(
                f"The predictions have the labels {', '.join(sorted(said)[:5])}, and the data "
                f"{', '.join(sorted(gold)[:5])}. If they are numbers, name them with --labels."
            )
        return sorted(said | gold)
    # A class that it never named may still be one of its own; only non-entailment shows two.
    return sorted(said | {ENTAILMENT} | (set() if NON_ENTAILMENT in said else gold))


def score(
    log_probabilities: Float[np.ndarray, "pairs classes"],
    model_labels: Sequence[str],
    gold: Sequence[str],
) -> dict[str, Any]:
    """The top class is taken first and merged after; the loss is of the merged probability."""
    classes, targets = map(np.array, comparable(model_labels, gold))
    right = classes[log_probabilities.argmax(axis=1)] == targets
    of_target = np.where(classes == targets[:, None], log_probabilities, -np.inf)
    with np.errstate(invalid="ignore"):
        loss = -np.logaddexp.reduce(of_target, axis=1).mean()
    return {"accuracy": float(right.mean()), "loss": float(loss), "count": len(targets)}


def score_regression(
    predicted: Float[np.ndarray, " pairs"], gold: Float[np.ndarray, " pairs"]
) -> dict[str, Any]:
    constant = predicted.std() == 0 or gold.std() == 0
    pearson = 0.0 if constant else float(np.corrcoef(predicted, gold)[0, 1])
    return {"pearson": pearson, "loss": float(np.mean((predicted - gold) ** 2)), "count": len(gold)}
