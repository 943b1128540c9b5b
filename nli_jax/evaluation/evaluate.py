"""Runs a model over labelled pairs and scores what it says."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nli_jax.data.pairs import Pair
from nli_jax.data.splits import gold_labels
from nli_jax.evaluation import metrics
from nli_jax.predictor import Prediction, Predictor


def evaluate(
    predictor: Predictor, pairs: Sequence[Pair]
) -> tuple[dict[str, Any], list[Prediction]]:
    """Accuracy, loss and count, and the predictions behind them."""
    gold = gold_labels(pairs)
    metrics.comparable(predictor.labels, gold)  # Refuses before the slow part.
    log_probabilities = np.stack([scores for _, scores in predictor.score(pairs)])
    scores = metrics.score(log_probabilities, predictor.labels, gold)
    return scores, [predictor.prediction(row) for row in log_probabilities]
