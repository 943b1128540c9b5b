"""Joins chosen sentences into the premise that a model reads."""

import re

from nli_jax.applications.grounding.layout import (
    SENTENCE_END,
)
from nli_jax.applications.grounding.sentences import TextSentence
from nli_jax.applications.grounding.words import FUNCTION_WORDS

_LEADING_NAME = re.compile(
    r"([A-Z][\w.-]*)(( [A-Z][\w-]*){1,3}(?=('s)? [a-z])|(?='s | (is|was|has) ))"
)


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
