"""Single texts from a file: one a line, or a column of any table that pairs can come in."""

import functools
import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from nli_jax.data.formats.columns import Chosen, find_columns, plain
from nli_jax.data.formats.delimited import Line, split_leniently
from nli_jax.data.formats.headers import HEADER_LINES, Layout, Top, possible_headers, trimmed
from nli_jax.data.formats.pair_files import Reading, cell_text, read_rows
from nli_jax.data.formats.tables import DELIMITERS, NumberedRows, read_table, refuse_json_below
from nli_jax.data.labels import without_nan
from parser_port.errors import InputError
from parser_port.io.text_files import ZIP_START, decode, open_bytes

logger = logging.getLogger(__name__)

TEXT_NAMES = ("text", "texts", "sentence", "sequence", "content", "premise")
CLAIM_NAMES = ("claim", "claims", "hypothesis", "statement", "text", "sentence")
_HINT = "Name the column with --column=NAME."
_LONGEST_HEADING = 3  # In words.


def _matching(names: Sequence[str], wanted: Sequence[str]) -> list[str]:
    return [name for own in wanted for name in names if plain(name) == plain(own)]


def _layout(wanted: Sequence[str], chosen: bool, top: Top, where: object, _: Chosen) -> Layout:
    """Finds the header with a `wanted` column. Without one, a table must have one column."""
    for layout in possible_headers(top):
        if _matching(layout.names, wanted) and (layout.rows_above == 1 or len(layout.names) > 1):
            return layout
    splits = [[len(trimmed(cells)) for cells in rows] for rows in top.values()]
    if chosen or any(min(filter(None, widths), default=1) > 1 for widths in splits):
        raise InputError(f"{where} has no header with a column {wanted[0]!r}. {_HINT}")
    logger.warning("%s has no header that we know, so its first row is a text too.", where)
    return Layout("\t", (wanted[0],), 0)


def _is_header(line: str, wanted: Sequence[str]) -> bool:
    """Prose has long parts, or a space after its commas."""
    return not re.search(r"[,;] ", line) and any(
        _matching(cells, wanted) and all(len(cell.split()) <= _LONGEST_HEADING for cell in cells)
        for cells in (split_leniently(line, delimiter) for delimiter in DELIMITERS)
    )


def read_texts(
    path: Path, usual: Sequence[str], column: str | None = None, encoding: str = ""
) -> Iterator[tuple[Any, str]]:
    """Streams each text with its id, or else its number from 0. Blank lines are no texts."""
    wanted = [column] if column else usual
    layout = functools.partial(_layout, wanted, bool(column))

    def read_lines(lines: Iterator[Line]) -> NumberedRows:
        top = list(itertools.islice(lines, HEADER_LINES))
        lines = itertools.chain(top, lines)
        refuse_json_below(top, path)
        named = {".csv", ".tsv", ".json"} & {suffix.lower() for suffix in path.suffixes}
        if named or column or _is_header(top[0][1], wanted):
            return read_table(lines, path, (), layout)
        return ((number, {wanted[0]: line.strip()}) for number, line in lines if line.strip())

    position, told, empty = -1, False, 0
    rows = read_rows(path, None, Reading(encoding=encoding), layout, read_lines)
    for position, (where, row) in enumerate(rows):
        if not (found := _matching(list(row), wanted)):
            raise InputError(f"{where} has no {wanted[0]!r}, but {', '.join(row)}. {_HINT}")
        if len(found) > 1 and not told:
            told = True
            logger.warning("In %s, %r is read and not %r. %s", path, *found[:2], _HINT)
        try:
            text = cell_text(without_nan(row[found[0]]), found[0])
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        empty += not text
        own_id = without_nan(row.get(find_columns(tuple(row)).get("id", "\0")))
        yield position if own_id is None or str(own_id) == "" else own_id, text
    if position < 0:
        logger.warning("The input has no rows.")
    if empty:
        logger.warning("%d text(s) of %s are empty, so their labels mean nothing.", empty, path)


def read_document(path: Path, encoding: str = "") -> str:
    with open_bytes(path) as file:
        if file.peek(5).startswith((b"%PDF", b"{\\rtf", ZIP_START)):
            raise InputError(f"{path} is a PDF or an office file. Save it as plain text.")
        return "".join(decode(file, path, encoding))
