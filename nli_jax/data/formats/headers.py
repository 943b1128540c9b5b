"""Finds a table's header, or decides what its columns are without one."""

import itertools
import logging
import re
from collections.abc import Mapping
from typing import NamedTuple

from nli_jax.data.formats.columns import (
    EXPECTED,
    HINT,
    PREDICTED,
    SENTENCES,
    Chosen,
    find_columns,
    plain,
)
from nli_jax.data.labels import NLI_LABELS, standard_label, translations
from parser_port.errors import InputError

logger = logging.getLogger(__name__)
HEADER_LINES = 30  # A title may stand above the header.
Cells = list[str]
Top = Mapping[str, list[Cells]]  # A file's first rows, as each delimiter would split them.
_HEADING = re.compile(
    r"premise|hypo|sentence|text|statement|claim|evidence|passage|question|label|gold|relation",
    re.IGNORECASE,
)


class Layout(NamedTuple):
    """How a table is laid out: its delimiter, its columns, and the rows above its data.

    `names` has a name for every column, and `header` what the file calls them, if anything.
    """

    delimiter: str
    names: tuple[str, ...]
    rows_above: int
    header: tuple[str, ...] = ()


def trimmed(cells: Cells) -> Cells:
    return cells[: max((i for i, cell in enumerate(cells, 1) if cell.strip()), default=0)]


def possible_headers(top: Top) -> list[Layout]:
    """Every row that could be the header, from the top."""
    layouts = [
        Layout(delimiter, names, number, names)
        for delimiter, rows in top.items()
        for number, cells in enumerate(rows, 1)
        if (names := tuple(cell.strip() for cell in cells))
    ]
    return sorted(layouts, key=lambda layout: layout.rows_above)


def _are_labels(cells: Cells) -> bool:
    labels = set(filter(None, map(standard_label, cells)))
    return bool(labels) and all(
        x in NLI_LABELS or x.isdigit() for x in translations(labels).values()
    )


def _is_heading(rows: list[Cells]) -> bool:
    """Whether the first row names the columns, though not as we know them."""
    first = [cell.strip() for cell in rows[0]]
    if any(len(cell.split()) > 4 or re.search(r'"|[.?!]$', cell) for cell in first):
        return False
    columns = list(itertools.zip_longest(*rows, fillvalue=""))
    if any(_are_labels([cell]) and not cell.isdigit() for cell in first):
        return False
    above_labels = any(_are_labels([*c[1:]]) and not _are_labels([*c]) for c in columns)
    stops = [sum(cell.rstrip().endswith((".", "?", "!")) for cell in row) for row in rows[1:]]
    above_sentences = len(stops) > 1 and min(stops) > 1
    return above_labels or above_sentences or sum(bool(_HEADING.search(cell)) for cell in first) > 1


def _is_numbered(names: tuple[str, ...]) -> bool:
    """Whether the header is 0, 1, 2, ..., as pandas writes for columns without names."""
    own = names[1:] if names[0] == "" else names
    return own == tuple(map(str, range(len(own))))


def pairs_layout(top: Top, where: object, chosen: Chosen) -> Layout:
    positions = {role: int(name) for role, name in chosen if name.isdecimal()}
    by_name = tuple((role, name) for role, name in chosen if role not in positions)
    to_find = {*SENTENCES} - positions.keys() or dict(by_name).keys()
    for layout in possible_headers(top):
        known = find_columns(layout.names, by_name).keys() >= (to_find or {*SENTENCES})
        if len(layout.names) > 1 and (known or (positions and _is_numbered(layout.names))):
            return layout
    found = None
    if not to_find:
        found = _by_position(top, where, max(positions.values()))
    elif not by_name and positions.keys().isdisjoint(SENTENCES):
        found = _in_order(top, where)
    if found:
        return found
    wanted = " and ".join(name for _, name in chosen) or EXPECTED
    raise InputError(f"{where} has no header that names the columns {wanted}. {HINT}{_start(top)}")


def _start(top: Top) -> str:
    first = "\t".join(next(iter(top["\t"]), []))
    return f" It starts: {first.strip()[:80]!r}"


def _below_titles(rows: list[Cells]) -> tuple[int, list[Cells]]:
    above = sum(1 for _ in itertools.takewhile(lambda cells: len(trimmed(cells)) < 2, rows))
    return above, [trimmed(cells) for cells in rows[above:] if trimmed(cells)]


def _by_position(top: Top, where: object, width: int) -> Layout | None:
    """The user has numbered the columns."""
    for delimiter, all_rows in top.items():
        above, rows = _below_titles(all_rows)
        if rows and 2 * sum(len(cells) >= width - 1 for cells in rows) > len(rows):
            names = tuple(f"column {n + 1}" for n in range(max(width - 1, *map(len, all_rows))))
            header = tuple(cell.strip() for cell in rows[0]) if _is_heading(rows) else ()
            if header:
                logger.warning("The first row of %s, %r, is taken for a header.", where, header)
            return Layout(delimiter, names, above + bool(header), header)
    return None


def _in_order(top: Top, where: object) -> Layout | None:
    """SciTail's order: premise, hypothesis and perhaps a label."""
    for delimiter, all_rows in top.items():
        above, rows = _below_titles(all_rows)
        if not rows:
            continue
        first, width = rows[0], max(map(len, rows))
        labelled = len(first) > 2 and standard_label(first[2].strip(' "')) in NLI_LABELS
        spaced = [" " in cell.strip() for cell in first]
        heading = _is_heading(rows)
        # Without a known label, only tabs and sentences tell data from a strange header.
        bare = delimiter == "\t" and width < 4 and not above and (heading or not any(spaced[2:]))
        bare = bare and standard_label(first[1]) not in NLI_LABELS
        if not labelled and not (bare and any(spaced[:2]) and not first[0].isdigit()):
            continue
        width = len(first) if labelled else width
        names = (*SENTENCES, "label", *[""] * width)[:width]
        if heading:
            return _under_strange_header(first, names, where)
        if not (labelled and all(spaced[:2])):
            logger.warning(
                "%s seems to have no header, so its first row is a pair, in the order %s. "
                "--columns says otherwise, by names or positions.",
                *(where, ", ".join(names[:3])),
            )
        return Layout(delimiter, names, above)
    return None


def _under_strange_header(header: Cells, names: tuple[str, ...], where: object) -> Layout:
    telling = {"premise": "premise|evidence|passage", "hypothesis": "hypo|claim", "label": "label"}
    for cell, name in zip(header, names, strict=False):
        if any(role != name and re.search(w, cell, re.IGNORECASE) for role, w in telling.items()):
            raise InputError(f"It is not clear what {cell.strip()!r} in {where} holds. {HINT}")
    logger.warning(
        "The first row of %s is taken for a header, with %r as the premise and %r as the "
        "hypothesis. %s",
        *(where, header[0].strip(), header[1].strip(), HINT),
    )
    return Layout("\t", names, 1, tuple(cell.strip() for cell in header))


def predictions_layout(top: Top, where: object, chosen: Chosen) -> Layout:
    """Finds the layout of a file of predictions.

    A header has a column of labels. Without one, each line is a label, perhaps after an id.
    """
    by_name = tuple((role, name) for role, name in chosen if not name.isdecimal())
    for layout in sorted(possible_headers(top), key=lambda own: (own.rows_above, -len(own.names))):
        if layout.names == ("", "0") and not chosen:  # As pandas saves a series.
            return layout._replace(names=("index", "label"))
        found = find_columns(layout.names, by_name)
        predicted = any(PREDICTED.fullmatch(plain(name)) for name in layout.names)
        if predicted or "label" in found or ("id" in found and len(layout.names) > 1):
            return layout
    widths = {own: [len(cells) for cells in map(trimmed, top[own]) if cells] or [1] for own in top}
    delimiter = max(widths, key=lambda own: min(widths[own]))
    width = max(widths[delimiter])
    if width > 2 and not chosen:
        raise InputError(
            f"{where} has no header that names the columns id and label. Number them with "
            f"--prediction_columns=id=1,label=2.{_start(top)}"
        )
    names = tuple(f"column {n + 1}" for n in range(width)) if chosen else ("id", "label")[-width:]
    return Layout(delimiter, names, 0)
