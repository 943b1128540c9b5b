"""Splits a text into sentences, and links each to the sentences that govern its meaning."""

import dataclasses
import re
from collections.abc import Iterator

from nli_jax.applications.grounding.layout import (
    COLON_END,
    SENTENCE_END,
    Block,
    Role,
    markdown,
    read_layout,
)
from nli_jax.applications.grounding.words import FUNCTION_WORDS

_PRONOUN = re.compile(
    r"\b([Hh]e|[Ss]he|[Ii]t|[Tt]hey|[Hh]im|[Hh]is|[Hh]er|[Ii]ts|[Tt]heir|[Tt]hem)\b"
    r"|^\W*(This|These|That|Those|Both|Neither|Such|There)\b"
)
_DENIAL = re.compile(
    r"(However, |But )?(([Tt]his|[Tt]hat|[Ii]t|[Tt]hese|[Nn]one of (this|that|it))\b"
    r"|[Tt]he (claim|rumou?r|allegation|report|story)).{0,60}\b(false|untrue|wrong|incorrect|myth"
    r"|true|not (so|the case)|denied|rejected|retracted|withdrawn|disproved|debunked|no longer"
    r"|not appl|appl\w+ only|only appl)|Except |Unless "
)
_ABOUT_LIST = re.compile(r"(?i)((none|neither|all) of )?(these|those|them|the above)\b")
_SHORT_TITLE = re.compile(r"\b[A-Z][a-z]{1,3}\.$")  # Such as "Supt.", which ends no sentence.
_MAY_BE_ABBREVIATION = re.compile(r"(?<![\w'\u2019])[^\W\d]{1,6}\.$")
_HTML_TAG = re.compile(r"</?(b|i|u|p|br|em|strong|su[bp]|span|div|li|[ou]l) ?/?>")
_LEADING_NAME = re.compile(
    r"([A-Z][\w.-]*)(( [A-Z][\w-]*){1,3}(?=('s)? [a-z])|(?='s | (is|was|has) ))"
)
_SPLIT_AT_ONCE = 10_000  # In characters.
_MOST_HEADINGS = 3  # Of those above a sentence, so many of the nearest govern it.


@dataclasses.dataclass(frozen=True, slots=True)
class TextSentence:
    """A sentence, heading, list item or table row, with its offsets in the text that it came from.

    `text` is what a model should read: it has no markup, citations or line breaks. The last four
    fields hold the numbers of other sentences, which this one cannot be understood without:

    - `headings`: the headings above it, outermost first.
    - `lead_ins`: the line that introduces its list or table, and the items that it is nested in.
    - `antecedents`: the sentences that a pronoun in it may point to, or that it continues.
    - `qualifiers`: a later sentence that answers it or denies it, such as "That is not true."
    """

    start: int
    end: int
    text: str
    role: Role
    headings: tuple[int, ...] = ()
    lead_ins: tuple[int, ...] = ()
    antecedents: tuple[int, ...] = ()
    qualifiers: tuple[int, ...] = ()

    @property
    def governors(self) -> tuple[int, ...]:
        """Returns the numbers of all those sentences, with the most important first."""
        return (*self.lead_ins, *self.qualifiers, *self.headings[::-1], *self.antecedents)


def split_sentences(text: str, longest: int, *, has_pages: bool) -> list[TextSentence]:
    """Returns the sentences of a text. One of over `longest` characters comes in several parts."""
    blanked, blocks = read_layout(text, has_pages=has_pages)
    found: list[TextSentence] = []
    headings: dict[int, int] = {}  # The sentence numbers of the open headings, by their level.
    lead_ins: dict[int, int] = {}  # And of the lines that lead into what follows, by list depth.
    columns: list[str] = []
    for block, before in zip(blocks, [None, *blocks], strict=False):
        if block.role == "heading":
            headings, lead_ins = {n: own for n, own in headings.items() if n < block.level}, {}
        elif block.role == "table header":
            columns = _cells(blanked[block.start : block.end])
        depth = _depth(block, before, found, lead_ins)
        lead_ins = {level: number for level, number in lead_ins.items() if level < depth}
        above = tuple(headings.values())[-_MOST_HEADINGS:]
        for place, (start, end, continues) in enumerate(_spans(blanked, block, longest)):
            raw = blanked[start:end]
            read = _table_row(columns, raw) if block.role == "table row" else _plain(raw)
            sentence = TextSentence(start, end, read, block.role, above, (*lead_ins.values(),))
            _mark_qualified(found, sentence)
            if found and block.role in ("prose", "item") and found[-1].role != "heading":
                sentence = _linked(sentence, found, continues, is_first=not place)
            found.append(sentence)
        if block.role == "heading":
            headings[block.level] = len(found) - 1
        elif block.role == "item" or not depth or COLON_END.search(found[-1].text[-9:]):
            lead_ins[depth] = len(found) - 1
    return found


def _depth(
    block: Block, before: Block | None, found: list[TextSentence], lead_ins: dict[int, int]
) -> int:
    """Returns how deep in lists a block stands. Lines that follow a colon are a list too."""
    if block.role == "heading":
        return 0
    if block.role != "prose" or block.level:
        return max(1, block.level)
    if before is None or before.role != "prose" or 0 not in lead_ins:
        return 0
    follows_colon = COLON_END.search(found[lead_ins[0]].text[-9:])
    return int(bool(follows_colon) and (lead_ins[0] == len(found) - 1 or not block.after_gap))


def _mark_qualified(earlier: list[TextSentence], sentence: TextSentence) -> None:
    """Links the sentences that `sentence` answers, denies or limits to it, in place.

    That is the sentence before it, or every item of a list that ends there.
    """
    if not earlier or sentence.role not in ("prose", "item"):
        return
    first, last = len(earlier) - 1, earlier[-1]
    if last.role == "item" and sentence.role == "prose" and _ABOUT_LIST.match(sentence.text):
        while first and earlier[first - 1].role == "item":
            first -= 1
    elif not (last.text.endswith("?") or _DENIAL.match(sentence.text)):
        return
    for number in range(first, len(earlier)):
        earlier[number] = dataclasses.replace(earlier[number], qualifiers=(len(earlier),))


def _linked(
    sentence: TextSentence, earlier: list[TextSentence], continues: bool, *, is_first: bool
) -> TextSentence:
    """Returns the sentence with its antecedents. `is_first` says that it opens its block."""
    before, number = earlier[-1], len(earlier) - 1
    if continues:  # The first part of a long sentence may have the "not" for all of it.
        is_cut = not SENTENCE_END.search(earlier[number - 1].text[-9:])
        first = before.antecedents[:1] if is_cut else ()
        return dataclasses.replace(sentence, antecedents=(*first, number))
    points_back = _PRONOUN.search(sentence.text[: 30 if is_first else 120])
    ends_in_title = _SHORT_TITLE.search(before.text[-6:])
    if before.text.endswith("?") or (not is_first and ends_in_title and not points_back):
        return dataclasses.replace(sentence, antecedents=(number,))
    if not points_back and (is_first or not _needs_topic(sentence.text)):
        return sentence
    # "Talia was founded in 2014. The firm makes sensors. It has ..." leads back to the name.
    if before.antecedents and _PRONOUN.match(before.text):
        return dataclasses.replace(sentence, antecedents=before.antecedents)
    topic = before.antecedents[:1] if _needs_topic(before.text) else ()
    return dataclasses.replace(sentence, antecedents=(*topic, number))


def _needs_topic(text: str) -> bool:
    """Says whether a sentence begins like "The company", or has no name, like "Sales rose"."""
    return bool(re.match(r"(The|This|That|These) [a-z]", text) or not re.search(r" [A-Z]", text))


def points_outside(sentence: TextSentence) -> bool:
    """Says whether a sentence begins as if its text had a sentence or a heading before it."""
    text = sentence.text
    is_cut_off = text[:1].islower() or _PRONOUN.search(text[:30])
    return bool(is_cut_off) and not sentence.governors


def stands_alone(sentences: list[TextSentence], number: int) -> bool:
    """Says whether a sentence follows a full stop and has a subject that is not a pronoun."""
    text, before = sentences[number].text, sentences[number - 1].text
    is_whole = before.endswith(".") and not _SHORT_TITLE.search(before[-6:])
    return is_whole and text[0].isupper() and not _PRONOUN.match(text)


def _spans(text: str, block: Block, longest: int) -> Iterator[tuple[int, int, bool]]:
    """Yields the offsets of a block's sentences, and whether each is a later part of a long one."""
    flat = re.sub(r"\s", " ", text[block.start : block.end])
    ends = _sentence_ends(flat) if block.role in ("prose", "item") else []
    parts = re.compile(  # A part ends at a comma if it can, and else at a space.
        rf"(?=\S)(.{{1,{longest}}}$|.{{{longest // 2},{longest - 1}}}[,;](?= )"
        rf"|.{{1,{longest}}}(?= )|.{{{longest}}})"
    )
    for start, end in zip([0, *ends], [*ends, len(flat)], strict=True):
        for place, part in enumerate(parts.finditer(flat[start:end].rstrip())):
            first = block.start + start + part.start()
            yield first, first + len(part[0].rstrip()), place > 0


def _sentence_ends(text: str) -> list[int]:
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


def _plain(raw: str) -> str:
    """Returns text without Markdown's inline marks, line breaks, or hyphens that split a word."""
    text = re.sub(r"(?<=[^\W\d])[-\u00ad][^\S\r\n]*[\r\n]\s*(?=[a-z])|[\u00ad\ufeff]", "", raw)
    text = re.sub(r" (?=[.,;:](?: |$))", "", " ".join(text.split()))
    if re.search(r"[*_`\[&<\\]", text):
        (inline,) = markdown().parseInline(text)
        tokens = [t for t in inline.children or () if not _HTML_TAG.fullmatch(t.content)]
        text = "".join(token.content for token in tokens).strip("*") or text
    return text


def _cells(row: str) -> list[str]:
    return [_plain(cell) for cell in re.split(r"(?<!\\)\|", row.strip().strip("|"))]


def _table_row(columns: list[str], row: str) -> str:
    """Returns a table's row as text in which each cell follows the name of its column."""
    cells = _cells(row)
    named = zip([*columns, *[""] * len(cells)], cells, strict=False)
    return ", ".join(f"{name}: {cell}".removeprefix(": ") for name, cell in named if cell)


def leading_name(text: str) -> str:
    """Returns the name that a sentence begins with, or "" if it begins with none."""
    found = _LEADING_NAME.match(text)
    return found[0] if found and found[1].lower() not in FUNCTION_WORDS else ""


def topic_of(sentences: list[TextSentence], number: int) -> str:
    """Returns the name that a sentence's opening pronoun leads back to, or "" if there is none."""
    text, antecedents = sentences[number].text, sentences[number].antecedents
    if antecedents and re.match("(It|Its|He|His|She|Her|They|Their|The (firm|company)) ", text):
        return leading_name(sentences[antecedents[0]].text)
    return ""


def as_prose(sentences: list[TextSentence], numbers: list[int]) -> str:
    """Joins some of a text's sentences, in order, so that none runs on into an unrelated one."""
    parts = []
    for number, next_number in zip(numbers, [*numbers[1:], None], strict=True):
        sentence, end = sentences[number], "."
        following = None if next_number is None else sentences[next_number]
        if following and number in (*following.headings, *following.lead_ins):
            end = ":"
        elif following and following.antecedents[-1:] == (number,) and following.text[0].islower():
            end = ""
        elif following and sentence.role == "item" and following.lead_ins == sentence.lead_ins:
            end = ";"
        if topic := topic_of(sentences, number):
            parts.append(f"{topic}:")  # Or a model may take the pronoun for any name that it reads.
        if SENTENCE_END.search(sentence.text[-9:]) or not end:
            parts.append(sentence.text)
        else:
            parts.append(sentence.text.rstrip(":;,") + end)
    return " ".join(parts)
