"""Streams the rows of JSON Lines and JSON files.

It uses the standard decoder because ijson gives no line numbers, and refuses the NaN that Python
writes for a missing label.
"""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

from nli_jax.data.formats.delimited import MAX_LONG_ROW
from parser_port.errors import InputError
from parser_port.io.text_files import MAX_LINE

# Given an object's field names, this returns the name of its main text if the object is a row.
TextField = Callable[[tuple[str, ...]], str | None]
MAX_NESTING = 64
BARE_VALUE = "(the value)"  # The field name given to a text that is not inside an object.
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)
_NOT_SPACE = re.compile(r"[^\s\ufeff]")
_LONGEST_TOKEN = 16  # An error this near the buffer's end may only mean that more must be read.


class _Stream:
    """Decodes successive JSON values from chunks of text, and tracks the line number."""

    def __init__(self, chunks: Iterator[str], path: Path):
        self._chunks, self._path = chunks, path
        self._text, self._position, self.line = "", 0, 1

    def _read_more(self) -> bool:
        """At least doubles the buffer, to limit retries on a long value. Returns False at EOF."""
        parts, wanted = [self._text[self._position :]], len(self._text) - self._position + 1
        while wanted > 0 and (chunk := next(self._chunks, "")):
            parts.append(chunk)
            wanted -= len(chunk)
        self._text, self._position = "".join(parts), 0
        return len(parts) > 1

    def _advance(self, position: int) -> None:
        self.line += self._text.count("\n", self._position, position)
        self._position = position

    def peek(self) -> str:
        """Skips whitespace and returns the next character, or "" at the end of the file."""
        while not (found := _NOT_SPACE.search(self._text, self._position)):
            self._advance(len(self._text))
            if not self._read_more():
                return ""
        self._advance(found.start())
        return found[0]

    def skip(self, character: str) -> bool:
        if present := self.peek() == character:
            self._position += 1
        return present

    def refuse(self, problem: str, line: int | None = None) -> NoReturn:
        raise InputError(f"{self._path}, line {line or self.line}: {problem}.")

    def value(self) -> tuple[Any, int]:
        """Decodes the next JSON value, and returns it with its length in characters."""
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
                break
            except json.JSONDecodeError as error:
                incomplete = len(self._text) - error.pos < _LONGEST_TOKEN or "Unterm" in error.msg
                if len(self._text) > MAX_LONG_ROW:
                    self.refuse(f"one JSON value is longer than {MAX_LONG_ROW:,} characters")
                if not incomplete or not self._read_more():
                    self.refuse(f"not valid JSON ({error.msg.removesuffix(' at')})")
            except RecursionError:
                self.refuse(f"JSON nested deeper than {MAX_NESTING} levels")
            except ValueError:
                self.refuse("a number with too many digits")
        brackets = sum(self._text.count(bracket, self._position, end) for bracket in "[{")
        if brackets > MAX_NESTING and _is_too_deep(value):
            self.refuse(f"JSON nested deeper than {MAX_NESTING} levels")
        length = end - self._position
        self._advance(end)
        return value, length


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        level = [item for c in containers for item in (c.values() if isinstance(c, dict) else c)]
    return bool(containers)


def read_json_rows(
    chunks: Iterator[str], path: Path, text_field: TextField, long_rows: bool = False
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields each row's line number and fields, from a series of JSON objects or arrays."""
    stream, in_array = _Stream(chunks, path), False
    while stream.peek():
        if stream.skip("]" if in_array else "["):
            in_array = not in_array
            continue
        line, (value, length) = stream.line, stream.value()
        rows = _rows_within(value, text_field)
        if rows is None and not long_rows and length > MAX_LINE:
            stream.refuse(f"a row may have {MAX_LINE:,} characters at most", line)
        for row in [value] if rows is None else rows:
            if not isinstance(row, dict | str):
                stream.refuse("expected a JSON object, with named fields", line)
            yield line, row if isinstance(row, dict) else {BARE_VALUE: row}
        stream.skip(",")
    if in_array:
        stream.refuse("the file ends inside its JSON array, so it is cut short")


def _rows_within(value: Any, text_field: TextField) -> list[Any] | None:
    """Returns the rows of a JSON object that holds a whole table, as pandas writes, or None."""
    if not isinstance(value, dict) or not value:
        return None
    fields = list(value.values())
    if (name := text_field(tuple(value))) is not None:
        texts = value[name]
        if isinstance(texts, dict) and all(isinstance(field, dict) for field in fields):
            return [{name: field.get(key) for name, field in value.items()} for key in texts]
        by_column = all(isinstance(f, list) and len(f) == len(fields[0]) for f in fields)
        # Lists of single words are one pair's tokens under the wrong name, not columns.
        if by_column and any(" " in str(text) for text in texts):
            return [dict(zip(value, cells, strict=True)) for cells in zip(*fields, strict=True)]
        return None

    def is_row(item: Any) -> bool:
        return isinstance(item, dict) and text_field(tuple(item)) is not None

    if all(map(is_row, fields)):
        return [{"id": key, **row} for key, row in value.items()]
    names, data = value.get("columns"), value.get("data", ())
    has_cells = isinstance(data, list) and all(isinstance(cells, list) for cells in data)
    if isinstance(names, list) and has_cells:
        return [dict(zip(map(str, names), cells, strict=False)) for cells in data]
    tables = [field for field in fields if isinstance(field, list) and field and is_row(field[0])]
    return tables[0] if len(tables) == 1 else None
