"""Reads the rows of a pandas or Polars frame, an Arrow table or a Hugging Face dataset."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from parser_port.errors import InputError


def _is_dataset(value: Any) -> bool:
    return hasattr(value, "features") and hasattr(value, "with_format")


def is_frame(value: Any) -> bool:
    """Returns whether a value is a table of named columns. Raises InputError for a DatasetDict."""
    if isinstance(value, Mapping):
        if value and all(map(_is_dataset, value.values())):
            raise InputError(f"This has the splits {', '.join(value)}. Give one of them.")
        return False
    return hasattr(type(value), "columns") or _is_dataset(value)


def snapshot(value: Any) -> Any:
    """Returns a frame's rows as they are now, and any other value unchanged.

    Results are joined to their input later. By then the user may have sorted a frame in place, and
    a lazy frame may give its rows in another order.
    """
    if not is_frame(value):
        return value
    return value.collect() if hasattr(type(value), "collect") else copy.copy(value)


def _dataset_rows(dataset: Any) -> Iterator[dict[str, Any]]:
    """Yields a Hugging Face dataset's rows, with each class number replaced by its name."""
    classes = {
        name: kind for name, kind in (dataset.features or {}).items() if hasattr(kind, "names")
    }
    for row in dataset.with_format(None):
        named = {n: kind.names[row[n]] for n, kind in classes.items() if row[n] not in (None, -1)}
        yield row | dict.fromkeys(classes) | named


def frame_rows(frame: Any) -> Iterator[dict[str, Any]]:
    """Yields a frame's rows by column name. A missing value is None or NaN."""
    if _is_dataset(frame):
        return _dataset_rows(frame)
    if hasattr(frame, "to_pylist"):
        return iter(frame.to_pylist())
    if hasattr(frame, "lazy"):
        return frame.lazy().collect().iter_rows(named=True)
    if len(set(names := list(map(str, frame.columns)))) < len(names):
        raise InputError(f"The frame has two columns named {max(names, key=names.count)!r}.")
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    return (dict(zip(names, row, strict=True)) for row in rows)


def located_rows(frame: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields each row of a frame with its location, as `read_rows` does for a file."""
    return ((f"Row {number}", row) for number, row in enumerate(frame_rows(frame)))
