"""Writes a command's results, one row each, as JSON Lines, a JSON array, CSV or TSV."""

import csv
import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from nli_jax.runtime.outputs import output_format, text_output
from parser_port.tokenizer import well_formed

ROW_FORMATS = ("jsonl", "json", "csv", "tsv")
# In a table, each label in one of these fields gets a column, whose name starts so.
COLUMN_PREFIXES = {"probabilities": "probability_", "scores": "score_"}
Row = Mapping[str, Any]


def write_rows(
    rows: Iterable[Row], columns: Sequence[str], path: Path | None, form: str | None = None
) -> None:
    """Streams the rows to `path`, whose name gives the format unless `form` does.

    A table has the given `columns`, and JSON has whatever each row has.
    """
    form = form or output_format(path, ROW_FORMATS)
    with text_output(path) as file:
        rows = iter(rows)  # An input that is refused at once gets no header either.
        rows = itertools.chain(list(itertools.islice(rows, 1)), rows)
        if form == "jsonl":
            file.writelines(json.dumps(row, default=str) + "\n" for row in rows)
        elif form == "json":
            _write_array(file, rows)
        else:
            delimiter = "\t" if form == "tsv" else ","
            write_cells(file, [columns], delimiter)
            write_cells(file, (_cells(row, columns) for row in rows), delimiter)


def _write_array(file: TextIO, rows: Iterable[Row]) -> None:
    file.write("[")
    for number, row in enumerate(rows):
        file.write("," * (number > 0) + "\n" + json.dumps(row, default=str))
    file.write("\n]\n")


def _cells(row: Row, columns: Sequence[str]) -> list[Any]:
    flat = dict(row)
    for field, prefix in COLUMN_PREFIXES.items():
        flat |= {prefix + label: value for label, value in row.get(field, {}).items()}
    return ["" if flat.get(name) is None else flat[name] for name in columns]


_FORMULA_STARTS = ("=", "+", "-", "@")


def _guarded(value: Any) -> str:
    """A value as the text of a cell.

    A spreadsheet would run a cell that starts like a formula; an apostrophe keeps it text.
    """
    text = well_formed(str(value))
    runs = text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r"))
    return f"'{text}" if runs and not isinstance(value, int | float) else text


def without_guard(cell: str) -> str:
    """The text of a cell that `write_cells` wrote."""
    return cell[1:] if _guarded(cell[1:]) == cell else cell


def write_cells(file: TextIO, rows: Iterable[Iterable[Any]], delimiter: str = ",") -> None:
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    for row in rows:
        # The module would leave a lone CR unquoted, where it would end the row.
        writer.writerow(_guarded(cell).replace("\r", "\n") for cell in row)
