"""Writes a command's results, one row each, as JSON Lines, a JSON array, CSV or TSV."""

import csv
import itertools
import json
import pickle
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from nli_jax.data.labels import without_nan
from nli_jax.runtime.outputs import output_format, text_output
from parser_port.io.chunks import started
from parser_port.tokenizer import replace_surrogates

ROW_FORMATS = ("jsonl", "json", "csv", "tsv")
# These fields map labels to numbers. In CSV and TSV each label gets a column: prefix + label.
COLUMN_PREFIXES = {"probabilities": "probability_", "scores": "score_"}
_FORMULA_STARTS = ("=", "+", "-", "@")
_NUMBER = re.compile(r"[+-]\d+([.,]\d+)?([eE][+-]?\d+)?")
Row = Mapping[str, Any]


class _Number(str):
    """A signed number from the user's table, which is no formula and must stay as written."""


def write_rows(
    rows: Iterable[Row], columns: Sequence[str], path: Path | None, form: str | None = None
) -> None:
    """Streams rows to `path`, or to standard output, in the format that `form` or its suffix names.

    CSV and TSV files get the given `columns`. JSON gets all the fields of each row.
    """
    form = form or output_format(path, ROW_FORMATS)
    with text_output(path) as file:
        rows = started(rows)  # An input that is refused at once leaves no header behind.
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


def flat_row(row: Row) -> dict[str, Any]:
    """Returns a row with a field for each label of its `probabilities` or `scores`."""
    flat = dict(row)
    for field, prefix in COLUMN_PREFIXES.items():
        flat |= {prefix + label: value for label, value in row.get(field, {}).items()}
    return flat


def _cells(row: Row, columns: Sequence[str]) -> list[Any]:
    flat = flat_row(row)
    return ["" if flat.get(name) is None else flat[name] for name in columns]


def kept_names(names: Iterable[Any], ours: Sequence[str]) -> dict[Any, Any]:
    """Maps the input's column names to names beside `ours`, where a clash gets `input_` before it.

    A name such as `score_old` counts as a clash if it would pass for one of our columns by label.
    """
    names, kept = list(names), dict[Any, Any]()
    prefixes = tuple(p for p in COLUMN_PREFIXES.values() if any(n.startswith(p) for n in ours))
    for name in names:
        kept[name] = name
        if name in ours or str(name).startswith(prefixes):
            while kept[name] in (*ours, *names):
                kept[name] = f"input_{kept[name]}"
    return kept


def _kept_cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    is_number = isinstance(value, str) and _NUMBER.fullmatch(value)
    return _Number(value) if is_number else "" if without_nan(value) is None else value


def write_with_inputs(
    rows: Iterable[tuple[Row, Row]], columns: Sequence[str], path: Path | None, form: str
) -> None:
    """Writes (result, input cells) tuples. In CSV and TSV the input's columns follow `columns`.

    A late JSON row may bring a new column, so the rows wait in a temporary file for the header.
    """
    if form not in ("csv", "tsv"):
        return write_rows((result for result, _ in rows), columns, path, form)
    names: dict[str, None] = {}
    with text_output(path) as file, tempfile.TemporaryFile() as waiting:
        count = 0
        for result, cells in rows:
            names |= dict.fromkeys(cells)
            pickle.dump((_cells(result, columns), dict(cells)), waiting)
            count += 1

        def table() -> Iterator[list[Any]]:
            yield [*columns, *kept_names(names, columns).values()]
            for ours, cells in (pickle.load(waiting) for _ in range(count)):
                yield [*ours, *(_kept_cell(cells.get(name)) for name in names)]

        waiting.seek(0)
        write_cells(file, table(), "\t" if form == "tsv" else ",")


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
    return f"'{text}" if like_formula and not isinstance(value, int | float | _Number) else text


def without_guard(cell: str) -> str:
    """Removes the apostrophe that `write_cells` puts before a cell that looks like a formula."""
    return cell[1:] if _guarded(cell[1:]) == cell else cell
