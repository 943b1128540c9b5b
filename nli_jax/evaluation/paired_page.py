"""Renders a comparison as an HTML page of every pair that the candidate fixed or broke."""

import collections
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from nli_jax.data.pairs import words_of
from nli_jax.evaluation.paired import Paired, Side
from nli_jax.evaluation.tables import difference_cells, difference_note
from nli_jax.runtime.pages import render_page


def _predicted_labels(side: Side, position: int) -> str:
    """Describes a side's prediction for a pair: one run's probability, or several runs' votes."""
    first, *others = runs = list(side.runs.values())
    if others:
        votes = collections.Counter(run.labels[position] for run in runs).most_common()
        return ", ".join(f"{label} ({count} of {len(runs)})" for label, count in votes)
    label = first.labels[position]
    if first.probabilities is None:
        return label
    return f"{label} ({first.probabilities[position, list(first.classes).index(label)]:.0%})"


def _mark_new_words(hypothesis: str, premise: str) -> list[tuple[str, bool]]:
    """Splits the hypothesis into parts, and flags each word that the premise lacks."""
    known = set(words_of(premise))
    parts = filter(None, re.split(r"([^\W_]+)", hypothesis))
    return [(part, not known.issuperset(words_of(part))) for part in parts]


def _changes(paired: Paired) -> Iterator[dict[str, Any]]:
    """Yields the pairs that were fixed or broken, starting with those on which most runs agree."""
    data, gain = paired.data, np.round(paired.fixed - paired.broken, 9)
    slice_of = {position: n for n, rows in enumerate(data.slices.values()) for position in rows}
    for position in sorted(np.flatnonzero(gain).tolist(), key=lambda n: -abs(gain[n])):
        pair = data.pairs[position]
        yield {
            "kind": "fixed" if gain[position] > 0 else "broken",
            "slice": slice_of.get(position, ""),
            "pair": pair,
            "hypothesis": _mark_new_words(pair.hypothesis.text, pair.premise.text),
            "baseline": _predicted_labels(paired.baseline, position),
            "candidate": _predicted_labels(paired.candidate, position),
        }


def paired_page(paired: Paired, scores: dict[str, Any]) -> str:
    """Returns the HTML for a comparison, given the result of `paired.scores()`."""
    return render_page(
        "evaluation/paired_page.html",
        title=f"Candidate against baseline on {paired.data.source}",
        paired=paired,
        scores=scores,
        note=difference_note(scores),
        overall=difference_cells(scores),
        slices=[(name, difference_cells(part)) for name, part in scores.get("by", {}).items()],
        changes=list(_changes(paired)),
    )
