"""HANS (McCoy et al., 2019): accuracy by heuristic, subcase and template."""

import collections
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from nli_jax.data.pairs import Pair


def _accuracy_by(keys: Iterable[Any], right: Iterable[bool]) -> dict[Any, float]:
    groups = collections.defaultdict(list)
    for key, is_right in zip(keys, right, strict=True):
        groups[key].append(is_right)
    return {key: sum(group) / len(group) for key, group in groups.items()}


def score_hans(pairs: Sequence[Pair], right: Sequence[bool]) -> dict[str, Any]:
    """Accuracy by heuristic, subcase and template; empty unless every pair has HANS's columns."""
    cases = [pair.hans for pair in pairs if pair.hans]
    if len(cases) < len(pairs):
        return {}
    keys = [(pair.label, case.heuristic) for pair, case in zip(pairs, cases, strict=True)]
    cells = _accuracy_by(keys, right)
    return {
        "hans": {
            label: {heuristic: cell for (own, heuristic), cell in cells.items() if own == label}
            for label in sorted({label for label, _ in cells})
        },
        "hans_mean": float(np.mean(list(cells.values()))),
        "hans_subcases": _accuracy_by((case.subcase for case in cases), right),
        "hans_templates": _accuracy_by((case.template for case in cases), right),
    }
