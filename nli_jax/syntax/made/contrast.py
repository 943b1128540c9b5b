"""What a rule is given, and what it gives."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

from nli_jax.syntax.made.phrases import Clause
from nli_jax.syntax.made.tree import Tree, Words


class Contrast(NamedTuple):
    """One hypothesis, with a premise that entails it and one that does not.

    Since both labels share the hypothesis, nothing in it can give the label away.
    """

    hypothesis: Words
    entailing: Words
    other: Words


# The second clause, if there is one, is from a sentence that has none of the first one's nouns.
Rule = Callable[[Clause, Clause | None, Random], Contrast | None]
SentenceRule = Callable[[Tree, Random], Contrast | None]
