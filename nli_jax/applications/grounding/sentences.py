"""Splits a text into sentences, and links each to the sentences that govern its meaning."""

import dataclasses
import re

from nli_jax.applications.grounding.layout import (
    COLON_END,
    SENTENCE_END,
    Block,
    Role,
    read_layout,
)
from nli_jax.applications.grounding.splitting import (
    plain_text,
    sentence_spans,
    table_cells,
    table_row_text,
)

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
_MOST_HEADINGS = 3  # Only the nearest headings above a sentence govern it.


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
            headings, lead_ins = (
                {level: n for level, n in headings.items() if level < block.level},
                {},
            )
        elif block.role == "table header":
            columns = table_cells(blanked[block.start : block.end])
        depth = _depth(block, before, found, lead_ins)
        lead_ins = {level: number for level, number in lead_ins.items() if level < depth}
        above = tuple(headings.values())[-_MOST_HEADINGS:]
        for place, (start, end, continues) in enumerate(sentence_spans(blanked, block, longest)):
            raw = blanked[start:end]
            read = table_row_text(columns, raw) if block.role == "table row" else plain_text(raw)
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
