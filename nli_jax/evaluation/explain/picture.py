"""Draws an explanation as attention heat maps side by side, above both dependency trees."""

import itertools
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path as Outline
from matplotlib.textpath import text_to_path

from nli_jax.evaluation.explain.explanation import Explanation, Matrix
from nli_jax.runtime.outputs import binary_output
from parser_port.parser import Parse

logger = logging.getLogger(__name__)

MAX_TOKENS = 80  # Of a sentence; more would be too small to read.
_MAX_CHARACTERS = 24
_DOTS_PER_INCH, _MAX_DOTS_ACROSS = 150, 10_000
_STYLE = {
    "text.parse_math": False,  # "$5 or $6" is the user's text, not a formula.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "font.size": 10,
    "axes.linewidth": 0.5,
}
_GREY, _BLUE = "#555555", "#1f5f99"
_PLAIN_ARC = {"color": _BLUE, "lw": 0.7}
# Width and dashes tell the arcs apart too, for those who do not see the colours.
ARC_STYLES: dict[str, dict[str, Any]] = {
    "agrees": {"color": _BLUE, "lw": 1.0},
    "clashes": {"color": "#d1421b", "lw": 2.0},
    "unmatched": {"color": "#999999", "lw": 0.7, "linestyle": "dashed"},
}
_NARROW, _FAINT = 0.45, 0.25  # The width and the opacity of a function word's cells.
# Lengths are in inches.
_CELL = 0.34
_GAP = 0.3
_ARC_STEP = 0.24
_TALLEST_ARC = 4.0


class _Panel(NamedTuple):
    """Holds one heat map's title, values, colour scale and colour bar label."""

    title: str
    values: Matrix
    colours: ScalarMappable
    unit: str


def save_picture(explanation: Explanation, path: Path) -> None:
    """Draws an explanation and saves it in the format that the suffix of `path` names."""
    form = path.suffix[1:].lower()
    with (
        matplotlib.style.context(["default", _STYLE]),
        warnings.catch_warnings(record=True) as caught,
        binary_output(path) as file,
    ):
        warnings.simplefilter("always")
        figure = draw(explanation)
        width = max((axes.get_position().x1 for axes in figure.axes), default=1)
        dpi = min(_DOTS_PER_INCH, _MAX_DOTS_ACROSS / width)
        figure.savefig(file, format=form, dpi=dpi, bbox_inches="tight", pad_inches=0.25)
    if form != "svg" and any("missing from font" in str(warning.message) for warning in caught):
        logger.warning("The font lacks some characters, so %s has boxes. SVG keeps them.", path)


def draw(explanation: Explanation) -> Figure:
    """Returns a figure with the prediction, the attention heat maps and both trees."""
    # The figure is an inch square, so its coordinates are inches; saving grows it to fit.
    figure = Figure(figsize=(1, 1))
    spec, prediction = explanation.spec, explanation.prediction
    name = f"{spec.name}+{spec.fusion.kind}".removesuffix("+none").upper()
    label, probability = _printable(prediction.label), prediction.probabilities[prediction.label]
    figure.text(0, 0, f"{name} predicts {label} ({probability:.1%})", size=14, weight="bold")
    top = -0.1
    for note in _notes(explanation):
        top -= 0.19
        figure.text(0, top, note, size=9, color=_GREY)
    if explanation.scores.size:
        top = _draw_heat_maps(figure, top - _GAP, _panels(explanation), explanation)
    both_statuses = explanation.statuses or [[], []]
    titles = ("Premise", "Hypothesis")
    for title, tree, statuses in zip(titles, explanation.trees, both_statuses, strict=True):
        figure.text(0, top - 0.4, title if tree.tokens else f"{title}: empty", weight="bold")
        top = _draw_tree(figure, top - 0.5, tree, statuses) if tree.tokens else top - 0.5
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
        [_printable(token) for token in side[:MAX_TOKENS]] for side in explanation.tokens
    )
    emphasised = [side[:MAX_TOKENS] for side in _emphasised(explanation)]
    ys, xs = (np.cumsum([0, *np.where(side, 1, _NARROW)]) for side in emphasised)
    strength: Any = np.where(np.outer(*emphasised), 1, _FAINT)
    cell = _CELL if max(len(rows), len(columns)) <= 30 else 0.8 * _CELL
    width, height = max(cell * xs[-1], 1.5), cell * ys[-1]
    left, bottom = 0.0, top - 0.35 - height
    legend = bottom - max(map(_width, columns)) - _GAP
    for (colours, unit), group in itertools.groupby(panels, lambda p: (p.colours, p.unit)):
        left = start = left + max(map(_width, rows)) + 0.1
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
                    tick.label1.set(size=7, color=_GREY)
            axes.tick_params(length=0, labelleft=left == start)
            left += width + _GAP
        bar = figure.add_axes((start, legend, min(left - start - _GAP, 4), 0.08))
        figure.colorbar(colours, bar, orientation="horizontal").set_label(unit, size=9)
        bar.tick_params(labelsize=8)
    return legend - 0.35


def _draw_tree(figure: Figure, top: float, tree: Parse, statuses: Sequence[str]) -> float:
    """Draws a dependency tree below the height `top`, and returns the height where it ends.

    Arrows go from head to dependent. One ellipsis stands for all tokens past `MAX_TOKENS`.
    """
    words = [
        (_printable(token), _printable(tag), _printable(label))
        for token, tag, label in zip(tree.tokens[:MAX_TOKENS], tree.tags, tree.labels, strict=False)
    ]
    heads = [min(head - 1, MAX_TOKENS) for head in tree.heads[:MAX_TOKENS]]
    if len(tree.tokens) > MAX_TOKENS:
        words.append(("…", "", ""))
    widths = np.array([max(_width(w), *(_width(x) * 0.8 for x in rest)) for w, *rest in words])
    centres = np.cumsum(widths + 0.22) - widths / 2 - 0.22
    levels = _arc_levels(heads)
    step = min(_ARC_STEP, _TALLEST_ARC / max(levels))
    width, height, below = centres[-1] + widths[-1] / 2, step * max(levels) + 0.1, 0.4
    axes = figure.add_axes((0, top - height - below, width, height + below))
    axes.set(xlim=(0, width), ylim=(-below, height))
    axes.set_axis_off()
    for centre, (token, tag, _) in zip(centres, words, strict=True):
        axes.text(centre, -0.16, token, ha="center")
        axes.text(centre, -0.33, tag, ha="center", size=8, color=_GREY)
    for word, (head, level) in enumerate(zip(heads, levels, strict=True)):
        start = None if head < 0 else centres[head] + 0.07 * np.sign(word - head)
        style = ARC_STYLES[statuses[word]] if statuses else _PLAIN_ARC
        _draw_arc(axes, start, centres[word], step * level, words[word][2], style)
    return top - height - below


def _arc_levels(heads: Sequence[int]) -> list[int]:
    """Returns a level for each word's arc, above the shorter arcs that it overlaps."""
    spans = {word: sorted((word, head)) for word, head in enumerate(heads) if head >= 0}
    over_gap = np.zeros(len(heads) + 1, int)
    levels = {}
    for word, (left, right) in sorted(spans.items(), key=lambda item: item[1][1] - item[1][0]):
        levels[word] = over_gap[left:right] = over_gap[left:right].max() + 1
    return [levels.get(word, over_gap.max() + 1) for word in range(len(heads))]


def _draw_arc(
    axes: Axes, start: float | None, end: float, height: float, label: str, style: dict[str, Any]
) -> None:
    """Draws a labelled arrow from `start` to `end`, or straight down if `start` is None."""
    if start is None:
        start, outline = end, Outline([(end, height), (end, 0)])
    else:
        bend = np.sign(end - start) * min(0.15, abs(end - start) / 2)
        rise = [(start, 0), (start, height), (start + bend, height)]
        fall = [(end - bend, height), (end, height), (end, max(height - 0.15, 0.01)), (end, 0)]
        curve = [Outline.CURVE3] * 2
        codes = [Outline.MOVETO, *curve, Outline.LINETO, *curve, Outline.LINETO]
        outline = Outline([*rise, *fall], codes)
    arrow = FancyArrowPatch(path=outline, arrowstyle="-|>", mutation_scale=7, **style)
    axes.add_patch(arrow)
    backing = {"facecolor": "white", "linewidth": 0, "pad": 0.6}
    axes.text((start + end) / 2, height, label, ha="center", va="center", size=7, bbox=backing)


def _printable(text: str) -> str:
    """Truncates a token, and replaces the control characters that SVG forbids."""
    text = "".join(character if character.isprintable() else "\ufffd" for character in text)
    return text if len(text) <= _MAX_CHARACTERS else text[: _MAX_CHARACTERS - 1] + "…"


def _width(text: str) -> float:
    points, _, _ = text_to_path.get_text_width_height_descent(text, FontProperties(), ismath=False)
    return points / 72
