"""Defines what the rules read, a pair of trees, and what they conclude from it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nli_jax.syntax.tree import Tree, text_of


class Trees(NamedTuple):
    """Holds the trees of a hypothesis and of one sentence of its premise."""

    premise: Tree
    hypothesis: Tree


class Finding(NamedTuple):
    """Says whether a premise entails its hypothesis, how surely (above 0.5), and why.

    `marked` has the positions of the words that the reason is about, in each tree.
    """

    entails: bool
    confidence: float
    reason: str
    trees: Trees
    marked: tuple[Sequence[int], Sequence[int]] = ((), ())


def quoted(tree: Tree, positions: Iterable[int]) -> str:
    """Returns the words at `positions` in quotation marks, for use in a reason."""
    text = text_of(tree.words(sorted(positions))).strip(", ")
    return "'not'" if text.lower() in ("n't", "n\u2019t", "nt") else f"'{text}'"
