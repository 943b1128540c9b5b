"""Lines to cells, where a quote may be CSV quoting or just a character of the sentence."""

import collections
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

Line = tuple[int, str]
_LINES_IN_A_ROW = 200
_QUOTED = r' *"((?:[^"]++|"")*+)" *'
_STILL_OPEN = re.compile(r' *"(?:[^"]++|"")*+')


class Row(NamedTuple):
    """`stray_quotes` marks a row that no CSV writer would have produced."""

    number: int
    cells: list[str]
    stray_quotes: bool = False


def _cells(text: str, delimiter: str, bare: str) -> tuple[list[re.Match], str]:
    """The cells that match from the start of `text`, and the rest, which is empty if all do."""
    end = rf"(?={re.escape(delimiter)}|\n?\Z)"
    pattern = re.compile(rf"{_QUOTED}{end}|({bare}){end}")
    matches, position = [], 0
    while match := pattern.match(text, position):
        matches.append(match)
        if not text.startswith(delimiter, match.end()):
            return matches, ""
        position = match.end() + 1
    return matches, text[position:]


def _texts(matches: list[re.Match]) -> list[str]:
    return [match[2] if match[1] is None else match[1].replace('""', '"') for match in matches]


def split_leniently(line: str, delimiter: str) -> list[str]:
    """One line's cells: unquoted where their quoting is right, else as they stand."""
    return _texts(_cells(line, delimiter, rf"[^{re.escape(delimiter)}\n]*+")[0])


def _no_writer_would(matches: list[re.Match], lines: list[str], width: int) -> bool:
    """Whether TSV that parses as quoted is more likely plain, with quotes in its sentences."""
    whole_rows = all(line.count("\t") + 1 >= width for line in (lines[0], lines[-1]))
    if whole_rows and (len(lines) > 1 or len(matches) < width):
        return True  # The quotes would swallow a cell's or a row's end.
    needless = any(
        m[1] and not re.search('[",;\t\n]', m[1]) and m[1] == m[1].strip() for m in matches
    )
    return needless and any(m[2] and " " in m[2] for m in matches)


def split_rows(lines: Iterator[Line], delimiter: str, width: int, quoting: bool) -> Iterator[Row]:
    """`width` is the expected number of cells. Without `quoting`, a quote is always a character."""
    # A TSV writer that quotes would have quoted any cell with a quote in it; typed CSV may not.
    bare = r'[^"\t\n]*+' if delimiter == "\t" else rf'(?! *")[^{re.escape(delimiter)}\n]*+'
    ahead: collections.deque[Line] = collections.deque()

    def line_at(offset: int) -> str | None:
        ahead.extend(itertools.islice(lines, max(0, offset + 1 - len(ahead))))
        return ahead[offset][1] if offset < len(ahead) else None

    while (line := line_at(0)) is not None:
        used, row = [line], Row(ahead[0][0], line.rstrip("\n").split(delimiter))
        if quoting and '"' in line:
            matches, rest = _cells(line, delimiter, bare)
            while _STILL_OPEN.fullmatch(rest) and len(used) < _LINES_IN_A_ROW:
                if (more := line_at(len(used))) is None:
                    break
                used.append(more)
                if '"' in more:
                    matches, rest = _cells("".join(used), delimiter, bare)
            if rest or (delimiter == "\t" and _no_writer_would(matches, used, width)):
                cells = row.cells if delimiter == "\t" else split_leniently(line, delimiter)
                used, row = [line], Row(row.number, cells, stray_quotes=True)
            else:
                row = Row(row.number, _texts(matches))
        for _ in used:
            ahead.popleft()
        yield row
