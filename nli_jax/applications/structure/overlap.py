"""Compares the words of two sentences, whatever their order and their endings."""

from collections.abc import Iterable, Sequence

from nli_jax.applications.grounding.words import stem
from nli_jax.syntax.word_lists import listed

# A passive, a relative clause or a change of tense brings these in, with no new content.
_FREE_WORDS = frozenset(
    listed("a an the is are was were been being by who whom which that and . ,")
)
_MOST_LEFT_OUT = 14  # In words. With more, the trees were wrong more often than the checkpoint.


def word_key(word: str) -> str:
    """Returns what is compared of a word: its stem, or the whole of a number."""
    return stem(word.lower()) if word.isalpha() else word.lower()


def content_keys(words: Iterable[str]) -> set[str]:
    """Returns the keys of the words that are not articles, auxiliaries or the like."""
    return {word_key(word) for word in words if word.lower() not in _FREE_WORDS}


def has_same_words(premise: Sequence[str], hypothesis: Sequence[str]) -> bool:
    """Returns whether the premise has every word of the hypothesis, and not many more."""
    is_close = premise != hypothesis and len(premise) - len(hypothesis) <= _MOST_LEFT_OUT
    wanted = content_keys(hypothesis)
    return is_close and len(wanted) > 1 and wanted <= content_keys(premise)
