"""Builds pairs from Python objects: tuples, dictionaries, and pandas or NumPy rows."""

import re
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from nli_jax.data.formats.columns import SENTENCES
from nli_jax.data.formats.pair_files import pair_from_row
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


def pair_from_item(position: int, item: Any) -> Pair:
    """Builds a Pair from a (premise, hypothesis) tuple, or from a row with named fields."""
    try:
        return pair_from_row(_row(item), position)
    except InputError as error:
        raise InputError(f"Pair {position}: {error}") from None
