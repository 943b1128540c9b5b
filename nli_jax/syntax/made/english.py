"""Tells English sentences from others, on which the parser and the rules would make nonsense."""

import collections
import functools
import runpy
from collections.abc import Container, Sequence
from importlib import resources

_WEIGHT_OF_A_LETTER = 0.4  # "A" and "I" are words in many languages.


@functools.cache
def _languages_by_stop_word() -> dict[str, set[str]]:
    """Reads spaCy's stop words from their files, since its languages are slow to import."""
    found = collections.defaultdict(set)
    for language in resources.files("spacy.lang").iterdir():
        if (file := language / "stop_words.py").is_file():
            for word in runpy.run_path(str(file))["STOP_WORDS"]:
                found[word].add(language.name)
    return dict(found)


def is_english(tokens: Sequence[str], vocabulary: Container[str]) -> bool:
    """Says whether a sentence has a sign of English, and no more signs of any other language.

    A sign of English is one of its stop words, a word in `vocabulary`, or one that ends in -ed. A
    sign of another language is one of its stop words, or a lower-case word with an accent.
    """
    english, others = 0.0, collections.Counter[str]()
    for word in map(str.lower, filter(str.isalpha, tokens)):
        languages = _languages_by_stop_word().get(word, set())
        is_known = len(word) > 2 and any(
            own in vocabulary for own in (word, word.removesuffix("s"))
        )
        if "en" in languages:
            english += 1 if len(word) > 1 else _WEIGHT_OF_A_LETTER
        else:
            english += is_known or word.endswith("ed")
            others.update(languages)
    accented = sum(token.isalpha() and token.islower() and not token.isascii() for token in tokens)
    return english > 0 and english >= accented + max(others.values(), default=0)
