"""Reads CSV and TSV files, and turns the rows of any table into fields keyed by column name."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from nli_jax.data.formats.columns import SENTENCES, ColumnChoices, find_columns, require_chosen
from nli_jax.data.formats.delimited import Line, Row, split_leniently, split_rows
from nli_jax.data.formats.headers import HEADER_LINES, Layout, Top, trimmed
from parser_port.errors import InputError
from parser_port.io.chunks import take

FindLayout = Callable[[Top, object, ColumnChoices], Layout]
NumberedRows = Iterator[tuple[int, dict[str, str]]]
SAMPLE_ROWS = 2000  # These decide whether a TSV file uses quoting, and how wide a table is.
DELIMITERS = "\t,;|"


def read_table(
    lines: Iterator[Line],
    path: Path,
    chosen: ColumnChoices,
    find_layout: FindLayout,
    long_rows: bool = False,
) -> NumberedRows:
    """Yields the line number and the fields by column name for each row of a CSV or TSV file."""
    sample = take(lines, SAMPLE_ROWS, lambda line: len(line[1]))
    top = [line for _, line in sample[:HEADER_LINES]]
    try:
        layout = find_layout({d: [_split(x, d) for x in top] for d in DELIMITERS}, path, chosen)
    except InputError:
        if any(re.match(r'[\s\[]*\{\s*("|$)', line) for line in top):
            problem = "this is not JSON, as later lines are. JSON has no comments or titles"
            raise InputError(f"{path}, line {sample[0][0]}: {problem}.") from None
        raise
    delimiter, width, body = layout.delimiter, len(layout.names), sample[layout.rows_above :]
    rows = list(split_rows(iter(body), delimiter, width, True, long_rows))
    if more := list(itertools.islice(lines, 1)):  # The sample may end inside a row.
        rows = rows[: len(rows) * 19 // 20]
    # In most NLI TSV files a quote is just a character, and one may open and never close.
    quoting = long_rows or delimiter != "\t" or not any(row.stray_quotes for row in rows)
    everything = split_rows(
        itertools.chain(body, more, lines), delimiter, width, quoting, long_rows
    )
    return name_cells(everything, rows, layout, path, chosen)


def _split(line: str, delimiter: str) -> list[str]:
    cells = split_leniently(line, delimiter)
    hid_tab = delimiter == "\t" and len(cells) <= line.count("\t")
    return line.rstrip("\n").split("\t") if hid_tab else cells


def name_cells(
    rows: Iterable[Row], sample: list[Row], layout: Layout, path: Path, chosen: ColumnChoices
) -> NumberedRows:
    """Yields each row's number and its cells by column name. Refuses a row of the wrong width."""
    names = layout.names
    filled = [row.cells for row in sample if trimmed(row.cells)]
    if filled and all(len(trimmed(c)) == len(names) + 1 and c[0].isdigit() for c in filled):
        names = ("", *names)  # R gives its row numbers no heading.
    if any(name.isdecimal() for role, name in chosen if role != "sheet"):  # Chosen by position.
        unique = [name if names.count(name) == 1 else "" for name in names]
        names = tuple(name or f"column {number}" for number, name in enumerate(unique, 1))
    columns = find_columns(names, chosen)
    require_chosen(chosen, columns, names, path)
    if repeated := [name for name in columns.values() if names.count(name) > 1]:
        raise InputError(f"{path} has more than one column named {repeated[0]!r}.")
    # Other repeated names get trailing spaces, so that a row's dictionary keeps every cell.
    names = tuple(n + " " * names[:i].count(n) if n else "" for i, n in enumerate(names))
    ends = {role: names.index(name) + 1 for role, name in columns.items()}
    # Trailing cells may be absent if we do not read them, or if no row has them.
    longest = max(map(len, filled), default=0)
    needed = max((e for role, e in ends.items() if role in SENTENCES or e <= longest), default=1)
    # GLUE's SNLI and MNLI rows have one to five annotators' labels before the gold one.
    votes = names.index("label1") if names[-1] == "gold_label" and "label1" in names else None
    for number, cells, _ in rows:
        kept = trimmed(cells)
        # In a table of one column, an empty cell is a row, and the header's word may be a text.
        if not cells or (len(names) > 1 and kept in ([], trimmed(list(layout.header)))):
            continue
        if votes is not None and len(names) != len(cells) > votes + 1:
            gold = kept[-1] if len(kept) > len(names) else cells[: len(names)][-1]
            cells = kept = [*cells[:votes], *[""] * (len(names) - votes - 1), gold]
        if len(cells) < max(needed, layout.fewest_cells) or len(kept) > len(names):
            raise InputError(
                f"{path}, line {number}: expected {len(names)} columns separated by "
                f"{layout.delimiter!r}, found {len(cells)}."
            )
        yield number, dict(itertools.zip_longest(names, cells[: len(names)], fillvalue=""))
