"""Renders a document of paragraphs, headings and tables as text, Markdown, HTML or LaTeX."""

import html
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple


class Heading(NamedTuple):
    """A section heading, where level 1 is the document's title."""

    level: int
    text: str


class Table(NamedTuple):
    """A table of text cells under column headings. The `numeric` columns are aligned right."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[str]


class Picture(NamedTuple):
    """A picture that appears only in HTML output. `draw` returns its SVG source."""

    description: str
    draw: Callable[[], str]


Block = str | Heading | Table | Picture
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
)
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")


def to_text(table: Table) -> str:
    """Returns a table as aligned text for a terminal, with any control characters replaced."""
    lines = [
        ["".join(letter if letter.isprintable() else "\ufffd" for letter in cell) for cell in row]
        for row in (table.columns, *table.rows)
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    sides = [">" if column in table.numeric else "<" for column in table.columns]
    layout = [f"{side}{width}" for side, width in zip(sides, widths, strict=True)]
    return "\n".join("  ".join(map(format, line, layout)).rstrip() for line in lines)


def _escape_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _markdown_table(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(map(_escape_markdown, cells))} |"

    rule = "".join("|--:" if column in table.numeric else "|---" for column in table.columns)
    return "\n".join([line(table.columns), f"{rule}|", *map(line, table.rows)])


def to_markdown(blocks: Iterable[Block]) -> str:
    """Returns the blocks as Markdown, with markup in their text escaped and pictures left out."""
    parts = []
    for block in blocks:
        if isinstance(block, str):
            parts.append(_escape_markdown(block))
        elif isinstance(block, Heading):
            parts.append(f"{'#' * block.level} {_escape_markdown(block.text)}")
        elif isinstance(block, Table):
            parts.append(_markdown_table(block))
    return "\n\n".join(parts) + "\n"


def _html_table(table: Table) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        sides = ("right" if column in table.numeric else "left" for column in table.columns)
        both = zip(sides, map(html.escape, cells), strict=True)
        return "".join(f'<{tag} style="text-align: {side}">{cell}</{tag}>' for side, cell in both)

    body = "".join(f"<tr>{line('td', row)}</tr>" for row in table.rows)
    return (
        f"<table><thead><tr>{line('th', table.columns)}</tr></thead><tbody>{body}</tbody></table>"
    )


def to_html(blocks: Iterable[Block]) -> str:
    """Returns paragraphs and tables as HTML for a notebook, with their text escaped."""
    parts = (
        _html_table(b) if isinstance(b, Table) else f"<p>{html.escape(str(b))}</p>" for b in blocks
    )
    # These classes keep MathJax from reading "$5 or $6" as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _escape_latex(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)


def _latex_table(table: Table, caption: str) -> str:
    def line(cells: Iterable[str]) -> str:
        # The braces keep a row that starts with [ or * from being read as part of the last \\.
        return "{}" + " & ".join(map(_escape_latex, cells)) + r" \\"

    alignment = "".join("r" if column in table.numeric else "l" for column in table.columns)
    opening = [r"\begin{table}", r"\centering", rf"\caption{{{_escape_latex(caption)}}}"]
    # Wide tables shrink to the line, and narrow ones keep their size.
    opening += [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
    body = [r"\toprule", line(table.columns), r"\midrule", *map(line, table.rows), r"\bottomrule"]
    return "\n".join(
        [*opening, rf"\begin{{tabular}}{{{alignment}}}", *body, r"\end{tabular}}", r"\end{table}"]
    )


def to_latex(blocks: Iterable[Block]) -> str:
    """Returns the tables as LaTeX, each captioned with the heading and text above it."""
    parts, caption = [r"% Needs \usepackage{booktabs,graphicx}."], ""
    for block in blocks:
        if isinstance(block, Heading):
            caption = f"{block.text}."
        elif isinstance(block, Table):
            parts.append(_latex_table(block, caption))
            caption = ""
        elif isinstance(block, str) and caption:
            caption += f" {block}"
        elif isinstance(block, str):
            parts.append(f"% {' '.join(block.split())}")
    return "\n\n".join(parts) + "\n"
