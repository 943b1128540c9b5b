"""Finds where the sentences of a block end, and strips their markup."""

import re
from collections.abc import Iterator

from nli_jax.applications.grounding.layout import (
    Block,
    markdown,
)

_MAY_BE_ABBREVIATION = re.compile(r"(?<![\w'\u2019])[^\W\d]{1,6}\.$")
_HTML_TAG = re.compile(r"</?(b|i|u|p|br|em|strong|su[bp]|span|div|li|[ou]l) ?/?>")
_SPLIT_AT_ONCE = 10_000  # In characters.


def sentence_spans(text: str, block: Block, longest: int) -> Iterator[tuple[int, int, bool]]:
    """Yields the offsets of a block's sentences, and whether each is a later part of a long one."""
    flat = re.sub(r"\s", " ", text[block.start : block.end])
    ends = sentence_ends(flat) if block.role in ("prose", "item") else []
    parts = re.compile(  # A part ends at a comma if it can, and else at a space.
        rf"(?=\S)(.{{1,{longest}}}$|.{{{longest // 2},{longest - 1}}}[,;](?= )"
        rf"|.{{1,{longest}}}(?= )|.{{{longest}}})"
    )
    for start, end in zip([0, *ends], [*ends, len(flat)], strict=True):
        for place, part in enumerate(parts.finditer(flat[start:end].rstrip())):
            first = block.start + start + part.start()
            yield first, first + len(part[0].rstrip()), place > 0


def sentence_ends(text: str) -> list[int]:
    """Returns the offsets between a paragraph's sentences.

    A break after what may be an abbreviation, as in "approx. 40", is left out. A missed break only
    makes a passage longer, while a wrong one can cut off a "not".
    """
    ends, start = [], 0
    if not re.search(r"[.!?\u3002\uff01\uff1f\u0964\u061f].", text):
        return []
    is_cased = text != text.lower()
    for end in _possible_ends(text.replace("*", " ")):
        while text[end - 1] == "*":  # It opens the emphasis of the next sentence.
            end -= 1
        before, after = text[max(start, end - 40) : end].rstrip(), text[end : end + 80].lstrip()
        goes_on = after[:1].isdigit() or (is_cased and after[:1].islower())
        has_words = re.search(r"\w", text[start:end]) and re.search(r"\w", after)
        if has_words and not (goes_on and _MAY_BE_ABBREVIATION.search(before)):
            ends.append(start := end)
    return ends


def _possible_ends(text: str) -> Iterator[int]:
    """Yields the splitter's breaks. It gets the text in parts, since its time can be quadratic."""
    import sentencex

    start = 0
    while start < len(text):
        found = sentencex.get_sentence_boundaries("en", text[start : start + _SPLIT_AT_ONCE])
        ends = [start + sentence["end_index"] for sentence in found[:-1]]
        yield from ends
        is_last = start + _SPLIT_AT_ONCE >= len(text)
        start = ends[-1] if ends and not is_last else start + _SPLIT_AT_ONCE


def plain_text(raw: str) -> str:
    """Returns text without Markdown's inline marks, line breaks, or hyphens that split a word."""
    text = re.sub(r"(?<=[^\W\d])[-\u00ad][^\S\r\n]*[\r\n]\s*(?=[a-z])|[\u00ad\ufeff]", "", raw)
    text = re.sub(r" (?=[.,;:](?: |$))", "", " ".join(text.split()))
    if re.search(r"[*_`\[&<\\]", text):
        (inline,) = markdown().parseInline(text)
        tokens = [t for t in inline.children or () if not _HTML_TAG.fullmatch(t.content)]
        text = "".join(token.content for token in tokens).strip("*") or text
    return text


def table_cells(row: str) -> list[str]:
    return [plain_text(cell) for cell in re.split(r"(?<!\\)\|", row.strip().strip("|"))]


def table_row_text(columns: list[str], row: str) -> str:
    """Returns a table's row as text in which each cell follows the name of its column."""
    cells = table_cells(row)
    named = zip([*columns, *[""] * len(cells)], cells, strict=False)
    return ", ".join(f"{name}: {cell}".removeprefix(": ") for name, cell in named if cell)
