"""Filters out the sentences on which a rule could produce a wrong label or nonsense."""

import collections
import functools
import re
import runpy
from collections.abc import Container, Sequence
from importlib import resources

from nli_jax.syntax.made import word_lists
from nli_jax.syntax.made.tree import NOUNS, Tree

SHORTEST, LONGEST = 3, 30
_ONE_LETTER_WEIGHT = 0.4  # "A" and "I" are words in many languages.
_BLOCKING = frozenset(word_lists.NEGATIONS + word_lists.QUANTIFIERS + word_lists.CONDITIONS)
# Matches words like "doesn't" with a missing or odd apostrophe, which spaCy may not split.
_TYPED_NEGATION = re.compile(
    "n?t|noone|(do|does|dose|did|is|are|was|were|has|have|had|ca|could|wo|would|sha|should|must"
    "|need|might|ought|ai)(nt|tn)(ve)?"
)
_MARKS = frozenset('?"“”`()[]{}:;/—')
_DOUBTFUL_RELATIONS = frozenset(
    {"dep", "discourse", "dislocated", "expl", "goeswith", "list", "orphan", "parataxis"}
    | {"reparandum", "vocative", "csubj", "nsubj:outer"}
)
_EXPECTED_TAGS = {
    "nsubj": (*NOUNS, "PRP", "DT", "WDT", "WP"),
    "obj": (*NOUNS, "PRP", "DT", "WDT", "WP"),
    "det": ("DT",),
    "case": ("IN", "TO", "POS", "VBG"),
    "amod": ("JJ", "VBN", "VBG"),
}


def is_plain(tokens: Sequence[str]) -> bool:
    """Returns whether a sentence is a short statement that the rules can safely rearrange.

    It must have no negation, quantifier, condition, question or quotation.
    """
    words = {token.lower().replace("\u2019", "'") for token in tokens}
    return (
        SHORTEST <= len(tokens) <= LONGEST
        and not words & _BLOCKING
        and not any(_TYPED_NEGATION.fullmatch(re.sub(r"[\W\u02bc]", "", word)) for word in words)
        and not any(_MARKS.intersection(word) or word in ("--", "''", "...") for word in words)
    )


def is_doubtful(tree: Tree) -> bool:
    """Returns whether a tree shows signs of a wrong parse or of an ill-formed sentence.

    The signs are a relation used for fragments, a tag that does not fit its relation, crossing
    arcs, and a second subject or object.
    """
    for word in tree.positions:
        relation, tag, span = tree.relations[word], tree.tags[word], tree.span(word)
        if (
            relation in _DOUBTFUL_RELATIONS
            or tag in ("JJS", "RBS", "FW", "UH")
            or tag not in _EXPECTED_TAGS.get(relation, (tag,))
            or span[-1] - span[0] >= len(span)
            or len(tree.children(word, "nsubj", "nsubj:pass")) > 1
            or len(tree.children(word, "obj")) > 1
        ):
            return True
    return False


def is_symmetric(word: str) -> bool:
    """Returns whether a word is a verb, such as "meet", whose subject and object can be swapped."""
    stems = (word.lower().removesuffix(ending) for ending in ("", *word_lists.VERB_ENDINGS))
    return any(stem in word_lists.SYMMETRIC_STEMS for stem in stems)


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
