"""Streams the rows of Parquet files."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow
import pyarrow.parquet

from parser_port.errors import InputError

_BATCH_ROWS = 32  # Few, since a row may be a megabyte long.


def _class_names(schema: pyarrow.Schema) -> dict[str, list[str]]:
    """Returns each label column's class names, which Hugging Face stores in the metadata."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {name: list(f["names"]) for name, f in features.items() if "names" in f}
    except (TypeError, KeyError, ValueError, AttributeError):
        return {}


def read_parquet(file: IO[bytes], path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields each row's number, from 1, and its fields, with class numbers replaced by names."""
    # Parquet is read from its end, which a pipe or a compressed stream cannot do.
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        try:
            table = pyarrow.parquet.ParquetFile(copy, buffer_size=2**20, pre_buffer=False)
            class_names = _class_names(table.schema_arrow)
            rows = (row for batch in table.iter_batches(_BATCH_ROWS) for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                for column, names in class_names.items():
                    if isinstance(row.get(column), int) and 0 <= row[column] < len(names):
                        row[column] = names[row[column]]
                yield number, row
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            raise InputError(f"{path} is damaged Parquet: {error}") from None
