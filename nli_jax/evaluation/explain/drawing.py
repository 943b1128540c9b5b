"""Draws dependency trees on a figure that is measured in inches, and saves such figures."""

import io
import logging
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path as Outline
from matplotlib.textpath import text_to_path

from nli_jax.runtime.outputs import binary_output, output_format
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
GREY, _BLUE = "#555555", "#1f5f99"
_PLAIN_ARC = {"color": _BLUE, "lw": 0.7}
# Width and dashes tell the arcs apart too, for those who do not see the colours.
ARC_STYLES: dict[str, dict[str, Any]] = {
    "agrees": {"color": _BLUE, "lw": 1.0},
    "clashes": {"color": "#d1421b", "lw": 2.0},
    "unmatched": {"color": "#999999", "lw": 0.7, "linestyle": "dashed"},
}
_ARC_STEP = 0.24  # In inches, as is the next.
_TALLEST_ARC = 4.0


class Drawing:
    """A picture that a notebook shows, and that `save` writes to a file."""

    def __init__(self, draw: Callable[[], Figure]):
        self._draw = draw

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the picture as PNG, SVG or PDF, by the suffix of `path`."""
        form = output_format(path := Path(path).expanduser(), ("png", "svg", "pdf"))
        content = self._rendered(form)
        with binary_output(path) as file:
            file.write(content)

    def _repr_png_(self) -> bytes:
        return self._rendered("png")

    def _rendered(self, form: str) -> bytes:
        with (
            matplotlib.style.context(["default", _STYLE]),
            warnings.catch_warnings(record=True) as caught,
        ):
            warnings.simplefilter("always")
            figure, file = self._draw(), io.BytesIO()
            width = max((axes.get_position().x1 for axes in figure.axes), default=1)
            dpi = min(_DOTS_PER_INCH, _MAX_DOTS_ACROSS / width)
            figure.savefig(file, format=form, dpi=dpi, bbox_inches="tight", pad_inches=0.25)
        if form != "svg" and any("missing from font" in str(each.message) for each in caught):
            logger.warning("The font lacks some characters, so they are boxes. SVG keeps them.")
        return file.getvalue()


def draw_tree(figure: Figure, top: float, tree: Parse, statuses: Sequence[str]) -> float:
    """Draws a dependency tree below the height `top`, and returns the height where it ends.

    Arrows go from head to dependent. One ellipsis stands for all tokens past `MAX_TOKENS`.
    """
    words = [
        (printable(token), printable(tag), printable(label))
        for token, tag, label in zip(tree.tokens[:MAX_TOKENS], tree.tags, tree.labels, strict=False)
    ]
    heads = [min(head - 1, MAX_TOKENS) for head in tree.heads[:MAX_TOKENS]]
    if len(tree.tokens) > MAX_TOKENS:
        words.append(("…", "", ""))
    widths = np.array(
        [max(text_width(w), *(text_width(x) * 0.8 for x in rest)) for w, *rest in words]
    )
    centres = np.cumsum(widths + 0.22) - widths / 2 - 0.22
    levels = _arc_levels(heads)
    step = min(_ARC_STEP, _TALLEST_ARC / max(levels))
    width, height, below = centres[-1] + widths[-1] / 2, step * max(levels) + 0.1, 0.4
    axes = figure.add_axes((0, top - height - below, width, height + below))
    axes.set(xlim=(0, width), ylim=(-below, height))
    axes.set_axis_off()
    for centre, (token, tag, _) in zip(centres, words, strict=True):
        axes.text(centre, -0.16, token, ha="center")
        axes.text(centre, -0.33, tag, ha="center", size=8, color=GREY)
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


def printable(text: str) -> str:
    """Truncates a token, and replaces the control characters that SVG forbids."""
    text = "".join(character if character.isprintable() else "\ufffd" for character in text)
    return text if len(text) <= _MAX_CHARACTERS else text[: _MAX_CHARACTERS - 1] + "…"


def text_width(text: str) -> float:
    points, _, _ = text_to_path.get_text_width_height_descent(text, FontProperties(), ismath=False)
    return points / 72
