"""Lines to cells, where a quote may be CSV quoting or just a character of the sentence."""

import collections
import csv
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from parser_port.io.text_files import MAX_LINE

Line = tuple[int, str]
_LINES_IN_A_ROW = 200
csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE))


class Row(NamedTuple):
    """A row's line number and cells, of which a blank line has none.

    `stray_quotes` marks a row that no CSV writer would have produced.
    """

    number: int
    cells: list[str]
    stray_quotes: bool = False


def split_leniently(line: str, delimiter: str) -> list[str]:
    """A typed line's cells. `csv` would drop a stray quote, or read on to the next one."""
    end = re.escape(delimiter)
    cells = re.findall(
        rf'(?: *"((?:[^"]++|"")*+)" *|([^{end}]*+)){end}', line.rstrip("\n") + delimiter
    )
    return [bare or quoted.replace('""', '"') for quoted, bare in cells]


def _no_writer_would(cells: list[str], lines: list[str], width: int) -> bool:
    """Whether TSV that parses as quoted is more likely plain, with quotes in its sentences."""
    whole_rows = all(line.count("\t") + 1 >= width for line in (lines[0], lines[-1]))
    if whole_rows and (len(lines) > 1 or len(cells) < width):
        return True  # The quotes would swallow a cell's or a row's end.
    text = "".join(lines)
    quoted = {cell for cell in cells if '"' + cell.replace('"', '""') + '"' in text}
    bare = "".join(cell for cell in cells if cell not in quoted)
    needless = any(c and not re.search('[",;\t\n]', c) and c == c.strip() for c in quoted)
    return '"' in bare or (needless and " " in bare)


def split_rows(lines: Iterator[Line], delimiter: str, width: int, quoting: bool) -> Iterator[Row]:
    """Splits lines into rows, of which a quoted one may span several lines.

    `width` is the expected number of cells. Without `quoting`, a quote is always a character.
    """
    ahead: collections.deque[Line] = collections.deque()

    def from_here() -> Iterator[str]:
        for offset in range(_LINES_IN_A_ROW):
            ahead.extend(itertools.islice(lines, offset == len(ahead)))
            if offset < len(ahead):
                yield ahead[offset][1]

    while (line := next(from_here(), None)) is not None:
        used, row = 1, Row(ahead[0][0], line.rstrip("\n").split(delimiter) * bool(line.strip()))
        if quoting and '"' in line:
            reader = csv.reader(
                from_here(), delimiter=delimiter, skipinitialspace=True, strict=True
            )
            try:
                cells = next(reader)
            except csv.Error:
                cells = []
            own = [text for _, text in itertools.islice(ahead, reader.line_num)]
            if cells and not (delimiter == "\t" and _no_writer_would(cells, own, width)):
                used, row = reader.line_num, Row(row.number, cells)
            else:
                cells = row.cells if delimiter == "\t" else split_leniently(line, delimiter)
                row = Row(row.number, cells, stray_quotes=True)
        for _ in range(used):
            ahead.popleft()
        yield row
