"""Writes a command's results, one row each, as JSON Lines, a JSON array, CSV or TSV."""

import csv
import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from nli_jax.runtime.outputs import output_format, text_output
from parser_port.tokenizer import replace_surrogates

ROW_FORMATS = ("jsonl", "json", "csv", "tsv")
# These fields map labels to numbers. In CSV and TSV each label gets a column: prefix + label.
COLUMN_PREFIXES = {"probabilities": "probability_", "scores": "score_"}
_FORMULA_STARTS = ("=", "+", "-", "@")
Row = Mapping[str, Any]


def write_rows(
    rows: Iterable[Row], columns: Sequence[str], path: Path | None, form: str | None = None
) -> None:
    """Streams rows to `path`, or to standard output, in the format that `form` or its suffix names.

    CSV and TSV files get the given `columns`. JSON gets all the fields of each row.
    """
    form = form or output_format(path, ROW_FORMATS)
    with text_output(path) as file:
        # Read one row first, so that an input that is refused at once leaves no header behind.
        rows = iter(rows)
        rows = itertools.chain(list(itertools.islice(rows, 1)), rows)
        if form == "jsonl":
            file.writelines(json.dumps(row, default=str) + "\n" for row in rows)
        elif form == "json":
            file.write("[")
            for number, row in enumerate(rows):
                file.write((",\n" if number else "\n") + json.dumps(row, default=str))
            file.write("\n]\n")
        else:
            table = itertools.chain([columns], (_cells(row, columns) for row in rows))
            write_cells(file, table, "\t" if form == "tsv" else ",")


def _cells(row: Row, columns: Sequence[str]) -> list[Any]:
    flat = dict(row)
    for field, prefix in COLUMN_PREFIXES.items():
        flat |= {prefix + label: value for label, value in row.get(field, {}).items()}
    return ["" if flat.get(name) is None else flat[name] for name in columns]


def write_cells(file: TextIO, rows: Iterable[Iterable[Any]], delimiter: str = ",") -> None:
    """Writes rows of cells as CSV or TSV that a spreadsheet can open without running formulas."""
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    for row in rows:
        # `csv` would leave a lone CR unquoted, where it would end the row.
        writer.writerow(_guarded(cell).replace("\r", "\n") for cell in row)


def _guarded(value: Any) -> str:
    """Returns a value as text, after an apostrophe if a spreadsheet would take it for a formula."""
    text = replace_surrogates(str(value))
    like_formula = text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r"))
    return f"'{text}" if like_formula and not isinstance(value, int | float) else text


def without_guard(cell: str) -> str:
    """Removes the apostrophe that `write_cells` puts before a cell that looks like a formula."""
    return cell[1:] if _guarded(cell[1:]) == cell else cell
