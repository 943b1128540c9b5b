"""The full scores of predicted labels, as data and as a table to read."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from nli_jax.data.pairs import Pair
from nli_jax.data.splits import gold_labels
from nli_jax.evaluation.hans import score_hans
from nli_jax.evaluation.intervals import accuracy_interval
from nli_jax.evaluation.metrics import Answers, Comparison, score_answers

logger = logging.getLogger(__name__)


def full_scores(pairs: Sequence[Pair], answers: Answers, common: Comparison) -> dict[str, Any]:
    gold = gold_labels(pairs)
    names = sorted({*common.predicted.values(), *common.gold.values()})
    said = np.array([names.index(common.predicted[label]) for label in answers.labels])
    truth = np.array([names.index(common.gold[label]) for label in gold])
    confusion = np.zeros((len(names), len(names)), int)
    np.add.at(confusion, (truth, said), 1)
    classes = {}
    for number, name in enumerate(names):
        hits, claimed, count = (
            confusion[number, number],
            confusion[:, number].sum(),
            confusion[number].sum(),
        )
        if count and not claimed:
            logger.warning(
                "The class %s is never predicted. Are the model's labels in order?%s",
                *(name, " If it has two, use --two_way." * (len(names) == 3)),
            )
        classes[name] = {
            "precision": float(hits / max(claimed, 1)),
            "recall": float(hits / max(count, 1)),
            "f1": float(2 * hits / max(claimed + count, 1)),
            "count": int(count),
        }
    right = said == truth
    return {
        **score_answers(answers, gold, common),
        **accuracy_interval(right, [pair.hypothesis.text for pair in pairs]),
        "classes": classes,
        "confusion": {
            name: dict(zip(names, row, strict=True))
            for name, row in zip(names, confusion.tolist(), strict=True)
        },
        **score_hans(pairs, right.tolist()),
    }


def _table(corner: str, rows: dict[str, dict[str, Any]]) -> str:
    def text(value: Any) -> str:
        return f"{value:.4f}" if isinstance(value, float) else str(value)

    heads = list(dict.fromkeys(head for row in rows.values() for head in row))
    lines = [[corner, *heads]] + [
        [n, *(text(r.get(h, "")) for h in heads)] for n, r in rows.items()
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in lines
    )


def format_scores(scores: dict[str, Any]) -> str:
    low, high = scores["interval"]
    loss = f", loss {scores['loss']:.4f}" if "loss" in scores else ""
    parts = [
        f"accuracy {scores['accuracy']:.4f} on {scores['count']:,} pairs{loss}\n"
        f"95% interval {low:.4f} to {high:.4f} ({scores['interval_method']})",
        _table("class", scores["classes"]),
        _table("gold \\ predicted", scores["confusion"]),
    ]
    if "hans" in scores:
        parts.append(f"{_table('HANS', scores['hans'])}\nmean {scores['hans_mean']:.4f}")
        parts.append(
            _table("subcase", {n: {"accuracy": a} for n, a in scores["hans_subcases"].items()})
        )
    return "\n\n".join(parts)
