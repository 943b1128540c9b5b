"""Rows of CSV and TSV files, with or without a header."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nli_jax.data.columns import EXPECTED, HINT, SENTENCES, Chosen, find_columns
from nli_jax.data.delimited import Line, split_leniently, split_rows
from nli_jax.data.labels import NLI_LABELS, standard_label
from parser_port.errors import InputError

_DELIMITERS = "\t,;|"
_HEADER_LINES = 30  # A title may stand above the header.
_SAMPLE_LINES = 2000  # These decide whether a TSV file uses quoting.


class _Layout(NamedTuple):
    delimiter: str
    names: tuple[str, ...]
    lines_above: int


def read_table(
    lines: Iterator[Line], path: Path, chosen: Chosen = (), required: tuple[str, ...] = SENTENCES
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yields each row's line number and its cells by name. The header has the `required` roles."""
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    top = [line for _, line in sample[:_HEADER_LINES]]
    layout = _find_header(top, path, chosen, required) or _without_header(
        top, path, chosen, required
    )
    delimiter, names, body = layout.delimiter, layout.names, sample[layout.lines_above :]
    rows = list(split_rows(iter(body), delimiter, len(names), quoting=True))
    if len(sample) == _SAMPLE_LINES:  # The sample may end inside a row.
        rows = rows[: -_SAMPLE_LINES // 20]
    # In most NLI TSV files a quote is just a character, and one may open and never close.
    quoting = delimiter != "\t" or not any(row.stray_quotes for row in rows)
    filled = [row.cells for row in rows if _trimmed(row.cells)]
    if filled and all(len(_trimmed(c)) == len(names) + 1 and c[0].isdigit() for c in filled):
        names = ("", *names)  # R gives its row numbers no heading.
    columns = find_columns(names, chosen)
    ends = {role: names.index(name) + 1 for role, name in columns.items()}
    # Trailing cells may be absent if we do not read them, or if no row has them.
    longest = max(map(len, filled), default=0)
    needed = max(end for role, end in ends.items() if role in required or end <= longest)
    # GLUE's SNLI and MNLI rows have one or five annotators' labels before the gold one.
    gold_last = names[-1] == "gold_label" and "label1" in names

    for number, cells, _ in split_rows(
        itertools.chain(body, lines), delimiter, len(names), quoting
    ):
        kept = _trimmed(cells)
        if not kept or kept == _trimmed(list(layout.names)):
            continue
        if gold_last and len(kept) > (start := names.index("label1")):
            cells = kept = [*kept[:start], *[""] * (len(names) - start - 1), kept[-1]]
        if len(cells) < needed or len(kept) > len(names):
            raise InputError(
                f"{path}, line {number}: expected {len(names)} columns separated by "
                f"{delimiter!r}, found {len(cells)}."
            )
        yield number, dict(itertools.zip_longest(names, cells[: len(names)], fillvalue=""))


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((i for i, cell in enumerate(cells, 1) if cell.strip()), default=0)]


def _find_header(
    lines: list[str], path: Path, chosen: Chosen, required: tuple[str, ...]
) -> _Layout | None:
    for (position, line), delimiter in itertools.product(enumerate(lines), _DELIMITERS):
        names = tuple(name.strip() for name in split_leniently(line, delimiter))
        columns = find_columns(names, chosen)
        if columns.keys() >= set(required):
            if repeated := [name for name in columns.values() if names.count(name) > 1]:
                raise InputError(f"{path} has more than one column named {repeated[0]!r}.")
            if absent := [name for role, name in chosen if role not in columns]:
                raise InputError(f"{path} has no column {absent[0]!r}; it has: {', '.join(names)}.")
            return _Layout(delimiter, names, position + 1)
    return None


def _without_header(
    lines: list[str], path: Path, chosen: Chosen, required: tuple[str, ...]
) -> _Layout:
    """SciTail's order: premise, hypothesis and perhaps a label."""
    for delimiter in _DELIMITERS if required == SENTENCES and not chosen else "":
        rows = [
            line.split("\t") if delimiter == "\t" else split_leniently(line, delimiter)
            for line in lines
        ]
        above = sum(1 for _ in itertools.takewhile(lambda cells: len(_trimmed(cells)) < 2, rows))
        if above == len(rows):
            continue
        first, width = _trimmed(rows[above]), max(len(_trimmed(cells)) for cells in rows)
        labelled = len(first) > 2 and standard_label(first[2].strip(' "\n')) in NLI_LABELS
        spaced = [" " in cell.strip() for cell in first]
        # Without a known label, only tabs and sentences tell data from a strange header.
        bare = delimiter == "\t" and width < 4 and not above and not any(spaced[2:])
        bare = bare and standard_label(first[1]) not in NLI_LABELS
        if labelled or (bare and any(spaced[:2]) and not first[0].isdigit()):
            width = len(first) if labelled else width
            return _Layout(delimiter, (*SENTENCES, "label", *[""] * width)[:width], above)
    wanted = " and ".join(name for _, name in chosen) or EXPECTED
    raise InputError(
        f"{path} has no header that names the columns "
        + (f"{wanted}. {HINT}" if required == SENTENCES else f"{' and '.join(required)}.")
        + f" It starts: {lines[0].strip()[:80]!r}"
    )
