"""Finds a table's delimiter and header, and refuses a table whose layout is ambiguous."""

import itertools
import statistics
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from nli_jax.data.formats.columns import (
    EXPECTED,
    HINT,
    PREDICTED,
    ROLES,
    SENTENCES,
    ColumnChoices,
    find_columns,
    plain,
)
from nli_jax.data.labels import NLI_LABELS, standard_label, translations
from parser_port.errors import InputError

HEADER_LINES = 30  # A title may stand above the header.
ONE_COLUMN = "\0"  # The delimiter of a table with one column, in which a comma or tab is text.
Cells = list[str]
Top = Mapping[str, list[Cells]]  # A file's first rows, as each delimiter would split them.


class Layout(NamedTuple):
    """How to read a table: its delimiter, column names, number of rows to skip, and header row."""

    delimiter: str
    names: tuple[str, ...]
    rows_above: int
    header: tuple[str, ...] = ()
    fewest_cells: int = 1  # A row needs this many cells, and those of the columns with a role.


def trimmed(cells: Cells) -> Cells:
    """Returns the cells without the blank ones at the end."""
    return cells[: max((i for i, cell in enumerate(cells, 1) if cell.strip()), default=0)]


def first_row(top: Top) -> str:
    """Returns the start of a file's first non-blank row, quoted for an error message."""
    return repr(next(("\t".join(cells).strip() for cells in top["\t"] if trimmed(cells)), "")[:80])


def known_header(top: Top, where: object, knows: Callable[[tuple[str, ...]], Any]) -> Layout | None:
    """Returns the layout whose header is the first row that `knows` accepts, or None."""
    layouts = [
        Layout(delimiter if len(names) > 1 else ONE_COLUMN, names, number, names)
        for delimiter, rows in top.items()
        for number, cells in enumerate(rows, 1)
        if (names := tuple(cell.strip() for cell in cells))
    ]
    layouts.sort(key=lambda layout: (layout.rows_above, -len(layout.names)))
    if found := next((layout for layout in layouts if knows(layout.names)), None):
        above = [[], *top.get(found.delimiter, top["\t"])][found.rows_above - 1]
        if sum(map(bool, above)) >= sum(map(bool, found.names)) and not above[0].startswith("#"):
            raise InputError(
                f"{where} has rows above its header, {found.names[:4]}, that may be data. Put the "
                "header first, or leave a blank line between a title and the header."
            )
    return found


def _are_labels(cells: Iterable[str], numbers: bool = False) -> bool:
    """Returns whether the labels in `cells` are all NLI labels, or digits if `numbers` is set."""
    labels = translations(filter(None, (standard_label(c.strip(' "')) for c in cells))).values()
    return bool(labels) and all(x in NLI_LABELS or (numbers and x.isdigit()) for x in labels)


def _has_header(
    rows: list[Cells], places: list[int], where: object, header_option: str | None
) -> bool:
    """Returns whether the first row is a header, or raises InputError if that is unclear.

    A header has no sentence, and tops a column of labels or numbers without being a label itself. A
    data row resembles the rows below in its text columns, whose 0-based positions are `places`.
    """
    if header_option:
        return header_option == "yes"
    first, *others = ([cells[n].strip() for n in places if n < len(cells)] for cells in rows)
    has_sentence = any(c.endswith((".", "?", "!")) or len(c.split()) > 4 for c in first)
    columns = itertools.zip_longest(*rows, fillvalue="")
    above_labels = any(_are_labels(c[1:], True) and not _are_labels(c, True) for c in columns)

    def prose_score(texts: Cells) -> int:
        return sum((" " in text) + text.endswith((".", "?", "!")) for text in texts)

    stands_out = bool(others) and prose_score(first) < statistics.median(map(prose_score, others))
    if has_sentence == above_labels and (above_labels or stands_out):
        raise InputError(
            f"The first row of {where}, {rows[0][:4]}, may be a header or data. Name the columns "
            "by it, or number them from 1 and add header=yes or header=no, as in "
            "--columns=premise=1,hypothesis=2,header=no (for texts, --column=1,header=no)."
        )
    return above_labels


def _candidate_tables(top: Top) -> Iterable[tuple[str, int, list[Cells]]]:
    """Yields (delimiter, number of title lines, rows) for each delimiter that splits most rows."""
    for delimiter, rows in top.items():
        above = sum(1 for _ in itertools.takewhile(lambda cells: len(trimmed(cells)) < 2, rows))
        filled = [cells for cells in rows[above:] if trimmed(cells)]
        if 2 * sum(len(cells) > 1 for cells in filled) >= len(filled) > 0:
            yield delimiter, above, list(map(trimmed, filled))


def numbered_layout(top: Top, where: object, texts: list[int], header_option: str | None) -> Layout:
    """Returns the layout of a table whose text columns the user gave as positions from 1."""
    whole_lines = [["\t".join(cells)] for cells in top["\t"] if trimmed(cells)]
    tables = [table for table in _candidate_tables(top) if max(map(len, table[2])) >= max(texts)]
    if texts == [1]:  # Then a first line without the delimiter is a text, not a title.
        tables = [t for t in tables if not t[1] and len({len(cells) for cells in t[2]}) == 1]
    delimiter, above, rows = [*tables, (ONE_COLUMN, 0, whole_lines)][0]
    has_header = _has_header(rows, [number - 1 for number in texts], where, header_option)
    width = max(map(len, top.get(delimiter, rows)))
    header = tuple(cell.strip() for cell in rows[0]) if has_header else ()
    # With a 0 among them, the numbers are names: pandas heads unnamed columns 0, 1, ...
    names = header if 0 in texts else tuple(f"column {n + 1}" for n in range(width))
    return Layout(delimiter, names, above + has_header, header)


def pairs_layout(top: Top, where: object, chosen: ColumnChoices) -> Layout:
    """Finds the layout of a table of pairs, by its header, column numbers or SciTail's order."""
    header_option = dict(chosen).get("header")
    numbers = {role: int(name) for role, name in chosen if role in ROLES and name.isdecimal()}
    by_name = tuple((role, name) for role, name in chosen if role in ROLES - numbers.keys())
    to_find = {*SENTENCES} - numbers.keys() or dict(by_name).keys() or {*SENTENCES}
    if header_option != "no" and (
        found := known_header(top, where, lambda row: find_columns(row, by_name).keys() >= to_find)
    ):
        return found
    if numbers.keys() >= {*SENTENCES} and not by_name:
        header_option = "yes" if 0 in numbers.values() else header_option
        return numbered_layout(top, where, [numbers[role] for role in SENTENCES], header_option)
    for delimiter, above, rows in _candidate_tables(top) if not by_name and not numbers else ():
        third = [cells[2] for cells in rows if len(cells) > 2]
        in_scitails_order = len(rows[0]) > 2 and _are_labels(third[:1]) and _are_labels(third)
        may_lack_header = in_scitails_order or header_option == "no"
        if may_lack_header and not _has_header(rows, [0, 1], where, header_option):
            names = (*SENTENCES, "label", *[""] * len(rows[0]))[: max(map(len, rows))]
            return Layout(delimiter, names, above)
    wanted = " and ".join(name for _, name in by_name) or EXPECTED
    raise InputError(
        f"{where} has no header that names the columns {wanted}. It starts: {first_row(top)}. "
        f"{HINT} Without a header, number them: --columns=premise=1,hypothesis=2,label=3."
    )


def predictions_layout(top: Top, where: object, chosen: ColumnChoices) -> Layout:
    """Finds the layout of a predictions file. Without a header, a line is `label` or `id,label`."""
    by_name = tuple(entry for entry in chosen if not entry[1].isdecimal())

    def knows(names: tuple[str, ...]) -> bool:
        roles = find_columns(names, by_name)
        is_series = names == ("", "0")  # The header of a saved pandas Series.
        predicted = any(PREDICTED.fullmatch(plain(name)) for name in names)
        return predicted or is_series or "label" in roles or ("id" in roles and len(names) > 1)

    if found := known_header(top, where, knows):
        return found._replace(names=("index", "label")) if found.names == ("", "0") else found
    delimiter, _, rows = next(iter(_candidate_tables(top)), (ONE_COLUMN, 0, [[""]]))
    if (width := max(map(len, rows))) > 2 and len(by_name) == len(chosen):
        raise InputError(
            f"{where} has no header that names the columns id and label. Number them with "
            f"--prediction_columns=id=1,label=2. It starts: {first_row(top)}"
        )
    numbered = tuple(f"column {n + 1}" for n in range(width))
    names = numbered if len(by_name) < len(chosen) else ("id", "label")[-width:]
    return Layout(delimiter, names, int(("header", "yes") in chosen))
