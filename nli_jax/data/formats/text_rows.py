"""Reads single texts from a file: one text a line, or one column of a table."""

import functools
import io
import itertools
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nli_jax.data.formats.columns import ID_NAMES, ColumnChoices, named, parse_columns
from nli_jax.data.formats.delimited import Line, split_leniently
from nli_jax.data.formats.headers import (
    HEADER_LINES,
    Layout,
    Top,
    first_row,
    known_header,
    numbered_layout,
)
from nli_jax.data.formats.json_rows import BARE_VALUE
from nli_jax.data.formats.pair_files import ReadOptions, cell_text, read_rows
from nli_jax.data.formats.tables import DELIMITERS, NumberedRows, read_table
from nli_jax.data.labels import without_nan
from parser_port.errors import InputError
from parser_port.io.text_files import ZIP_START, decode, open_bytes

logger = logging.getLogger(__name__)
# A name in an earlier group outranks the later ones. Two in one group are refused.
TextNames = Sequence[Sequence[str]]
TEXT_NAMES = (("text", "texts", "sentence", "sequence", "content", "premise"),)
CLAIM_NAMES = (("claim", "claims"), ("hypothesis", "statement"), ("text", "sentence"))
TABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".parquet"}
_HINT = "Name the column with --column=NAME, or beside labels with --columns=text=NAME."
_LONGEST_HEADING = 3  # In words.


class TextRow(NamedTuple):
    """Holds a text with its id, and all the cells of its row by column name."""

    id: Any
    text: str
    cells: Mapping[str, Any]


def _wanted(usual: TextNames, name: str) -> TextNames:
    return [[name, f"column {name}"]] if name else [*usual, [BARE_VALUE]]


def _matching(names: Sequence[str], wanted: TextNames) -> list[str]:
    return next(filter(None, (named(names, group) for group in wanted)), [])


def text_rows(
    rows: Iterable[tuple[str, Mapping[str, Any]]], usual: TextNames, name: str = ""
) -> Iterator[TextRow]:
    """Finds the text of each (location, fields) row. A row without an id gets its number."""
    wanted = _wanted(usual, name)
    for position, (where, row) in enumerate(rows):
        if len(found := _matching(list(row), wanted)) != 1:
            among = ", ".join(map(repr, found or row))
            raise InputError(f"In {where}, the {wanted[0][0]} may be any of {among}. {_HINT}")
        try:
            value = without_nan(row[found[0]])
            text = "" if value is None else cell_text(value, found[0])
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        text_id = next((without_nan(row[key]) for key in named(row, ID_NAMES)), None)
        cells = {usual[0][0]: text} if found == [BARE_VALUE] else row
        yield TextRow(position if text_id is None or str(text_id) == "" else text_id, text, cells)


def read_text_rows(
    path: Path, usual: TextNames, column: str | None = None, encoding: str = ""
) -> Iterator[TextRow]:
    """Yields each non-blank row of a file.

    `column` is a name or a position from 1, optionally with `header=` and `sheet=` as in --columns.
    Without it, the column is found among the `usual` names.
    """
    name, *options = re.split(r"(?:^|,)(?=(?:header|sheet)=)", column or "")
    read_options = ReadOptions(parse_columns(",".join(options)), encoding=encoding)
    wanted = _wanted(usual, name)
    matching = functools.partial(_matching, wanted=wanted)

    def find_layout(top: Top, where: object, chosen: ColumnChoices) -> Layout:
        if name.isdecimal():
            header_option = "yes" if name == "0" else dict(chosen).get("header")
            return numbered_layout(top, where, [int(name)], header_option)
        if found := known_header(top, where, matching):
            return found._replace(fewest_cells=1 + found.names.index(matching(found.names)[0]))
        raise InputError(
            f"{where} has no header with a column {wanted[0][0]!r}. It starts: {first_row(top)}. "
            f"{_HINT} Without a header, number it: --column=1,header=no."
        )

    def read_lines(lines: Iterator[Line]) -> NumberedRows:
        top = list(itertools.islice(lines, HEADER_LINES))
        first, lines = top[0], itertools.chain(top, lines)
        is_json = 2 * sum(bool(re.fullmatch(r'\{".*\},?\s*', line)) for _, line in top) > len(top)
        is_header = not re.search(r"[,;] ", first[1]) and any(  # Prose has a space after a comma.
            matching(cells) and all(len(cell.split()) <= _LONGEST_HEADING for cell in cells)
            for cells in (split_leniently(first[1], delimiter) for delimiter in DELIMITERS)
        )
        if column or is_header or is_json or TABLE_SUFFIXES & set(map(str.lower, path.suffixes)):
            return read_table(lines, path, read_options.columns, find_layout)
        return ((number, {BARE_VALUE: line}) for number, line in lines if line.strip())

    row = None
    for row in text_rows(read_rows(path, None, read_options, find_layout, read_lines), usual, name):
        if row.text or len(row.cells) > 1:
            yield row
    if row is None:
        logger.warning("The input has no rows.")


def read_document(path: Path, limit: int, encoding: str = "") -> str:
    """Returns the text of a plain text file. Raises InputError if it is over `limit` characters."""
    with open_bytes(path) as file:
        if file.peek(5).startswith((b"%PDF", b"{\\rtf", ZIP_START)):
            raise InputError(f"{path} is a PDF or an office file. Save it as plain text.")
        text = io.StringIO()
        for line in decode(file, path, encoding):
            if text.tell() + text.write(line) > limit:
                raise InputError(f"{path} has over {limit:,} characters, the limit for a document.")
        return text.getvalue()
