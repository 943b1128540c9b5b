"""Pairs from JSON Lines, TSV and CSV. The content tells the format, not the file's name."""

import functools
import itertools
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from nli_jax.data.columns import EXPECTED, find_columns
from nli_jax.data.labels import standard_label
from nli_jax.data.pairs import Pair, Sentence
from nli_jax.data.tables import Line, read_table
from parser_port.errors import InputError
from parser_port.text_files import read_lines
from parser_port.tokenizer import well_formed

_columns = functools.lru_cache(maxsize=64)(find_columns)


def read_pairs(path: Path, member: str | None = None) -> Iterator[Pair]:
    """Streams every row in order. A row without an id gets its number, from 0."""
    lines = itertools.dropwhile(
        lambda line: not line[1].strip(), enumerate(read_lines(path, member), 1)
    )
    first = next(lines, None)
    if first is None:
        return
    is_json = first[1].lstrip().startswith(('{"', "{ ", "{\n", "{}", "{'"))
    rows = (_read_json_lines if is_json else read_table)(itertools.chain([first], lines), path)
    for position, (number, row) in enumerate(rows):
        try:
            pair = pair_from_row(row, position)
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        yield pair


def _read_json_lines(lines: Iterator[Line], path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in lines:
        if not line.strip():
            continue
        try:
            row = json.loads(line, parse_constant=lambda _: None)
        except (ValueError, RecursionError) as error:
            row = getattr(error, "msg", error)
            raise InputError(
                f"{path}, line {number}: not valid JSON ({row}). JSON Lines has one object a line."
            ) from None
        if not isinstance(row, dict):
            raise InputError(f"{path}, line {number}: expected a JSON object.")
        yield number, row


def pair_from_row(row: Mapping[str, Any], position: int) -> Pair:
    values = {role: row[name] for role, name in _columns(tuple(row)).items()}
    label = values.get("label")
    if isinstance(label, list | dict):
        raise InputError(f"the label must be a name or a number, not {label!r}.")
    own_id = values.get("id")
    return Pair(
        _sentence("premise", values.get("premise"), row),
        _sentence("hypothesis", values.get("hypothesis"), row),
        None if label is None else standard_label(str(label)),
        position if own_id in (None, "") else own_id,
    )


def _sentence(role: str, text: Any, row: Mapping[str, Any]) -> Sentence:
    tokens, tags = (_strings(row, f"{role}_{part}") for part in ("tokens", "tags"))
    if tags is not None and (tokens is None or len(tags) != len(tokens)):
        raise InputError(f"{role}_tags needs {role}_tokens of the same length.")
    if text is None and tokens is not None:
        text = " ".join(tokens)
    if text is None:
        raise InputError(
            f"there is no {role}. A row needs {EXPECTED}; this one has: {', '.join(row)}."
        )
    if isinstance(text, bool) or not isinstance(text, str | int | float):
        raise InputError(f"the {role} must be text, not {type(text).__name__}.")
    return Sentence(well_formed(str(text)).strip(), tokens, tags)


def _strings(row: Mapping[str, Any], key: str) -> tuple[str, ...] | None:
    value = row.get(key)
    if value is None:
        return None
    if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
        raise InputError(f"{key} must be a JSON list of strings.")
    return tuple(map(well_formed, value))
