"""Draws an explanation as attention heat maps side by side, above both dependency trees."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from nli_jax.evaluation.explain.drawing import (
    GREY,
    MAX_TOKENS,
    draw_tree,
    printable,
    text_width,
)
from nli_jax.evaluation.explain.explanation import Explanation, Matrix

_NARROW, _FAINT = 0.45, 0.25  # The width and the opacity of a function word's cells.
# Lengths are in inches.
_CELL = 0.34
_GAP = 0.3


class _Panel(NamedTuple):
    """Holds one heat map's title, values, colour scale and colour bar label."""

    title: str
    values: Matrix
    colours: ScalarMappable
    unit: str


def draw(explanation: Explanation) -> Figure:
    """Returns a figure with the prediction, the attention heat maps and both trees."""
    # The figure is an inch square, so its coordinates are inches; saving grows it to fit.
    figure = Figure(figsize=(1, 1))
    spec, prediction = explanation.spec, explanation.prediction
    name = f"{spec.name}+{spec.fusion.kind}".removesuffix("+none").upper()
    label, probability = printable(prediction.label), prediction.probabilities[prediction.label]
    figure.text(0, 0, f"{name} predicts {label} ({probability:.1%})", size=14, weight="bold")
    top = -0.1
    for note in _notes(explanation):
        top -= 0.19
        figure.text(0, top, note, size=9, color=GREY)
    if explanation.scores.size:
        top = _draw_heat_maps(figure, top - _GAP, _panels(explanation), explanation)
    both_statuses = explanation.statuses or [[], []]
    titles = ("Premise", "Hypothesis")
    for title, tree, statuses in zip(titles, explanation.trees, both_statuses, strict=True):
        figure.text(0, top - 0.4, title if tree.tokens else f"{title}: empty", weight="bold")
        top = draw_tree(figure, top - 0.5, tree, statuses) if tree.tokens else top - 0.5
    return figure


def _notes(explanation: Explanation) -> list[str]:
    spec = explanation.spec
    notes = ["Rows are the premise's tokens, and columns the hypothesis's."]
    if not explanation.scores.size:
        notes = ["A sentence is empty, so there is nothing to align."]
    elif not all(map(np.all, _emphasised(explanation))):
        notes.append(
            "Function words are drawn narrow and faint. Content words set the score scale."
        )
    if not spec.needs_parser:
        notes.append("This model reads no syntax. The trees are the bundled parser's.")
    elif explanation.statuses:
        notes.append(
            "Between aligned words, blue arcs agree with the other tree and red ones clash."
        )
        notes.append("A dashed arc has a word with no match.")
    elif spec.fusion.kind == "lf":
        notes.append("Under +LF syntax joins the classifier, so it has no part in the alignment.")
    if max(map(len, explanation.tokens)) > MAX_TOKENS:
        counts = " and ".join(str(len(tokens)) for tokens in explanation.tokens)
        notes.append(f"The model read {counts} tokens; at most {MAX_TOKENS} of each are drawn.")
    return notes


def _emphasised(explanation: Explanation) -> list[np.ndarray]:
    """Returns a mask of each sentence's content words, or of all its tokens if it has none."""
    return [mask if mask.any() else ~mask for mask in explanation.content]


def _panels(explanation: Explanation) -> list[_Panel]:
    parts = {"Word part": explanation.words}
    if explanation.syntax is not None:
        parts["Noise part" if explanation.spec.noise else "Syntactic part"] = explanation.syntax
    # A softmax ignores a constant, so on one scale the part with more contrast matters more.
    cells = np.ix_(*_emphasised(explanation))
    centred = {title: part - part[cells].mean() for title, part in parts.items()}
    limit = max(np.abs(part[cells]).max() for part in centred.values()) or 1
    scores = ScalarMappable(Normalize(-limit, limit), "RdBu_r")
    panels = [
        _Panel(title, part, scores, "score less the content words' mean")
        for title, part in centred.items()
    ]
    weights = ScalarMappable(Normalize(0, 1), "Purples")
    for sentence in explanation.attending:
        axis, lines = (1, "rows") if sentence == "premise" else (0, "columns")
        title = f"{sentence.capitalize()} attends\n({lines} sum to 1)"
        totals = np.logaddexp.reduce(explanation.scores, axis, float, keepdims=True)
        panels.append(_Panel(title, np.exp(explanation.scores - totals), weights, "attention"))
    return panels


def _draw_heat_maps(
    figure: Figure, top: float, panels: Sequence[_Panel], explanation: Explanation
) -> float:
    """Draws the panels in a row below the height `top`, and returns the height where they end."""
    rows, columns = (
        [printable(token) for token in side[:MAX_TOKENS]] for side in explanation.tokens
    )
    emphasised = [side[:MAX_TOKENS] for side in _emphasised(explanation)]
    ys, xs = (np.cumsum([0, *np.where(side, 1, _NARROW)]) for side in emphasised)
    strength: Any = np.where(np.outer(*emphasised), 1, _FAINT)
    cell = _CELL if max(len(rows), len(columns)) <= 30 else 0.8 * _CELL
    width, height = max(cell * xs[-1], 1.5), cell * ys[-1]
    left, bottom = 0.0, top - 0.35 - height
    legend = bottom - max(map(text_width, columns)) - _GAP
    for (colours, unit), group in itertools.groupby(panels, lambda p: (p.colours, p.unit)):
        left = start = left + max(map(text_width, rows)) + 0.1
        for panel in group:
            axes = figure.add_axes((left, bottom, width, height))
            values = panel.values[: len(rows), : len(columns)]
            mesh = axes.pcolormesh(xs, ys, values, cmap=colours.cmap, norm=colours.norm)
            mesh.set_alpha(strength)
            axes.invert_yaxis()
            axes.set_title(panel.title, size=10, weight="bold")
            axes.set_xticks((xs[:-1] + xs[1:]) / 2, columns, rotation=90)
            axes.set_yticks((ys[:-1] + ys[1:]) / 2, rows)
            for axis, side in zip((axes.yaxis, axes.xaxis), emphasised, strict=True):
                for tick in itertools.compress(axis.get_major_ticks(), ~side):
                    tick.label1.set(size=7, color=GREY)
            axes.tick_params(length=0, labelleft=left == start)
            left += width + _GAP
        bar = figure.add_axes((start, legend, min(left - start - _GAP, 4), 0.08))
        figure.colorbar(colours, bar, orientation="horizontal").set_label(unit, size=9)
        bar.tick_params(labelsize=8)
    return legend - 0.35
