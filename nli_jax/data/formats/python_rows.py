"""Builds pairs from Python objects: tuples, dictionaries, and pandas or NumPy rows."""

import re
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from nli_jax.data.formats.columns import SENTENCES, choices_text, parse_columns
from nli_jax.data.formats.frames import frame_rows, is_frame
from nli_jax.data.formats.pair_files import DEFAULT_READ_OPTIONS, ReadOptions, pair_from_row
from nli_jax.data.pairs import Pair
from parser_port.errors import InputError


def _fields(item: Any) -> dict[str, Any] | None:
    if hasattr(item, "keys"):
        return {str(name): item[name] for name in item.keys()}  # noqa: SIM118
    names = getattr(item, "_fields", None) or getattr(getattr(item, "dtype", None), "names", None)
    return dict(zip(names, item, strict=True)) if names else None


def _row(item: Any) -> Mapping[str, Any]:
    if isinstance(item, tuple) and len(item) == 2 and hasattr(item[1], "keys"):
        item = item[1]  # `iterrows` gives the index first.
    fields = _fields(item)
    # pandas and NumPy number the fields that have no name.
    is_named = any(not re.fullmatch(r"[_f]?\d+", name) for name in fields or ())
    if fields is not None and (isinstance(item, Mapping) or is_named):
        return fields
    ordered = np.iterable(item) and not isinstance(item, str | bytes | Set)
    if not ordered or len(texts := tuple(item)) != 2:
        raise InputError(f"predict takes a list of (premise, hypothesis) pairs, not {item!r}.")
    return dict(zip(SENTENCES, texts, strict=True))


def pair_from_item(position: int, item: Any, options: ReadOptions = DEFAULT_READ_OPTIONS) -> Pair:
    """Builds a Pair from a (premise, hypothesis) tuple, or from a row with named fields."""
    try:
        return pair_from_row(_row(item), position, options)
    except InputError as error:
        raise InputError(f"Pair {position}: {error}") from None


def given_pairs(items: Any, columns: str | Mapping[str, str] | None = None) -> list[Pair]:
    """Builds a Pair from each item, or from each row of a frame. Each keeps its row's cells."""
    options = ReadOptions(parse_columns(choices_text(columns)), keeps_columns=True)
    if is_frame(items):  # A frame whose columns are only numbered holds plain pairs.
        rows = frame_rows(items)
        is_numbered = not columns and [*map(str, getattr(items, "columns", ()))] == ["0", "1"]
        items = (tuple(row.values()) for row in rows) if is_numbered else rows
    return [pair_from_item(position, item, options) for position, item in enumerate(items)]
