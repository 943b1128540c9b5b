"""Reads the layout of a text: its headings, list items, table rows and paragraphs.

The text may be Markdown, plain text with a sentence on each line, or lines wrapped by a PDF.
"""

import collections
import dataclasses
import functools
import itertools
import re
from typing import Any, Literal

from nli_jax.applications.grounding.words import FUNCTION_WORDS, OPEN_ENDED

Role = Literal["prose", "heading", "item", "table header", "table row", "code"]
SENTENCE_END = re.compile(r"[.!?\u2026\u3002\uff01\uff1f][\"'\u201d\u2019)\]*_\s]*$")
COLON_END = re.compile(r"[:\uff1a][*_\s]*$")
_PLAIN_HEADING_LEVEL = 7  # A short line that stands as a title ranks below Markdown's six levels.
_LINE = re.compile(r"([^\r\n]*)(?:\r\n|\r|\n|\Z)")
_MARKER = re.compile(
    r"[\s>]*(?:#{1,6}\s|(?P<item>[-*+\u2013]\s|[\u2022\u25aa\u25cf\u25e6\uf0b7]"
    r"|(?:\d{1,2}[.)]|\(?[a-z]\)|\([ivx\d]{1,4}\))\s)\s*(?=\S))?"
)
_SOURCE = r"(?:sources?|passages?|doc(?:ument)?s?|contexts?|refs?|chunks?)"
_CITATION = re.compile(
    rf"\[\^?(?:{_SOURCE}[ _:]*)?\d{{1,3}}(?:[-\u2013,;] ?\d{{1,3}})*\](?:\(\S{{1,500}}\))?"
    rf"|[(\[](?:see |from )?{_SOURCE}(?: ?#?\d[\d,;& and]{{0,20}}|:[^()\[\]\n]{{1,200}})[)\]]"
    r"|\u3010\d[^\u3011\n]{0,60}\u3011|\[citation needed\]",
    re.IGNORECASE,
)
_PAGE_LINE = re.compile(r"(?i)\bpage \d+ ?(of|/) ?\d+\b|^\W*(page|p\.) ?\d+\W*$|^- ?\d+ ?-$")
_LONGEST_WRAPPED_LINE = 130
_LONGEST_PAGE_HEADER = 80
_LONGEST_HEADING = 8  # In words.


@dataclasses.dataclass(slots=True)
class Block:
    """A line, or several lines that are one piece of text, with its offsets.

    `level` is a heading's level, or how deep in lists the block stands. `after_gap` says that a
    blank line precedes it.
    """

    start: int
    end: int
    role: Role = "prose"
    level: int = 0
    after_gap: bool = False


@functools.cache
def markdown() -> Any:
    """Returns the Markdown parser. Indented text is not code, since PDFs indent their prose."""
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").enable("table").disable(["code", "html_block", "reference"])


def read_layout(text: str, *, has_pages: bool) -> tuple[str, list[Block]]:
    """Returns the text with spaces in place of its markers and citations, and the text's blocks.

    Offsets are the same in both texts. If the text `has_pages`, page numbers and running headers
    are blanked too, and a sentence goes on across them.
    """
    lines = [line for line in _LINE.finditer(text) if line[0]]
    texts = [_CITATION.sub(lambda found: " " * len(found[0]), line[1]) for line in lines]
    blocks = [Block(*line.span(1)) for line in lines]
    _mark_markdown(text, blocks)
    for number in _page_furniture(texts) if has_pages else ():
        texts[number] = " " * len(texts[number])
    for number, (line, block) in enumerate(zip(texts, blocks, strict=True)):
        if block.role in ("prose", "heading") and (marker := _MARKER.match(line)):
            texts[number] = " " * marker.end() + line[marker.end() :]
            if marker["item"] and block.role == "prose":
                is_markdown = marker["item"][0] in "-*+0123456789"
                block.role, block.level = "item", max(1, block.level + (not is_markdown))
    joined = _join_wrapped_lines(blocks, texts)
    blanked = "".join(new + line[0][len(new) :] for new, line in zip(texts, lines, strict=True))
    _mark_plain_titles(blanked, joined)
    return blanked, joined


def _mark_markdown(text: str, lines: list[Block]) -> None:
    """Gives each line the role and the level that it has in Markdown."""
    tokens: list = []
    markdown().block.parse(re.sub(r"\r\n?", "\n", text), markdown(), {}, tokens)
    roles: dict[str, Role] = {
        "fence": "code",
        "tbody_open": "table row",
        "thead_open": "table header",
    }
    for token in tokens:
        for line in lines[slice(*token.map)] if token.map else ():
            if token.type == "list_item_open":
                line.level += 1
            elif token.type == "heading_open" and token.map[1] - token.map[0] <= 2:
                line.role, line.level = "heading", int(token.tag[1])
            elif token.type in roles:
                line.role = roles[token.type]


def _page_furniture(lines: list[str]) -> set[int]:
    """Returns the numbers of the lines that are page numbers, headers or footers."""
    filled = [number for number, line in enumerate(lines) if line.strip()]
    counts = collections.Counter(lines[number].strip() for number in filled)
    found: set[int] = set()
    for place, number in enumerate(filled):
        line = lines[number].strip()
        if _is_page_number(lines, number):
            found.add(number)
        if number in found or "\f" in lines[number]:  # A running header recurs on other pages.
            nearby = (n for n in filled[max(0, place - 2) : place + 3] if _may_be_header(lines[n]))
            found.update(n for n in nearby if counts[lines[n].strip()] > 1)
        if not _is_finished(line) and (_is_open(line) or len(line.split()) > 4):
            found.update(_interruption(lines, number, filled[place + 1 : place + 6]))
    return found


def _is_page_number(lines: list[str], number: int) -> bool:
    line = lines[number].strip()
    stands_alone = number > 1 and not "".join(lines[number - 1 : number + 2 : 2]).strip()
    is_marked = _may_be_header(line) and _PAGE_LINE.search(line)
    return bool(is_marked or (stands_alone and re.fullmatch(r"\d{1,3}", line)))


def _interruption(lines: list[str], unfinished: int, following: list[int]) -> list[int]:
    """Returns the lines of a page break that interrupts the sentence of the line `unfinished`."""
    between = list(itertools.takewhile(lambda n: _may_be_header(lines[n]), following))
    if len(between) == len(following):
        return []
    resumed = following[len(between)]
    has_break = any(not line.strip() or "\f" in line for line in lines[unfinished : resumed + 1])
    if lines[resumed].lstrip()[0].islower():
        return between if has_break else []
    is_numbered = any(_is_page_number(lines, number) for number in between)
    return between if is_numbered and _is_open(lines[unfinished]) else []


def _may_be_header(line: str) -> bool:
    """Says whether a line is as short and as unlike a sentence as a page's header is."""
    text, marker = line.strip(), _MARKER.match(line)
    if len(text) > _LONGEST_PAGE_HEADER or _is_finished(text):
        return False
    is_content = (marker and marker[0].strip()) or text[0].islower() or text[0] == "|"
    return bool(_PAGE_LINE.search(text)) or not (is_content or _is_open(text))


def _is_finished(line: str) -> bool:
    return bool(SENTENCE_END.search(line[-9:]) or COLON_END.search(line[-9:]))


def _is_open(line: str) -> bool:
    """Says whether a line ends where no sentence can, such as in a comma or a preposition."""
    last = line.rsplit(maxsplit=1)[-1]
    return last in OPEN_ENDED or last.endswith((",", "-", "\u00ad", "("))


def _join_wrapped_lines(lines: list[Block], texts: list[str]) -> list[Block]:
    """Returns the lines that have words, with those joined that continue a sentence."""
    widths = sorted(len(text.strip()) for text in texts if text.strip())
    is_wrapped = bool(widths) and widths[len(widths) * 19 // 20] <= _LONGEST_WRAPPED_LINE
    blocks: list[Block] = []
    previous = -2
    for number, (line, text) in enumerate(zip(lines, texts, strict=True)):
        if not re.search(r"[^\W_]", text):
            continue
        line.after_gap = previous < number - 1
        may_join = blocks and line.role == "prose" and blocks[-1].role in ("prose", "item")
        if may_join and _continues(texts[previous].strip(), text.strip(), line, is_wrapped):
            blocks[-1].end = line.end
        else:
            blocks.append(line)
        previous = number
    return blocks


def _continues(before: str, text: str, line: Block, is_wrapped: bool) -> bool:
    """Says whether the line `text` goes on with the sentence of the line `before` it."""
    if _is_finished(before):  # A full stop may be an abbreviation's, which the splitter decides.
        return not line.after_gap and before.endswith(".") and not text[0].isupper()
    if text[0].islower() or _is_open(before):
        return True
    opens_sentence = text.split(maxsplit=1)[0].lower() in FUNCTION_WORDS
    is_prose = len(before) > 30 and sum(word.islower() for word in before.split()) > 2
    return is_wrapped and is_prose and not opens_sentence and not line.after_gap


def _mark_plain_titles(text: str, blocks: list[Block]) -> None:
    """Marks the short lines after a gap as headings, or as list items if a colon leads to them."""
    follows_colon = False
    for block in blocks:
        line = text[block.start : block.end].strip()
        is_short = len(line) <= _LONGEST_PAGE_HEADER and len(line.split()) <= _LONGEST_HEADING
        is_plain = block.role == "prose" and not block.level and block.after_gap
        if not (is_plain and is_short) or _is_finished(line):
            follows_colon = block.role == "prose" and bool(COLON_END.search(line[-9:]))
        elif follows_colon:
            block.role, block.level = "item", 1
        elif block is not blocks[-1]:
            # Capitals or bold outrank a plain title, and that outranks a line like "Weight: 2 kg".
            rank = 2 if ": " in line else int(not (line.isupper() or line.startswith("**")))
            block.role, block.level = "heading", _PLAIN_HEADING_LEVEL + rank
