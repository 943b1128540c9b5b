"""Tells English sentences from others, since the parser and the rules know only English."""

import collections
import functools
import runpy
from collections.abc import Container, Sequence
from importlib import resources

_ONE_LETTER_WEIGHT = 0.4  # "A" and "I" are words in many languages.


@functools.cache
def _languages_by_stop_word() -> dict[str, set[str]]:
    """Maps each stop word to its languages. Reads spaCy's files, which is faster than importing."""
    found = collections.defaultdict(set)
    for language in resources.files("spacy.lang").iterdir():
        if (file := language / "stop_words.py").is_file():
            for word in runpy.run_path(str(file))["STOP_WORDS"]:
                found[word].add(language.name)
    return dict(found)


def is_english(tokens: Sequence[str], vocabulary: Container[str]) -> bool:
    """Returns whether a sentence has signs of English, and no other language has more signs.

    A sign of English is one of its stop words, a word in `vocabulary`, or one that ends in -ed. A
    sign of another language is one of its stop words, or a lower-case word with an accent.
    """
    english, others = 0.0, collections.Counter[str]()
    for word in map(str.lower, filter(str.isalpha, tokens)):
        languages = _languages_by_stop_word().get(word, set())
        is_known = len(word) > 2 and (word in vocabulary or word.removesuffix("s") in vocabulary)
        if "en" in languages:
            english += 1 if len(word) > 1 else _ONE_LETTER_WEIGHT
        else:
            english += is_known or word.endswith("ed")
            others.update(languages)
    accented = sum(token.isalpha() and token.islower() and not token.isascii() for token in tokens)
    return english > 0 and english >= accented + max(others.values(), default=0)


def is_surely_english(tokens: Sequence[str], vocabulary: Container[str]) -> bool:
    """Returns whether text is English by a stricter test than `is_english`, leaving out names.

    Unless it has a stop word of English alone, such as "the", most of its words must be known, and
    no language may have more stop words in it than English has.
    """
    languages, words = _languages_by_stop_word(), list(filter(str.isalpha, tokens))
    if any(map(str.islower, words)):  # Otherwise capitals do not mark the names.
        words = [w for w in words if w.islower() or "en" in languages.get(w.lower(), ())]
    words = list(map(str.lower, words))
    stop_words = collections.Counter(name for word in words for name in languages.get(word, ()))
    if any(len(word) > 2 and languages.get(word) == {"en"} for word in words):
        return is_english(words, vocabulary)
    known = sum(word in vocabulary or is_english([word], vocabulary) for word in words)
    return 2 * known > len(words) and stop_words["en"] == max(stop_words.values(), default=0)
