"""Rows of CSV and TSV files, with or without a header."""

import collections
import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nli_jax.data.columns import EXPECTED, find_columns
from nli_jax.data.labels import NLI_LABELS, standard_label
from parser_port.errors import InputError

Line = tuple[int, str]
_DELIMITERS = "\t,;|"
_HEADER_LINES = 30  # A title may stand above the header.
_SAMPLE_LINES = 2000  # These decide whether a TSV file uses quoting.
_LINES_IN_A_ROW = 200


class _Layout(NamedTuple):
    delimiter: str
    names: list[str]
    lines_above: int


def read_table(lines: Iterator[Line], path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yields each row's line number and its cells by column name."""
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    layout = _find_layout([line for _, line in sample[:_HEADER_LINES]], path)
    body = sample[layout.lines_above :]
    # In most NLI TSV files a quote is just a character, and one may open and never close.
    quoting = layout.delimiter != "\t" or all(
        well_quoted for _, _, well_quoted in _rows(iter(body), layout, quoting=True)
    )
    columns = find_columns(layout.names)
    needed = 1 + max(layout.names.index(columns[role]) for role in ("premise", "hypothesis"))
    for number, cells, _ in _rows(itertools.chain(body, lines), layout, quoting):
        if not any(cell.strip() for cell in cells) or cells == layout.names:
            continue
        while len(cells) > len(layout.names) and not cells[-1].strip():
            cells.pop()
        # Editors trim a last empty cell, but a row that lacks more than that is broken.
        named = max(i for i, name in enumerate(layout.names, 1) if name.strip())
        if not max(needed, named - 1) <= len(cells) <= len(layout.names):
            raise InputError(
                f"{path}, line {number}: expected {len(layout.names)} columns separated by "
                f"{layout.delimiter!r}, found {len(cells)}."
            )
        yield number, dict(zip(layout.names, cells, strict=False))


def _split_line(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # A cell past the module's size limit.
        return line.rstrip("\n").split(delimiter)


def _find_layout(lines: list[str], path: Path) -> _Layout:
    for (position, line), delimiter in itertools.product(enumerate(lines), _DELIMITERS):
        names = _split_line(line, delimiter)
        columns = find_columns(names)
        if {"premise", "hypothesis"} <= columns.keys():
            if repeated := [name for name in columns.values() if names.count(name) > 1]:
                raise InputError(f"{path} has more than one column named {repeated[0]!r}.")
            return _Layout(delimiter, names, position + 1)
    first = lines[0].rstrip("\n")
    for delimiter in _DELIMITERS:
        cells = first.split("\t") if delimiter == "\t" else _split_line(first, delimiter)
        if _is_bare_pair(cells, delimiter):
            return _Layout(delimiter, ["premise", "hypothesis", "label"], 0)
    raise InputError(
        f"{path} has no header that names the columns {EXPECTED}, and its first line is not "
        f"premise<TAB>hypothesis[<TAB>label]. It starts: {first[:80]!r}"
    )


def _is_bare_pair(cells: list[str], delimiter: str) -> bool:
    """Whether a first line is data in SciTail's order, rather than prose or a strange header."""
    while len(cells) > 3 and not cells[-1].strip():
        cells = cells[:-1]
    if len(cells) == 3 and standard_label(cells[2].strip('"')) in NLI_LABELS:
        return True
    sentences = [" " in cell.strip() for cell in cells]
    return (
        delimiter == "\t" and len(cells) in (2, 3) and any(sentences[:2]) and not any(sentences[2:])
    )


def _rows(
    lines: Iterator[Line], layout: _Layout, quoting: bool
) -> Iterator[tuple[int, list[str], bool]]:
    """Yields line number, cells, and whether the row's quotes, if any, were CSV quoting."""
    ahead: collections.deque[Line] = collections.deque()

    def line_at(offset: int) -> str | None:
        ahead.extend(itertools.islice(lines, max(0, offset + 1 - len(ahead))))
        return ahead[offset][1] if offset < len(ahead) else None

    while (line := line_at(0)) is not None:
        number, used = ahead[0][0], [line]
        cells = None
        if quoting and '"' in line:
            while (state := _unquote("".join(used), layout.delimiter)) == "open":
                if len(used) == _LINES_IN_A_ROW or (more := line_at(len(used))) is None:
                    break
                used.append(more)
            # Two stray quotes must not swallow the whole rows between them.
            whole_rows = len(used) > 1 and all(
                text.count("\t") >= len(layout.names) - 1 for text in (used[0], used[-1])
            )
            if isinstance(state, list) and not (whole_rows and layout.delimiter == "\t"):
                cells = state
        if cells is None:
            used = [line]
        for _ in used:
            ahead.popleft()
        plain = line.rstrip("\n").split(layout.delimiter)
        yield number, cells or plain, cells is not None or '"' not in line


def _unquote(text: str, delimiter: str) -> list[str] | str:
    """The cells of a row in CSV quoting, `open` if it goes on, or `broken`."""
    end = rf"(?={re.escape(delimiter)}|\n?\Z)"
    # A writer that quotes would have quoted a cell with a quote in it; typed CSV may not have.
    bare = r'[^"\t\n]*' if delimiter == "\t" else rf'(?! *")[^{re.escape(delimiter)}\n]*'
    cell = re.compile(rf' *"((?:[^"]|"")*+)" *{end}|({bare}){end}')
    cells, position = [], 0
    while match := cell.match(text, position):
        cells.append(match[2] if match[1] is None else match[1].replace('""', '"'))
        if text[match.end() : match.end() + 1] != delimiter:
            return cells
        position = match.end() + 1
    return "open" if re.fullmatch(r' *"(?:[^"]|"")*+', text[position:]) else "broken"
