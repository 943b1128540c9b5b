"""Writes CSV and TSV in which text stays text when a spreadsheet opens it."""

import csv
from collections.abc import Iterable
from typing import Any, TextIO

from parser_port.tokenizer import well_formed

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
