"""A report as blocks of plain text, and those as Markdown or as one HTML page."""

import base64
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple


class Heading(NamedTuple):
    level: int
    text: str


class Table(NamedTuple):
    """`numeric` names the columns that align right."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[str]


class Picture(NamedTuple):
    """`draw` gives SVG. Only the page has pictures."""

    description: str
    draw: Callable[[], str]


Block = str | Heading | Table | Picture
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")


def _literal(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _markdown_table(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(map(_literal, cells))} |"

    rule = "".join("|--:" if column in table.numeric else "|---" for column in table.columns)
    return "\n".join([line(table.columns), f"{rule}|", *map(line, table.rows)])


def to_markdown(blocks: Iterable[Block]) -> str:
    parts = []
    for block in blocks:
        if isinstance(block, str):
            parts.append(_literal(block))
        elif isinstance(block, Heading):
            parts.append(f"{'#' * block.level} {_literal(block.text)}")
        elif isinstance(block, Table):
            parts.append(_markdown_table(block))
    return "\n\n".join(parts) + "\n"


def to_html(title: str, blocks: Iterable[Block]) -> str:
    import jinja2

    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    pages.filters["base64"] = lambda text: base64.b64encode(text.encode()).decode()
    return pages.get_template("report.html").render(title=title, blocks=list(blocks))
