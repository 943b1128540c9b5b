"""Filters out the sentences on which a rule could produce a wrong label or nonsense."""

import re
from collections.abc import Sequence

from nli_jax.syntax import word_lists
from nli_jax.syntax.tree import NOUNS, Tree

SHORTEST, LONGEST = 3, 30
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

    The signs are those of `Tree.is_malformed`, a relation used for fragments, and a tag that does
    not fit its relation.
    """
    return tree.is_malformed or any(
        relation in _DOUBTFUL_RELATIONS
        or tag in ("JJS", "RBS", "FW", "UH")
        or tag not in _EXPECTED_TAGS.get(relation, (tag,))
        for relation, tag in zip(tree.relations, tree.tags, strict=True)
    )


def is_symmetric(word: str) -> bool:
    """Returns whether a word is a verb, such as "meet", whose subject and object can be swapped."""
    stems = (word.lower().removesuffix(ending) for ending in ("", *word_lists.VERB_ENDINGS))
    return any(stem in word_lists.SYMMETRIC_STEMS for stem in stems)
