"""Splits CSV and TSV lines into cells, telling CSV quoting from quotes within a sentence."""

import collections
import csv
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from parser_port.io.text_files import MAX_LINE

Line = tuple[int, str]
_MAX_LINES_PER_ROW = 200
MAX_LONG_ROW = 64 * MAX_LINE  # In characters, for a row that holds whole documents or a table.
csv.field_size_limit(max(csv.field_size_limit(), MAX_LONG_ROW))


class Row(NamedTuple):
    """A table row: its line number and its cells. A blank line has no cells."""

    number: int
    cells: list[str]
    stray_quotes: bool = False  # The row has quotes that no CSV writer would have produced.


def split_leniently(line: str, delimiter: str) -> list[str]:
    """Splits one line into cells, keeping stray quotes, which `csv` would drop or read past."""
    end = re.escape(delimiter)
    cells = re.findall(
        rf'(?: *"((?:[^"]++|"")*+)" *|([^{end}]*+)){end}', line.rstrip("\n") + delimiter
    )
    return [bare or quoted.replace('""', '"') for quoted, bare in cells]


def _quotes_are_literal(cells: list[str], lines: list[str], width: int) -> bool:
    """Returns whether a TSV row's quotes more likely belong to its text than to CSV quoting."""
    whole_rows = all(line.count("\t") + 1 >= width for line in (lines[0], lines[-1]))
    if whole_rows and (len(lines) > 1 or len(cells) < width):
        return True  # The quotes would swallow a cell's or a row's end.
    text = "".join(lines)
    quoted = {cell for cell in cells if '"' + cell.replace('"', '""') + '"' in text}
    bare = "".join(cell for cell in cells if cell not in quoted)
    needless = any(c and not re.search('[",;\t\n]', c) and c == c.strip() for c in quoted)
    return '"' in bare or (needless and " " in bare)


def split_rows(
    lines: Iterator[Line], delimiter: str, width: int, quoting: bool, long_rows: bool = False
) -> Iterator[Row]:
    """Yields the rows of numbered lines. A quoted cell may span several lines.

    `width` is the expected number of cells. Without `quoting`, a quote is an ordinary character.
    With `long_rows`, a cell may have any number of lines.
    """
    buffered: collections.deque[Line] = collections.deque()

    def peek_lines() -> Iterator[str]:
        for offset in itertools.count() if long_rows else range(_MAX_LINES_PER_ROW):
            if offset == len(buffered):
                buffered.extend(itertools.islice(lines, 1))
            if offset == len(buffered):
                return
            yield buffered[offset][1]

    while (line := next(peek_lines(), None)) is not None:
        cells = line.rstrip("\n").split(delimiter) if line.strip() else []
        used, row = 1, Row(buffered[0][0], cells)
        if quoting and '"' in line:
            reader = csv.reader(
                peek_lines(), delimiter=delimiter, skipinitialspace=True, strict=True
            )
            try:
                cells = next(reader)
            except csv.Error:
                cells = []
            row_lines = [text for _, text in itertools.islice(buffered, reader.line_num)]
            if cells and not (delimiter == "\t" and _quotes_are_literal(cells, row_lines, width)):
                used, row = reader.line_num, Row(row.number, cells)
            else:
                cells = row.cells if delimiter == "\t" else split_leniently(line, delimiter)
                row = Row(row.number, cells, stray_quotes=True)
        for _ in range(used):
            buffered.popleft()
        yield row
