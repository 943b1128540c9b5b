"""spaCy's rule-based English tokenizer, which the original code used."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")
_UNBROKEN = re.compile(r"\S{256}")  # spaCy's time grows with the square of such a run.
# Up to a blank line, a list's next item, or a stop of a script that has no spaces.
_BLOCK = re.compile(r"\S.*?(?:(?=\n[^\S\n]*(?:\n|[-*\u2022] ))|(?<=[\u3002\uff01\uff1f])|\Z)", re.S)
_MOST_WORDS = 30_000  # spaCy remembers each word, so a long stream needs a new tokenizer at times.


@functools.cache
def _english() -> Any:
    import spacy

    return spacy.blank("en").tokenizer


def well_formed(text: str) -> str:
    """Replaces lone surrogates, which JSON and the shell let through and UTF-8 cannot hold."""
    return _SURROGATE.sub("\ufffd", text)


def tokenize(text: str, enough: int | None = None) -> list[str]:
    """Splits a text into tokens.

    With `enough`, a text that has more tokens than that may lose some of the later ones.
    """
    if len(_english().vocab) > _MOST_WORDS:
        _english.cache_clear()
    text = _UNBROKEN.sub(r"\g<0> ", well_formed(text))
    if enough and len(parts := text.split(maxsplit=enough + 2)) > enough + 2:
        text = text.removesuffix(parts[-1])
    return [token.text for token in _english()(text) if not token.is_space]


def sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each sentence starts and ends. All but the space between them is in one."""
    from spacy.pipeline import Sentencizer

    split = Sentencizer()
    for block in _BLOCK.finditer(text):
        broken = _UNBROKEN.sub(lambda run: run[0][:-1] + "\n", block[0])  # Of the same length.
        starts = [sentence.start_char for sentence in split(_english()(broken)).sents]
        for start, end in itertools.pairwise([*starts, len(broken)]):
            if (part := block[0][start:end]).strip():
                first = block.start() + start + len(part) - len(part.lstrip())
                yield first, first + len(part.strip())
