"""Reads pairs from a file of any supported format, which is detected from the file's content."""

import functools
import itertools
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from nli_jax.data.formats.columns import (
    EXPECTED,
    HINT,
    ColumnChoices,
    find_columns,
    premise_column,
    require_chosen,
)
from nli_jax.data.formats.delimited import MAX_LONG_ROW, Line
from nli_jax.data.formats.headers import pairs_layout
from nli_jax.data.formats.json_rows import TextField, read_json_rows
from nli_jax.data.formats.tables import FindLayout, NumberedRows, read_table
from nli_jax.data.labels import LabelNames, read_label, without_nan
from nli_jax.data.pairs import HansCase, Pair, Sentence
from parser_port.errors import InputError
from parser_port.io.text_files import ZIP_START, decode, numbered_lines, open_bytes
from parser_port.tokenizer import replace_surrogates

logger = logging.getLogger(__name__)
_ROWS_TO_FIND_A_COLUMN = 4000  # A JSON row may omit a field, so allow this many to find it.
_JSON = re.compile(r"""(\[\s*)*(\{\s*(["'}]|\Z)|(?<=[\[\s])(\]\s*)?\Z)|(\[\s*){1,2}"|\[\[\[""")
_XML = re.compile(r"<(\?xml|!DOCTYPE|[^\t]*>\s*\Z|[\w-]+[^\t>]*><)")


class ReadOptions(NamedTuple):
    """The user's --columns, --labels and --encoding, and whether each Pair keeps its whole row."""

    columns: ColumnChoices = ()
    labels: LabelNames = ()
    encoding: str = ""
    keeps_columns: bool = False


DEFAULT_READ_OPTIONS = ReadOptions()


def read_rows(
    path: Path,
    member: str | None = None,
    read_options: ReadOptions = DEFAULT_READ_OPTIONS,
    find_layout: FindLayout = pairs_layout,
    read_lines: Callable[[Iterator[Line]], NumberedRows] | None = None,
    text_field: TextField | None = None,
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields each row's location, such as "FILE, line 3", and its fields by column name.

    `member` names a file in a zip. `read_lines`, if given, reads any text file that is not JSON.
    A `text_field` says that rows are not pairs, and may hold whole documents.
    """
    chosen, long_rows = read_options.columns, text_field is not None
    text_field = text_field or functools.partial(premise_column, chosen=chosen)
    with open_bytes(path, member) as file:
        if file.peek(4).startswith(ZIP_START):
            from nli_jax.data.formats.workbook_rows import read_workbook

            cells = read_workbook(file, path, chosen, find_layout)
            yield from ((f"{path}, row {number}", row) for number, row in cells)
            return
        if file.peek(5)[:5] == b"PAR1\x15":
            from nli_jax.data.formats.parquet_rows import read_parquet

            yield from ((f"{path}, row {n}", row) for n, row in read_parquet(file, path))
            return
        chunks, blank_lines = decode(file, path, read_options.encoding), 0
        for first in chunks:
            if not re.fullmatch(r'("?sep=.\W*)?\s*', first):  # Skips Excel's `sep=;` hint too.
                break
            blank_lines += 1
        else:
            return
        chunks = itertools.chain([first], chunks)
        # In a file of one text a line, the first text may start like JSON and go on as prose.
        is_prose = read_lines and first.endswith("\n") and not re.search(r'[][{},"]\s*$', first)
        is_json_string = read_lines and first.startswith('"') and ".jsonl" in path.suffixes
        lines = numbered_lines(chunks, path, blank_lines + 1, MAX_LONG_ROW if long_rows else None)
        if is_json_string or (_JSON.match(first.lstrip()) and not is_prose):
            chunks = itertools.chain(["\n"] * blank_lines, chunks)
            rows = read_json_rows(chunks, path, text_field, long_rows)
        elif read_lines:
            rows = read_lines(lines)
        elif _XML.match(first.lstrip()):
            from nli_jax.data.formats.rte_xml import read_rte

            rows = read_rte(chunks, path)
        else:
            rows = read_table(lines, path, chosen, find_layout, long_rows)
        yield from ((f"{path}, line {number}", row) for number, row in rows)


def read_pairs(
    path: Path, member: str | None = None, read_options: ReadOptions = DEFAULT_READ_OPTIONS
) -> Iterator[Pair]:
    """Streams the pairs of a file, or of the `member` of a zip archive."""
    return to_pairs(read_rows(path, member, read_options), read_options)


def to_pairs(
    rows: Iterator[tuple[str, Mapping[str, Any]]], read_options: ReadOptions
) -> Iterator[Pair]:
    """Yields a Pair for each (location, fields) row, and names the location in any error."""
    position, where, roles = -1, "", set[str]()
    names: tuple[str, ...] = ()
    for position, (where, row) in enumerate(rows):
        if position == _ROWS_TO_FIND_A_COLUMN:
            require_chosen(read_options.columns, roles, names, where)
        try:
            roles.update(find_columns(names := tuple(row), read_options.columns))
            pair = pair_from_row(row, position, read_options)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        yield pair
    if position < 0:
        logger.warning("The input has no rows.")
    else:
        require_chosen(read_options.columns, roles, names, where)


def pair_from_row(
    row: Mapping[str, Any], position: int, read_options: ReadOptions = DEFAULT_READ_OPTIONS
) -> Pair:
    """Builds a Pair from a row's named fields. A row without an id gets `position` as its id."""
    columns = find_columns(tuple(row), read_options.columns)
    values = {role: _decoded(row[name], role) for role, name in columns.items()}
    pair_id, label = values.get("id"), read_label(values.get("label"), read_options.labels)
    case = [row.get(field) for field in HansCase._fields]
    return Pair(
        _sentence("premise", values, row),
        _sentence("hypothesis", values, row),
        label,
        position if pair_id is None or str(pair_id) == "" else pair_id,
        HansCase(*map(str, case)) if all(case) else None,
        "" if values.get("label") is None else str(values["label"]).strip(),
        row if read_options.keeps_columns else None,
    )


def _sentence(role: str, values: Mapping[str, Any], row: Mapping[str, Any]) -> Sentence:
    text = values.get(role)
    tokens, tags = (_string_list(row, f"{role}_{part}") for part in ("tokens", "tags"))
    if tags is not None and (tokens is None or len(tags) != len(tokens)):
        raise InputError(f"{role}_tags needs {role}_tokens of the same length.")
    if text is None and tokens is not None:
        text = " ".join(tokens)
    if text is None and role not in values:
        raise InputError(
            f"there is no {role}. A row needs {EXPECTED}; this one has: {', '.join(row)}. {HINT}"
        )
    return Sentence(cell_text(text, role), tokens, tags)


def _decoded(value: Any, role: str) -> Any:
    try:
        return value.decode() if isinstance(value, bytes) else without_nan(value)
    except UnicodeError:
        raise InputError(f"the {role} is bytes that are not UTF-8.") from None


def cell_text(text: Any, role: str) -> str:
    """Returns a cell's string or number as stripped text, or raises InputError naming `role`."""
    if text is None:
        raise InputError(f'the {role} is null or NaN. For an empty sentence, write "".')
    text = _decoded(text, role)
    if isinstance(text, bool) or not isinstance(text, str | int | float):
        raise InputError(f"the {role} must be text, not {type(text).__name__}.")
    return replace_surrogates(str(text)).strip()


def _string_list(row: Mapping[str, Any], key: str) -> tuple[str, ...] | None:
    value = row.get(key)
    if value is None:
        return None
    if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
        raise InputError(f"{key} must be a JSON list of strings.")
    return tuple(map(replace_surrogates, value))
