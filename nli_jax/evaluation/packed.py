"""Packs predictions, gold labels and hypothesis groups into short strings for a run's record.

No sentence is stored. docs/experiments.md describes the keys.
"""

import base64
import hashlib
import json
import string
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nli_jax.data.labels import NLI_LABELS
from nli_jax.data.pairs import Pair
from nli_jax.data.splits import gold_labels
from nli_jax.evaluation.intervals import Outcomes, hypothesis_numbers
from nli_jax.evaluation.metrics import CommonLabels, Predictions, Ways, compare_labels

EVALUATION_KEYS = ("labels", "predictions", "gold_labels", "gold", "hypotheses", "pairs_digest")
_DIGITS = string.digits + string.ascii_letters
_MIGRATED_LABELS = ["right", "wrong"]


def _character(index: int) -> str:
    """Returns the character that stands for a class: a digit, a letter, or one past U+10000."""
    return _DIGITS[index] if index < len(_DIGITS) else chr(0x10000 + index)


def _decompress(text: str, dtype: str) -> np.ndarray:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype)


def pack_labels(labels: Sequence[str], classes: Sequence[str]) -> str:
    """Returns one character for each label, which encodes the label's index in `classes`."""
    characters = {name: _character(index) for index, name in enumerate(classes)}
    return "".join(characters[label] for label in labels)


def pack_gold(pairs: Sequence[Pair]) -> dict[str, Any]:
    """Returns the packed gold labels of `pairs`, and which of the pairs share a hypothesis."""
    gold, numbers = gold_labels(pairs), hypothesis_numbers(pairs)
    classes = sorted(set(gold))
    # A new hypothesis is stored as 0 and a repeated one as its number from 1, to compress well.
    codes = (numbers + 1).astype("<u4")
    codes[np.unique(numbers, return_index=True)[1]] = 0
    hypotheses = base64.b64encode(zlib.compress(codes.tobytes())).decode()
    return {"gold_labels": classes, "gold": pack_labels(gold, classes), "hypotheses": hypotheses}


def pack_evaluation(
    predictions: Predictions, pairs: Sequence[Pair], names: CommonLabels
) -> dict[str, Any]:
    """Returns the packed predictions and gold labels for a set given to `sweep --evaluate`.

    Two evaluations can be compared pair by pair if their `pairs_digest` is equal.
    """
    texts = [[sentence.text for sentence in pair.sentences] for pair in pairs]
    gold = [names.gold[label] for label in gold_labels(pairs)]
    return pack_gold(pairs) | {
        "labels": list(predictions.classes),
        "predictions": pack_labels(predictions.labels, predictions.classes),
        "pairs_digest": hashlib.sha256(json.dumps([texts, gold]).encode()).hexdigest()[:16],
    }


def migrate_evaluation(scores: dict[str, Any]) -> dict[str, Any]:
    """Returns an evaluation's scores with the older `outcomes` key converted to today's keys.

    `outcomes` stored only whether each prediction was right, so the classes become `right` and
    `wrong`, and every gold label is `right`.
    """
    if not (outcomes := scores.get("outcomes")):
        return scores
    count = len(_decompress(outcomes["hypotheses"], "<u4"))
    right = np.unpackbits(_decompress(outcomes["right"], "u1"), count=count)
    return {key: value for key, value in scores.items() if key != "outcomes"} | {
        "labels": _MIGRATED_LABELS,
        "predictions": np.where(right, b"0", b"1").tobytes().decode(),
        "gold_labels": _MIGRATED_LABELS[:1],
        "gold": "0" * count,
        "hypotheses": outcomes["hypotheses"],
        "pairs_digest": outcomes["pairs"],
    }


def unpack(scores: Mapping[str, Any], labels: Sequence[str]) -> Outcomes:
    """Returns which pairs a model with the classes `labels` got right, from its packed scores."""
    gold_classes = scores["gold_labels"]

    def correct(ways: Ways) -> np.ndarray:
        names = compare_labels(labels, gold_classes, ways)
        predicted = {_character(n): names.predicted[label] for n, label in enumerate(labels)}
        gold = {_character(n): names.gold[label] for n, label in enumerate(gold_classes)}
        both = zip(scores["predictions"], scores["gold"], strict=True)
        return np.array([predicted[guess] == gold[truth] for guess, truth in both])

    right = correct(2 if "merged" in scores and labels != _MIGRATED_LABELS else None)
    # Format version 1 need not say that it merged classes, but then its accuracy is higher.
    if scores.get("accuracy", 0) > right.mean() + 1e-6 and {*labels, *gold_classes} <= NLI_LABELS:
        right = correct(2)
    codes = _decompress(scores["hypotheses"], "<u4")
    return Outcomes(right, np.where(codes == 0, np.cumsum(codes == 0), codes) - 1)
