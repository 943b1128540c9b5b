"""Lists a report's figures as one long, unrounded table for a spreadsheet or a data frame."""

from collections.abc import Iterator, Sequence
from statistics import fmean, stdev
from typing import Any

from nli_jax.experiments.report.comparisons import compare
from nli_jax.experiments.report.remarks import remarks
from nli_jax.experiments.report.rows import Row, Section, accuracies, format_settings

_COLUMNS = (
    *("data", "config", "settings", "model", "set", "seeds", "accuracy", "deviation", "paper"),
    *("against", "difference", "low", "high", "remarks"),
)


def _accuracy(section: Section, row: Row, name: str) -> dict[str, Any]:
    scores = row.scores(name)
    return {
        "data": section.title,
        "config": row.config,
        "settings": format_settings(row.settings),
        "model": row.label,
        "set": name,
        "seeds": len(scores),
        "accuracy": fmean(scores),
        "deviation": stdev(scores) if len(scores) > 1 else "",
        "paper": row.paper.get(name, ""),
        "remarks": remarks(row),
    }


def _lines(section: Section) -> Iterator[dict[str, Any]]:
    for row in section.rows:
        for name in dict.fromkeys(name for record in row.records for name in accuracies(record)):
            yield _accuracy(section, row, name)
    for row, baseline, name, difference, interval in compare(section):
        ends = dict(zip(("low", "high"), interval or (), strict=False))
        line = _accuracy(section, row, name) | ends
        yield line | {"against": baseline.label, "difference": difference}


def figures(sections: Sequence[Section]) -> Iterator[Sequence[Any]]:
    """Yields the CSV header, then a line for each accuracy and each difference from a baseline."""
    yield _COLUMNS
    for section in sections:
        for line in _lines(section) if section.splits else ():
            yield [line.get(column, "") for column in _COLUMNS]
