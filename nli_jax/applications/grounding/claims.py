"""Turns the sentences of an answer into claims that a model can check one at a time."""

import dataclasses
import re
from collections.abc import Iterator

from nli_jax.applications.grounding.layout import SENTENCE_END
from nli_jax.applications.grounding.references import polar_statement, resolve_pronoun
from nli_jax.applications.grounding.sentences import TextSentence, split_sentences
from nli_jax.applications.grounding.words import OPEN_ENDED, stems

_SOURCES = (
    r"(?:(?:the|these|this|your) )?(?:(?:given|provided|available|above|retrieved|three|two) )*"
    r"(?:passages?|sources?|documents?|contexts?|texts?|articles?|information|excerpts?)"
    r"(?: #?\d[\d,& and]{0,12}(?<=\d))?(?: (?:provided|given|above))?"
)
# Words around a claim that add nothing to it.
_FRAMING = re.compile(
    rf"^(?:(?:based on|according to|as (?:stated|mentioned|described|noted) in|from|in) {_SOURCES}"
    rf"(?: (?:in|from) {_SOURCES})?[,:]"
    rf"|{_SOURCES} (?:also )?(?:states?|says?|mentions?|notes?|explains?|reports?|suggests?) that"
    r"|(?:sure|certainly|of course|okay|however|therefore|additionally|in addition|moreover|also"
    r"|furthermore|overall|in (?:summary|conclusion|short)|meanwhile|finally|so|thus|sorry"
    r"|unfortunately|i(?:['\u2019]m| am) sorry|i apologi[sz]e)[,!](?: but)?"
    r"|(?:answer|summary|note|step \d+):|(?:please )?note that"
    r"|it(?:['\u2019]s| is) (?:important to note|worth noting) that) "
    rf"|,? \(?(?:according to|as (?:stated|mentioned|described|noted) in) {_SOURCES}\)?(?=[.,]|$)",
    re.IGNORECASE,
)
# A courtesy, an announcement, or a remark that the sources do not answer the question.
_NO_CLAIM = re.compile(
    r"(?:sure|certainly|of course|ok(?:ay)?|hello|hi|thanks|thank you|(?:good|great) question"
    r"|you['\u2019]re welcome|good luck|enjoy)(?: for \w+(?: \w+){0,2})?\W*$"
    r"|(?:i )?hope (?:this|that)|(?:please )?(?:let me know|feel free to (?:ask|reach out|let))"
    r"|if you have any (?:\w+ )?questions"
    r"|(?:i(?:['\u2019]d| would|['\u2019]m| am) )?(?:be )?(?:happy|glad) to help"
    r"|i can help|this information (?:can be found|is|comes) (?:in|from) "
    r"|here(?:['\u2019]s| is| are) (?:\w+ ){0,3}(?:summary|answer|overview|steps|list|how|what"
    r"|points|facts|details|instructions|ways|tips|reasons)\b"
    r"|i (?:do not|don['\u2019]t) (?:know|have)|i(?: am|['\u2019]m) (?:not sure|not able|unable)"
    r"|i (?:cannot|can['\u2019]t|could not|couldn['\u2019]t) "
    r"(?:answer|find|say|tell|provide|determine)"
    r"|unable to (?:answer|provide|determine)"
    rf"|(?:none of {_SOURCES}|{_SOURCES} (?:do|does|did)(?: not|n['\u2019]t)) (?:\w+ly )?"
    r"(?:say|mention|provide|specif|contain|give|state|answer|address|discuss)"
    rf"|there is (?:no|not enough) (?:\w+ )?(?:information|mention)\b.*\bin {_SOURCES}"
    r"|https?://\S+$",
    re.IGNORECASE,
)
_SOURCE_LIST = re.compile(r"(?i)(sources?|references?|citations?)( used| cited)?\W*?(:|$)")
_NEXT_CLAUSE = re.compile(r"(?:,? but|, and|, though|, although|;|:| \u2014) (?=\S+ \S+)")
_YES_OR_NO = re.compile(r"(?i)(yes|no)(?:\W*$|[,;:.!] | [-\u2013\u2014] )")
_ECHO = re.compile(r"(?i)(it|he|she|they|you|there|we|that) \w+(n['\u2019]t| not)?\W*$")
_SECTION_NAME = re.compile(
    r"(?i)(\w+ )?(summary|answer|overview|introduction|conclusions?|details|points|facts|notes?"
    r"|findings|steps?( \d+)?|takeaways|background|explanation|response|highlights|information)\W*$"
)
_ANNOUNCEMENT = re.compile(r"(?i)(here\b.*|\D*\b(following|these|as follows|below)( \w+){0,2}):$")
_HERE_ARE = re.compile(r"(?i)^here(['\u2019]s| is| are) ")
_NEGATION = re.compile(r"(?i)\b(not|no|never|except|exclu\w+|avoid)\b|n['\u2019]t\b")
_LONGEST_FRAGMENT = 4  # In words. A whole answer this short leans on the question.


@dataclasses.dataclass(frozen=True)
class Claim:
    """A sentence of an answer, with its offsets and the statements that must hold for it.

    Each statement is a tuple of readings, such as with either noun that "it" may point to. One
    supported reading supports the statement. Without statements, `note` says why there are none.
    """

    start: int
    end: int
    statements: tuple[tuple[str, ...], ...]
    note: str | None = None
    is_checkable: bool = True


def read_claims(answer: str, question: str, longest: int) -> Iterator[Claim]:
    """Yields a claim for each sentence of an answer. None has over `longest` characters."""
    sentences = split_sentences(answer, longest, has_pages=False)
    asked = [part.text for part in split_sentences(question, longest, has_pages=False)]
    question = next((text for text in reversed(asked) if text.endswith("?")), "".join(asked[-1:]))
    binding = _binding_lead_ins(sentences)
    texts = [_unframed(sentence.text) for sentence in sentences]  # As they are read in a prefix.
    earlier = [question] if question else []
    for number, sentence in enumerate(sentences):
        text = _assertion(sentence)
        statements: list[tuple[str, ...]] = []
        if polar := _YES_OR_NO.match(text):
            text = "" if _ECHO.match(rest := text[polar.end() :]) else _unframed(rest)
            statement = polar_statement(question, is_yes=polar[1].lower() == "yes")
            if statement or (question and not text):
                statements.append((statement or f"{question} {polar[1].capitalize()}.",))
            elif not text and len(sentences) == 1:
                note = 'A bare "Yes" or "No" cannot be checked without its question.'
                yield Claim(sentence.start, sentence.end, (), note, is_checkable=False)
                continue
        elif question and len(sentences) == 1 and 0 < len(text.split()) <= _LONGEST_FRAGMENT:
            text = f"{question} {text}"
        if number in binding:
            texts[number] = resolve_pronoun(texts[number], earlier)[0]
        if number in binding or _ANNOUNCEMENT.match(text) or _cites_sources(sentence, sentences):
            text = ""
        if text:
            readings = resolve_pronoun(text, earlier)
            prefix = _prefix(sentence, texts, binding)
            statements.append(tuple(_finished(prefix + reading) for reading in readings))
            earlier = [readings[0], *earlier[:2]]
        elif sentence.role == "heading" and not _SECTION_NAME.match(sentence.text):
            earlier = [sentence.text]
        note = "Code is not checked." if sentence.role == "code" else "It claims nothing by itself."
        yield Claim(sentence.start, sentence.end, tuple(statements), None if statements else note)


def _unframed(text: str) -> str:
    """Returns what a sentence asserts, without framing such as "According to the passage,"."""
    for _ in range(3):
        text = _FRAMING.sub("", text)
    if _NO_CLAIM.match(text):  # "The passages do not say, but it costs $5" still claims something.
        return _unframed(text[found.end() :]) if (found := _NEXT_CLAUSE.search(text)) else ""
    return text[:1].upper() + text[1:]


def _assertion(sentence: TextSentence) -> str:
    """Returns what a sentence asserts, which is nothing for a question, a title or code."""
    text = sentence.text
    words = text.split()
    is_statement = re.search(r"\d|\b(is|are|was|were|has|have|will|can)\b", text) and len(words) > 2
    is_title = not (is_statement or sum(word.islower() for word in words) > 3)
    if sentence.role in ("code", "table header") or (sentence.role == "heading" and is_title):
        return ""
    names_section = text.endswith(":") and _SECTION_NAME.match(text)
    return "" if names_section or text.endswith(("?", "\uff1f")) else _unframed(text)


def _cites_sources(sentence: TextSentence, sentences: list[TextSentence]) -> bool:
    """Says whether a line is part of a list of references, under a title such as "Sources:"."""
    above = [sentences[number] for number in (*sentence.headings[-1:], *sentence.lead_ins)]
    is_entry = sentence.role == "item" or bool(sentence.lead_ins) or _is_fragment(sentence)
    titles = (line for line in above if is_entry and _SOURCE_LIST.fullmatch(line.text))
    return bool(_SOURCE_LIST.match(sentence.text)) or any(titles)


def _is_fragment(sentence: TextSentence) -> bool:
    """Says whether a line is too incomplete to stand alone, as most items of a list are."""
    text = sentence.text
    is_short = len(text.split()) <= _LONGEST_FRAGMENT
    return is_short or text[0].islower() or not SENTENCE_END.search(text)


def _binding_lead_ins(sentences: list[TextSentence]) -> set[int]:
    """Returns the numbers of the lines that must be read with each item of the list below them.

    Such a line is negative, breaks off, or is completed by an item. Any other is checked alone.
    """
    found = set()
    for sentence in sentences:
        for number in sentence.lead_ins:
            text = sentences[number].text.rstrip(": ")
            is_open = (
                text.rsplit(" ", 1)[-1] in OPEN_ENDED or len(text.split()) <= _LONGEST_FRAGMENT
            )
            is_bound = is_open or _NEGATION.search(text) or _is_fragment(sentence)
            if is_bound and not SENTENCE_END.search(text):
                found.add(number)
    return found


def _prefix(sentence: TextSentence, texts: list[str], binding: set[int]) -> str:
    """Returns the heading and the lead-ins that a list item or a table row is read under."""
    above = [n for n in sentence.lead_ins if n in binding]
    if sentence.role in ("item", "table row") and _is_fragment(sentence):
        above = [*sentence.headings[-1:], *above]
    named = (texts[n] for n in above if stems(texts[n]) and not _SECTION_NAME.match(texts[n]))
    return "".join(_HERE_ARE.sub("", text).rstrip(":. ") + ": " for text in named)


def _finished(text: str) -> str:
    return text if SENTENCE_END.search(text) else text.rstrip(":;,") + "."
