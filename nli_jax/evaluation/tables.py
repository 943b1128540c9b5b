"""Formats scores and comparisons as text for a terminal."""

import textwrap
from typing import Any

from nli_jax.runtime.document import Table, to_text


def _table(corner: str, rows: dict[str, dict[str, Any]]) -> str:
    def text(value: Any) -> str:
        return f"{value:.4f}" if isinstance(value, float) else str(value)

    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    cells = [
        [name, *(text(row.get(column, "")) for column in columns)] for name, row in rows.items()
    ]
    return to_text(Table([corner, *columns], cells, numeric=columns))


def format_scores(scores: dict[str, Any]) -> str:
    """Returns the text that `evaluate` prints for the result of `EvaluationSet.scores`."""
    low, high = scores["interval"]
    titles = {"macro_f1": "macro-F1", "loss": "loss", "calibration_error": "calibration error"}
    others = ", ".join(
        f"{title} {scores[key]:.4f}" for key, title in titles.items() if key in scores
    )
    parts = [
        f"accuracy {scores['accuracy']:.4f} on {scores['count']:,} pairs, {others}\n"
        f"95% interval {low:.4f} to {high:.4f} ({scores['interval_method']})",
        _table("class", scores["classes"]),
        _table("gold \\ predicted", scores["confusion"]),
    ]
    if "hans" in scores:
        parts.append(f"{_table('HANS', scores['hans'])}\nmean {scores['hans_mean']:.4f}")
    if "hans" in scores and scores.get("by_column") != "subcase":
        parts.append(
            _table("subcase", {n: {"accuracy": a} for n, a in scores["hans_subcases"].items()})
        )
    if "by" in scores:
        parts.append(_table(scores["by_column"], scores["by"]))
    return "\n\n".join(parts)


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


def format_difference(scores: dict[str, Any]) -> str:
    """Returns the text that `compare` prints for the result of `Paired.scores`."""
    parts = [_table("", {"all": difference_cells(scores)})]
    if "by" in scores:
        lines = {name: difference_cells(part) for name, part in scores["by"].items()}
        parts.append(_table(scores["by_column"], lines))
    return "\n\n".join([*parts, textwrap.fill(difference_note(scores), 100)])
