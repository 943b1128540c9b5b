"""Streams the rows of an Excel workbook."""

import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import openpyxl
from openpyxl.utils.cell import range_boundaries
from openpyxl.utils.escape import unescape

from nli_jax.data.formats.columns import ColumnChoices
from nli_jax.data.formats.delimited import Row
from nli_jax.data.formats.headers import HEADER_LINES, trimmed
from nli_jax.data.formats.tables import SAMPLE_ROWS, FindLayout, NumberedRows, name_cells
from parser_port.errors import InputError
from parser_port.io.chunks import take

_MAX_BYTES = 500_000_000  # A workbook's distinct texts are all held in memory.


def _rows(values: Any, formulas: Any) -> Iterator[Row]:
    """Yields a sheet's rows as text, given the sheet opened once for values and once for formulas.

    A formula that was never computed is taken as text, since pandas writes a text starting with `=`
    that way. A cell merged down several rows, such as a shared premise, is repeated in each.
    """
    with values._get_source() as source:  # openpyxl ignores merged cells when it streams.
        merges = re.findall(rb'mergeCell ref="(\w+:\w+)"', source.read())
    spans: Any = (range_boundaries(merge.decode()) for merge in merges)
    last_rows = {(top, left - 1): bottom for left, top, _, bottom in spans}
    merged: dict[int, tuple[int, str]] = {}
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # Some writers state them wrongly.
    for number, both in enumerate(zip(values.values, formulas.values, strict=True), 1):
        cells = (formula if value is None else value for value, formula in zip(*both, strict=True))
        row = dict(enumerate("" if cell is None else unescape(str(cell)) for cell in cells))
        row |= {place: text for place, (last, text) in merged.items() if number <= last}
        merged |= {n: (last_rows[number, n], row[n]) for n in row if (number, n) in last_rows}
        yield Row(number, [row.get(place, "") for place in range(max(row, default=-1) + 1)])


def _read_sheet(
    rows: Iterator[Row], path: Path, chosen: ColumnChoices, find: FindLayout
) -> NumberedRows:
    sample = take(rows, SAMPLE_ROWS, lambda row: sum(map(len, row.cells)))
    top = [row.cells for row in sample[:HEADER_LINES]]
    if not any(map(trimmed, top)):
        raise InputError(f"{path} has no rows.")
    layout = find({"\t": top}, path, chosen)
    body, blanks = sample[layout.rows_above :], [""] * len(layout.names)
    padded = (row._replace(cells=row.cells + blanks) for row in itertools.chain(body, rows))
    return name_cells(padded, body, layout, path, chosen)


def read_workbook(
    file: IO[bytes], path: Path, chosen: ColumnChoices, find: FindLayout
) -> NumberedRows:
    """Yields each row's number and fields, from the chosen sheet or the only one that fits."""
    if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > _MAX_BYTES:
        raise InputError(f"{path} unpacks to over {_MAX_BYTES:,} bytes. Save it as CSV.")
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles, which we do not read.
            values, formulas = (
                openpyxl.load_workbook(file, read_only=True, data_only=on) for on in (True, False)
            )
        titles = [sheet.title for sheet in values.worksheets if sheet.sheet_state == "visible"]
        wanted, tables, errors = dict(chosen).get("sheet"), {}, []
        for title in [name for name in values.sheetnames if name == wanted] if wanted else titles:
            rows = _rows(values[title], formulas[title])
            try:
                tables[title] = _read_sheet(rows, path, chosen, find)
            except InputError as error:
                errors.append(error)
        if errors and not tables:
            raise errors[0]
        if len(tables) != 1:
            raise InputError(
                f"{path} has the sheets {', '.join(map(repr, tables or titles))}. Name one with "
                "--columns=sheet=NAME (in training, data.columns; for texts, --column=sheet=NAME)."
            )
        yield from tables.popitem()[1]
    except InputError:
        raise
    except Exception as error:  # The library passes on whatever its parsers raise.
        raise InputError(f"{path} is a damaged workbook: {error!r}") from None
