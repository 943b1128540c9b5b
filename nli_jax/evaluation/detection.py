"""Measures how well scores separate supported answers from unsupported ones."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from nli_jax.runtime.document import Table, to_text
from parser_port.errors import InputError

_RESAMPLES = 2000
_TITLES = {"auc": "AUC", "balanced_accuracy": "balanced accuracy", "f1": "F1 of unsupported"}
Scores = Float[np.ndarray, " answers"]
IsSupported = Bool[np.ndarray, " answers"]


def _measures(scores: Scores, gold: IsSupported, threshold: float) -> list[float]:
    """Returns the AUC, the balanced accuracy, and the F1 of the unsupported class."""
    supported, unsupported = np.sort(scores[gold]), np.sort(scores[~gold])
    below, up_to = (np.searchsorted(unsupported, supported, side) for side in ("left", "right"))
    auc = (below + up_to).mean() / 2 / len(unsupported)  # A tie counts as half.
    return [float(auc), *map(float, _at_thresholds(supported, unsupported, threshold))]


def _at_thresholds(supported: Scores, unsupported: Scores, thresholds: Any) -> tuple[Any, Any]:
    """Returns the balanced accuracy and the F1 at each threshold, given sorted scores."""
    false_alarms, caught = (np.searchsorted(side, thresholds) for side in (supported, unsupported))
    balanced = (caught / len(unsupported) + 1 - false_alarms / len(supported)) / 2
    return balanced, 2 * caught / (caught + false_alarms + len(unsupported))


def _resamples(gold: IsSupported) -> Iterator[np.ndarray]:
    """Draws rows with replacement within each class, so that every draw has both classes."""
    random, classes = np.random.RandomState(0), (np.flatnonzero(gold), np.flatnonzero(~gold))
    return (
        np.concatenate([random.choice(rows, len(rows)) for rows in classes])
        for _ in range(_RESAMPLES)
    )


def detection_scores(
    scores: Sequence[float], is_supported: Sequence[bool], threshold: float
) -> dict[str, Any]:
    """Returns AUC, balanced accuracy and F1 with 95% bootstrap intervals, and the best thresholds.

    An answer is predicted to be supported if its score is at least `threshold`.
    """
    values, gold = np.array(scores, float), np.array(is_supported, bool)
    if gold.all() or not gold.any():
        raise InputError(
            "Scores need gold labels of both kinds, supported and unsupported. The input has "
            f"{gold.sum():,} supported and {(~gold).sum():,} unsupported row(s)."
        )
    drawn = [_measures(values[rows], gold[rows], threshold) for rows in _resamples(gold)]
    intervals = np.quantile(drawn, [0.025, 0.975], axis=0).T.tolist()
    distinct = np.unique(values)
    cuts = (distinct[1:] + distinct[:-1]) / 2 if len(distinct) > 1 else np.array([threshold])
    balanced, f1 = _at_thresholds(np.sort(values[gold]), np.sort(values[~gold]), cuts)
    return {
        "count": len(gold),
        "unsupported": int((~gold).sum()),
        "threshold": threshold,
        **dict(zip(_TITLES, _measures(values, gold, threshold), strict=True)),
        "intervals": dict(zip(_TITLES, intervals, strict=True)),
        "best_threshold": float(cuts[balanced.argmax()]),
        "best_balanced_accuracy": float(balanced.max()),
        "best_f1_threshold": float(cuts[f1.argmax()]),
        "best_f1": float(f1.max()),
    }


def auc_difference_interval(
    scores: Sequence[float], baseline: Sequence[float], is_supported: Sequence[bool]
) -> list[float]:
    """Returns the 95% paired bootstrap interval of the AUC of `scores` less that of `baseline`."""
    sides, gold = np.array([scores, baseline], float), np.array(is_supported, bool)
    aucs = [[_measures(s[rows], gold[rows], 0)[0] for s in sides] for rows in _resamples(gold)]
    return np.quantile(-np.diff(aucs), [0.025, 0.975]).tolist()


def format_detection(scores: dict[str, Any]) -> str:
    """Returns the result of `detection_scores` as text for a terminal."""
    rows = [
        [title, f"{scores[key]:.3f}", "{:.3f} to {:.3f}".format(*scores["intervals"][key])]
        for key, title in _TITLES.items()
    ]
    columns = [f"{scores['count']:,} rows", f"at {scores['threshold']:g}", "95% interval"]
    return (
        f"{to_text(Table(columns, rows, columns[1:]))}\nOn these rows, the threshold "
        f"{scores['best_threshold']:.3g} gives the best balanced accuracy, "
        f"{scores['best_balanced_accuracy']:.3f}."
    )
