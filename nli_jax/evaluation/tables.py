"""Formats scores and comparisons as text for a terminal, or as HTML for a notebook."""

import textwrap
from typing import Any

from nli_jax.runtime.document import Block, Table, to_html, to_text


def _table(corner: str, rows: dict[str, dict[str, Any]]) -> Table:
    def text(value: Any) -> str:
        return f"{value:.4f}" if isinstance(value, float) else str(value)

    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    cells = [
        [name, *(text(row.get(column, "")) for column in columns)] for name, row in rows.items()
    ]
    return Table([corner, *columns], cells, numeric=columns)


def _as_text(blocks: list[Block]) -> str:
    return "\n\n".join(to_text(b) if isinstance(b, Table) else str(b) for b in blocks)


def _score_blocks(scores: dict[str, Any]) -> list[Block]:
    (low, high), unit = scores["interval"], scores.get("unit", "pairs")
    titles = {"macro_f1": "macro-F1", "loss": "loss", "calibration_error": "calibration error"}
    others = ", ".join(
        f"{title} {scores[key]:.4f}" for key, title in titles.items() if key in scores
    )
    parts: list[Block] = [
        f"accuracy {scores['accuracy']:.4f} on {scores['count']:,} {unit}, {others}\n"
        f"95% interval {low:.4f} to {high:.4f} ({scores['interval_method']})",
        _table("class", scores["classes"]),
        _table("gold \\ predicted", scores["confusion"]),
    ]
    if "hans" in scores:
        parts += [_table("HANS", scores["hans"]), f"mean {scores['hans_mean']:.4f}"]
    if "hans" in scores and scores.get("by_column") != "subcase":
        parts.append(
            _table("subcase", {n: {"accuracy": a} for n, a in scores["hans_subcases"].items()})
        )
    if "by" in scores:
        parts.append(_table(scores["by_column"], scores["by"]))
    return parts


def difference_cells(scores: dict[str, Any]) -> dict[str, str]:
    """Returns the cells of one table row of a comparison, with accuracies in percent."""
    low, high = scores["interval"]
    return {
        "pairs": f"{scores['count']:,}",
        "baseline": f"{100 * scores['baseline']:.2f}",
        "candidate": f"{100 * scores['candidate']:.2f}",
        "difference": f"{100 * scores['difference']:+z.2f}",
        "95% interval": f"{100 * low:+z.2f} to {100 * high:+z.2f}",
        **{key: f"{scores[key]:,.1f}".removesuffix(".0") for key in ("fixed", "broken")},
    }


def difference_note(scores: dict[str, Any]) -> str:
    """Returns the caption that explains a comparison's table."""
    baseline, candidate = scores["seeds"].values()
    note = "Accuracy in percent. Fixed pairs are right only for the candidate, and broken ones only"
    note += " for the baseline. "
    if max(baseline, candidate) > 1:
        note += f"Figures are means over {baseline} baseline and {candidate} candidate run(s). "
    if min(baseline, candidate) < 2:
        return note + "With one run on a side, the interval leaves out its spread between seeds."
    return note + "The interval covers the spread between seeds too."


def _difference_blocks(scores: dict[str, Any]) -> list[Block]:
    parts: list[Block] = [_table("", {"all": difference_cells(scores)})]
    if "by" in scores:
        lines = {name: difference_cells(part) for name, part in scores["by"].items()}
        parts.append(_table(scores["by_column"], lines))
    return [*parts, textwrap.fill(difference_note(scores), 100)]


class Scores(dict[str, Any]):
    """The dictionary that `evaluate --output` writes. Printed or in a notebook, it is tables."""

    def __str__(self) -> str:
        return _as_text(_score_blocks(self))

    def _repr_html_(self) -> str:
        return to_html(_score_blocks(self))


class Comparison(dict[str, Any]):
    """The dictionary that `compare --output` writes. Printed or in a notebook, it is a table."""

    def __str__(self) -> str:
        return _as_text(_difference_blocks(self))

    def _repr_html_(self) -> str:
        return to_html(_difference_blocks(self))
