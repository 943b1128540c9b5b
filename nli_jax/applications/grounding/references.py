"""Rewrites a pronoun or a bare "Yes" so that it can be checked alone, with the bundled parser."""

import functools
import re

from nli_jax.applications.grounding.words import OPEN_ENDED
from nli_jax.syntax.parsers import bundled_parser
from parser_port.parser import Parse
from parser_port.tokenizer import tokenize

_PRONOUN = re.compile(r"\b(?:(he|she|it|they)|(his|her|its|their))\b", re.IGNORECASE)
_EMPTY_IT = re.compile(
    r"(?i)it(?:['\u2019]s| (?:\w+ )?(?:is|was|be|seems|appears))"
    r"(?: \w+){0,3} (?:to|that|whether|if)\b"
    r"|it (?:\w+ )?(?:takes?|took|depends|rains|rained|snows|snowed)\b"
)
_AUXILIARY = re.compile(
    r"(?i)(is|are|was|were|am|do|does|did|has|have|had|can|could|will|would|shall|should|may|might"
    r"|must)\b(?!['\u2019])"
)
_PHRASE_PARTS = ("det", "amod", "compound", "flat", "nummod", "nmod", "case", "conj", "cc", "fixed")
_PARSED_TOKENS = 60
_LONGEST_SUBJECT = 14  # In words.
_SWAPPED_PERSON = {"I": "you", "my": "your", "me": "you", "am": "are", "Am": "Are"}


@functools.lru_cache(maxsize=64)
def _parse(text: str) -> Parse:
    """Parses the start of a text. A filler row fixes the shape, so one program is compiled."""
    return bundled_parser().parse([tokenize(text)[:_PARSED_TOKENS], ["."] * _PARSED_TOKENS])[0]


def warm_up_parser() -> None:
    """Loads the parser and compiles its program, which the first pronoun would wait for."""
    _parse.__wrapped__("Ready.")


def _phrase(parse: Parse, head: int) -> range:
    """Returns the token positions of a noun with its determiners, adjectives and name parts."""
    inside = {head}
    for _ in range(3):
        for position, (parent, label) in enumerate(zip(parse.heads, parse.labels, strict=True)):
            is_part = label.startswith(_PHRASE_PARTS) and (parent - 1 != head or label != "case")
            if parent - 1 in inside and is_part:
                inside.add(position)
    return range(min(inside), max(inside) + 1)


def _offsets(text: str, parse: Parse) -> list[tuple[int, int]]:
    spans, end = [], 0
    for token in parse.tokens:
        start = max(end, text.find(token, end))
        spans.append((start, end := start + len(token)))
    return spans


def _referents(text: str, pronoun: str) -> list[str]:
    """Returns the subject and the object of a sentence, if they agree with the pronoun."""
    parse, found = _parse(text), []
    spans, root = _offsets(text, parse), parse.heads.index(0)
    for position, (parent, label) in enumerate(zip(parse.heads, parse.labels, strict=True)):
        tag, words = parse.tags[position], _phrase(parse, position)
        is_fragment = position == root and not any(
            each.startswith("nsubj") for each in parse.labels
        )
        is_argument = parent - 1 == root and label.startswith(("nsubj", "obj"))
        if is_argument and label != "obj" and parse.tokens[position].lower() == pronoun:
            break  # The pronoun was not resolved there either.
        if not (is_fragment or is_argument) or tag[:2] != "NN" or parse.tags[words[0]] == "PRP$":
            continue
        is_plural = tag.endswith("S") or any(parse.labels[word] == "conj" for word in words)
        is_name = tag.startswith("NNP")
        if pronoun in ("he", "she", "his", "her"):
            agrees = tag != "NNS" and (is_name or label != "obj")
        else:  # A firm or a band may be "it" or "they".
            agrees = is_name or is_plural == (pronoun in ("they", "their"))
        if agrees:
            phrase = text[spans[words[0]][0] : spans[words[-1]][1]]
            found.append(re.sub(r"^(an?|the) ", "the ", phrase, flags=re.IGNORECASE))
    return found


def resolve_pronoun(text: str, earlier: list[str]) -> list[str]:
    """Returns the readings of a sentence that opens with a pronoun, with a noun in its place.

    `earlier` has the sentences before it, nearest first. The first of those that has a fitting
    subject or object gives them. A sentence without such a pronoun has itself as its one reading.
    """
    found = _PRONOUN.search(text)
    opening = text[: found.start()] if found else ""
    is_subject = not opening or (len(opening) < 40 and opening.endswith((", ", ": ")))
    if not found or not is_subject or _EMPTY_IT.match(text, found.start()):
        return [text]
    rest = re.sub(r"^['\u2019]s\b", " is", text[found.end() :])
    rest = re.sub(r"^['\u2019]re\b", " are", rest)
    for sentence in earlier:
        if nouns := _referents(sentence, found[0].lower()):
            readings = (opening + noun + ("'s" if found[2] else "") + rest for noun in nouns[:2])
            return [reading[0].upper() + reading[1:] for reading in readings]
    return [text]


def polar_statement(question: str, *, is_yes: bool) -> str | None:
    """Returns what "yes" or "no" asserts in answer to a question, or None if that is not clear.

    To "Is the shop open?", "no" asserts "The shop is not open."
    """
    question = re.sub(r"\b(I|my|me|[Aa]m)\b", lambda word: _SWAPPED_PERSON[word[0]], question)
    question = question.rstrip("? ")
    if not (auxiliary := _AUXILIARY.match(question)):
        return None
    verb, words = auxiliary[0].lower(), question[auxiliary.end() :].split()
    # The parser reads statements far better than questions, so each place for the verb is tried.
    subjects = {
        " ".join(words[:n]): " ".join(words[n:])
        for n in range(1, min(len(words), _LONGEST_SUBJECT))
        if words[n - 1] not in OPEN_ENDED and words[n] != "of"
        if not (words[n - 1][0].isupper() and words[n][0].isupper())  # A name is not split.
    }
    parses = [_parse(f"{subject} {verb} not {rest}.") for subject, rest in subjects.items()]
    lengths = {subject: len(tokenize(subject)) for subject in subjects}
    fitting = [
        s for s, p in zip(subjects, parses, strict=True) if _is_well_formed(p, verb, lengths[s])
    ]
    if not fitting:
        return None
    tags = [*_parse(question + "?").tags[1:], *[""] * max(lengths.values())]
    subject = min(fitting, key=lambda subject: tags[lengths[subject]] in ("NN", "NNS"))
    return (
        f"{subject[0].upper()}{subject[1:]} {verb}{'' if is_yes else ' not'} {subjects[subject]}."
    )


def _is_well_formed(parse: Parse, verb: str, position: int) -> bool:
    """Says whether the verb at `position` stands between a whole subject and its predicate."""
    root = parse.heads.index(0)
    links = list(zip(parse.heads, parse.labels, strict=True))[:position]
    outward = [(head - 1, label[:4]) for head, label in links if not 0 < head <= position]
    if outward not in ([(root, "nsub")], [(root, "expl")]) or parse.tags[position - 1] == "JJ":
        return False
    predicate = [tag for tag in parse.tags[position + 2 :] if tag != "RB"]
    if verb in ("is", "are", "was", "were", "has", "have", "had"):  # Not "The coffee is shop open".
        return predicate[0] not in ("NN", "NNS", "WDT", "CC") or len(predicate) == 2
    return predicate[0] == "VB"
