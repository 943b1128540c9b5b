"""Draws a report's plots as SVG."""

import io
import itertools
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

from nli_jax.experiments.report.comparisons import Comparison
from nli_jax.experiments.report.rows import Row

_WIDTH = 10
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#000000", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_CURVES = (("train_loss", "training loss", 1), ("dev_accuracy", "dev accuracy (%)", 100))
_VERDICT_COLOURS = {"better": "#0072b2", "worse": "#d55e00"}


def _figure(height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure((_WIDTH, height), layout="constrained")


def _plain(text: str, width: int) -> str:
    """Wraps text to two lines at most, escaping Matplotlib's `$` and XML's control characters."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return textwrap.fill(printable, width, max_lines=2).replace("$", r"\$")


def _svg(figure: Any) -> str:
    import matplotlib

    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    text = io.StringIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "nli-jax"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, in its own fonts.
        figure.savefig(text, format="svg", metadata={"Date": None})
    return text.getvalue()


def learning_curves(rows: Sequence[Row]) -> str:
    """Returns an SVG of loss and dev accuracy by step, with a colour a row and a line a seed."""
    from matplotlib.lines import Line2D

    figure = _figure(2.9 + 0.15 * len(rows))
    looks = itertools.cycle(itertools.product(("-", "--", ":"), _COLOURS))
    styles: list[dict] = [{"ls": s, "color": c} for s, c in itertools.islice(looks, len(rows))]
    for axes, (curve, title, scale) in zip(figure.subplots(1, 2), _CURVES, strict=True):
        axes.set(xlabel="step", ylabel=title)
        axes.grid(color="#e8e8e8")
        for row, style in zip(rows, styles, strict=True):
            for record in row.records:
                points = [p.split(":") for p in record.get(f"{curve}_by_step", "").split()]
                steps, values = [int(s) for s, _ in points], [scale * float(v) for _, v in points]
                marker = "." if len(points) < 10 else ""
                axes.plot(steps, values, linewidth=1, alpha=0.85, marker=marker, **style)
    handles = [Line2D([], [], **style) for style in styles]
    labels = [_plain(row.label, 60) for row in rows]
    columns = 2 if max(map(len, labels)) > 24 else 4
    figure.legend(handles, labels, loc="outside upper center", ncols=columns, frameon=False)
    return _svg(figure)


def differences(comparisons: Sequence[Comparison]) -> str:
    """Returns an SVG that shows each comparison's difference as a point with its interval."""
    labels = [_plain(f"{c.row.label} vs {c.baseline.label}", 62) for c in comparisons]
    figure = _figure(0.9 + len(labels) * (0.34 if any("\n" in text for text in labels) else 0.24))
    axes = figure.subplots()
    axes.axvline(0, color="#999999", linewidth=1)
    for height, comparison in enumerate(comparisons):
        colour = _VERDICT_COLOURS.get(comparison.verdict, "#666666")
        if comparison.interval:
            axes.plot(comparison.interval, [height, height], color=colour)
        face = "white" if comparison.one_seed else colour
        axes.plot(comparison.difference, height, "o", color=colour, markerfacecolor=face)
    axes.set_yticks(range(len(labels)), labels, fontsize=9)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.grid(color="#eeeeee")
    axes.set_xlabel(f"points on {comparisons[0].split}, with 95% interval; hollow: one seed")
    return _svg(figure)
