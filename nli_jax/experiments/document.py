"""A report as blocks of plain text, and those as Markdown or as one HTML page."""

import base64
import html
import re
from collections.abc import Callable, Iterable, Sequence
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
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff;
       max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #c9d1d9 }
p { max-width: 50rem; color: #424a53 }
nav a { margin-right: 1.2rem }
div { overflow-x: auto; margin: 1rem 0 }
img { display: block; width: 100%; min-width: 44rem; max-width: 62rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 14px }
th, td { padding: .25rem .6rem; text-align: left; vertical-align: top }
th { border-bottom: 2px solid #57606a; vertical-align: bottom }
tbody tr:nth-child(even) { background: #f3f5f7 }
.number { text-align: right }
td.number { white-space: nowrap }
"""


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


def _html_table(table: Table) -> str:
    styles = [' class="number"' if column in table.numeric else "" for column in table.columns]

    def line(tag: str, cells: Sequence[str]) -> str:
        styled = zip(styles, map(html.escape, cells), strict=True)
        return f"<tr>{''.join(f'<{tag}{style}>{text}</{tag}>' for style, text in styled)}</tr>\n"

    head, body = line("th", table.columns), "".join(line("td", row) for row in table.rows)
    return f"<div><table>\n<thead>{head}</thead>\n<tbody>\n{body}</tbody></table></div>"


def to_html(title: str, blocks: Iterable[Block]) -> str:
    links, parts = [], []
    for number, block in enumerate(blocks):
        if isinstance(block, str):
            parts.append(f"<p>{html.escape(block)}</p>")
        elif isinstance(block, Heading):
            text = html.escape(block.text)
            parts.append(f'<h{block.level} id="part{number}">{text}</h{block.level}>')
            links += [f'<a href="#part{number}">{text}</a>'] if block.level == 2 else []
        elif isinstance(block, Table):
            parts.append(_html_table(block))
        else:
            source = f"data:image/svg+xml;base64,{base64.b64encode(block.draw().encode()).decode()}"
            parts.append(f'<div><img alt="{html.escape(block.description)}" src="{source}"></div>')
    title = html.escape(title)
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{title}</title>\n<style>{_STYLE}</style>\n<h1>{title}</h1>",
            f"<nav>{' '.join(links)}</nav>",
            *parts,
            "</html>\n",
        ]
    )
