"""Builds a report's headings, captions, tables and plots, independent of the output format."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from statistics import fmean, stdev

from nli_jax.experiments.papers import HANS_CELLS
from nli_jax.experiments.report import plots, remarks
from nli_jax.experiments.report.comparisons import Comparison, compare, unequal_conditions
from nli_jax.experiments.report.rows import Row, Section, format_settings
from nli_jax.runtime.document import Block, Heading, Picture, Table

_KEY = (
    "Accuracy in percent, as mean ± standard deviation over seeds. Settings are the changes from "
    "the config. Differences have a 95% paired bootstrap interval over seeds and hypotheses; with "
    "one seed it leaves out the spread between runs, and supports no conclusion."
)
_MADE_FOR_HANS = (
    "The rules that make pairs were written knowing HANS's constructions, so for a model trained "
    "with made pairs, HANS is no test of unseen ones."
)
_SET_TITLES = {"rte5": "RTE-5 test", "rte5:dev": "RTE-5 dev"}


def _spread(scores: Sequence[float]) -> str:
    """Formats scores as mean ± standard deviation, or as the score itself if there is only one."""
    if len(scores) < 2:
        return "".join(f"{score:.1f}" for score in scores)
    return f"{fmean(scores):.1f} ± {stdev(scores):.1f}"


def _signed(points: float) -> str:
    return f"{points:+z.1f}"


def _table(rows: Sequence[dict[str, str]], *text_columns: str) -> Table:
    """Returns a table of these rows, without the columns that are empty in every row."""
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    cells = [[row[column] for column in columns] for row in rows]
    return Table(columns, cells, [column for column in columns if column not in text_columns])


def _beside_paper(row: Row, names: Sequence[str]) -> dict[str, str]:
    """Returns a row's cells for the sets `names`: its seeds, its accuracies and the paper's."""
    counts = sorted({len(row.scores(name)) for name in names} - {0})
    titles = {name: _SET_TITLES.get(name, name) for name in names}
    return {
        "seeds": " or ".join(map(str, counts)),
        **{title: _spread(row.scores(name)) for name, title in titles.items()},
        **{f"paper's {title}": _published(row, name) for name, title in titles.items()},
    }


def _published(row: Row, name: str) -> str:
    return f"{row.paper[name]:.1f}" if name in row.paper else ""


def _difference(comparison: Comparison, *, several_splits: bool) -> dict[str, str]:
    row, baseline, split, difference, interval = comparison
    published = split in row.paper and split in baseline.paper
    return {
        "model": row.label,
        "against": baseline.label,
        "split": split if several_splits else "",
        "difference": _signed(difference),
        "95% interval": " to ".join(map(_signed, interval or ())),
        "paper's": _signed(row.paper[split] - baseline.paper[split]) if published else "",
        "reading": comparison.verdict,
        "settings that also differ": ", ".join(unequal_conditions(row, baseline)),
    }


def _differences(
    section: Section, comparisons: Sequence[Comparison], title: str
) -> Iterator[Block]:
    if not comparisons:
        return
    by_split = {s: list(group) for s, group in itertools.groupby(comparisons, lambda c: c.split)}
    yield Heading(3, title.format(sets=" and ".join(by_split), data=section.title))
    rows = [_difference(each, several_splits=len(by_split) > 1) for each in comparisons]
    yield _table(rows, "model", "against", "split", "reading", "settings that also differ")
    for split, group in by_split.items():
        yield Picture(f"The differences on {split}", functools.partial(plots.differences, group))


def _brief_differences(section: Section) -> Iterator[Block]:
    """Yields one table of the differences that have several seeds, with a column for each set."""
    comparisons = [each for each in compare(section) if each.interval and not each.one_seed]
    sets = dict.fromkeys((each.split for each in comparisons), "")
    lines: dict[tuple[Row, Row], dict[str, str]] = {}
    for row, baseline, split, difference, interval in comparisons:
        empty = {"model": row.label, "against": baseline.label, **sets}
        cell = f"{_signed(difference)} ({' to '.join(map(_signed, interval or ()))})"
        lines.setdefault((row, baseline), empty)[split] = cell
    if lines:
        yield Heading(3, f"Differences, after training on {section.title}")
        yield _table(list(lines.values()), "model", "against")


def _hans(section: Section, *, brief: bool) -> Iterator[Block]:
    cases = itertools.product("EN", ("overlap", "subsequence", "constituent"))
    titles = dict(zip(HANS_CELLS, [*map(" ".join, cases), "all"], strict=True))
    lines = []
    for row in section.rows:
        if scores := row.scores("hans"):
            measured = {title: _spread(row.scores(cell)) for cell, title in titles.items()}
            if brief:  # Only the total keeps its standard deviation.
                measured = {
                    t: m if t == "all" else m.partition(" ")[0] for t, m in measured.items()
                }
            lines.append({"model": row.label, "seeds": str(len(scores)), **measured})
            if "hans" in row.paper:
                published = {title: _published(row, cell) for cell, title in titles.items()}
                lines.append({"model": f"{row.config}, in the paper", "seeds": "", **published})
    if lines:
        yield Heading(3, f"HANS, after training on {section.title}")
        yield "By heuristic and gold label: entailment (E) or non-entailment (N). Chance is 50."
        if any(row.has_made_pairs and row.scores("hans") for row in section.rows):
            yield _MADE_FOR_HANS
        yield _table(lines, "model")


def _other_sets(section: Section) -> Iterator[Block]:
    names = [name for name in section.evaluation_sets if name != "hans"]
    if rows := [row for row in section.rows if any(map(row.scores, names))]:
        yield Heading(3, f"Other sets, after training on {section.title}")
        yield _table([{"model": row.label, **_beside_paper(row, names)} for row in rows], "model")


def _curves(section: Section) -> Iterator[Block]:
    yield Heading(3, f"Learning curves on {section.title}")
    # A run of one step, such as the majority class's, has no curve.
    trained = [row for row in section.rows if any(r.get("steps") != 1 for r in row.records)]
    for (family, _), rows in itertools.groupby(trained, lambda r: (r.family, r.encoder)):
        draw = functools.partial(plots.learning_curves, list(rows))
        yield Picture(f"Training loss and dev accuracy by step: {family}", draw)


def _section(section: Section, *, curves: bool, brief: bool) -> Iterator[Block]:
    yield Heading(2, section.title)
    if section.is_subset:
        yield (
            f"Trained on only {section.train_count:,} of the {section.official_count:,} pairs, so "
            "these figures are not comparable with published ones."
        )
    elif section.train_count:
        yield f"Trained on {section.train_count:,} pairs."
    lines = [
        {"config": row.config, "settings": format_settings(row.settings)}
        | _beside_paper(row, section.splits)
        | {"remarks": remarks.remarks(row)}
        for row in section.rows
    ]
    yield _table(lines, "config", "settings", "remarks")
    comparisons = [] if brief else compare(section)
    on_splits = [each for each in comparisons if each.split in section.splits]
    yield from _differences(section, on_splits, "Differences on {data} {sets}")
    yield from itertools.chain(_hans(section, brief=brief), _other_sets(section))
    # Without an interval, a difference adds nothing to the tables above.
    on_others = [c for c in comparisons if c.split not in section.splits and c.interval]
    yield from _differences(section, on_others, "Differences on {sets}, after training on {data}")
    if brief:
        yield from _brief_differences(section)
    if curves:
        yield from _curves(section)


def _footnotes(texts: Sequence[str], known: dict[str, int]) -> str:
    """Returns the footnote numbers of `texts`, and adds new texts to the numbering in `known`."""
    return ", ".join(map(str, sorted({known.setdefault(text, len(known) + 1) for text in texts})))


def _conditions(sections: Sequence[Section]) -> Iterator[Block]:
    """Yields the table of each row's machine, commit, time and memory, with its footnotes."""
    machines: dict[str, int] = {}
    notes: dict[str, int] = {}
    lines = []
    for section, row in ((each, row) for each in sections for row in each.rows):
        found = {
            key: [record[key] for record in row.records if record.get(key)]
            for key in ("hardware", "dtype", "commit", "jobs", "seconds", "peak_memory_gb", "note")
        }
        texts = {key: "; ".join(dict.fromkeys(map(str, values))) for key, values in found.items()}
        seconds, memory = found["seconds"], found["peak_memory_gb"]
        lines.append(
            {
                "data": section.title,
                "model": row.label,
                "machine": _footnotes(found["hardware"], machines),
                "dtype": texts["dtype"],
                "commit": re.sub(r"\b([0-9a-f]{7})[0-9a-f]{33}\b", r"\1", texts["commit"]),
                "runs at once": texts["jobs"],
                "minutes a run": f"{fmean(seconds) / 60:.1f}" if seconds else "",
                "peak host GB": f"{max(memory):.1f}" if memory else "",
                "notes": _footnotes(found["note"], notes),
            }
        )
    if machines or notes:
        yield Heading(2, "Conditions")
        yield _table(lines, "data", "model", "dtype", "commit")
        yield from (f"Machine {number}: {machine}." for machine, number in machines.items())
        yield from (f"Note {number}: {note}" for note, number in notes.items())


def blocks(sections: Sequence[Section], *, curves: bool, brief: bool) -> Iterator[Block]:
    """Yields the whole report. `brief` omits the conditions and the one-seed differences."""
    yield _KEY
    if any(remarks.remarks(row) for section in sections for row in section.rows):
        yield remarks.KEY
    for section in sections:
        if section.splits:
            yield from _section(section, curves=curves, brief=brief)
    if not brief:
        yield from _conditions(sections)
