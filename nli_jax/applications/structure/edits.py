"""Finds the phrase in which two sentences differ, and whether it narrows or widens the meaning."""

import difflib
import enum
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nli_jax.applications.structure.findings import Trees
from nli_jax.syntax.polarity import may_be_operator
from nli_jax.syntax.tree import Tree
from nli_jax.syntax.word_lists import HEDGING_ADVERBS, UNSAFE_ADJECTIVES, listed

# In a downward context these words add emphasis at most: "not any dog" is "not a dog".
_EMPTY = listed("a an some any ever yet even really actually anymore whatsoever")
_SAME_WORD = {"n't": "not", "nt": "not", "ca": "can", "wo": "will", "'m": "am", "'re": "are"}
_MODIFIERS = ("amod", "compound", "nummod", "advmod", "nmod", "obl", "acl", "advcl")
# A phrase that is, or opens with, one of these words need not pick out a part of what it modifies.
_NOT_RESTRICTIVE = HEDGING_ADVERBS + UNSAFE_ADJECTIVES
_NOT_RESTRICTIVE += listed(
    "almost nearly about approximately roughly very too so quite more less only just also either "
    "indeed however still then now else except but besides including despite instead rather "
    "according as than unlike because until unless if"
)


class Change(enum.IntEnum):
    """What the hypothesis's phrase means beside the premise's. Negating a value reverses it."""

    WIDER = 1
    NARROWER = -1


class Edit(NamedTuple):
    """Holds the positions of a phrase of the premise, and of what the hypothesis has in its place.

    One of the two may be empty. `change` is None unless the tree alone shows it.
    """

    removed: range
    added: range
    change: Change | None = None


def _compared_words(tokens: Sequence[str]) -> dict[int, str]:
    """Returns the words that count when two sentences are compared, by position."""
    words = [token.lower().replace("\u2019", "'") for token in tokens]
    neighbours = zip(["", *words], words, [*words[1:], ""], strict=False)
    return {
        position: _SAME_WORD.get(word, word)
        for position, (before, word, after) in enumerate(neighbours)
        if any(map(str.isalnum, word)) and "at all" not in (f"{before} {word}", f"{word} {after}")
        if word not in _EMPTY or after in ("few", "little")
    }


def difference(premise: Sequence[str], hypothesis: Sequence[str]) -> Edit | None:
    """Returns the edit that turns one list of tokens into the other, if a single one does.

    Pairs with several edits are mostly paraphrases, on which the rules did more harm than good.
    """
    old, new = _compared_words(premise), _compared_words(hypothesis)
    matcher = difflib.SequenceMatcher(None, list(old.values()), list(new.values()), autojunk=False)
    kinds = matcher.get_opcodes()
    edits = [bounds for kind, *bounds in kinds if kind != "equal"]
    if len(edits) != 1 or len(kinds) == 1:
        return None

    def span(words: dict[int, str], start: int, end: int) -> range:
        positions = [*words, max(words) + 1]
        return range(positions[start], positions[end - 1] + 1 if end > start else positions[start])

    return Edit(span(old, *edits[0][:2]), span(new, *edits[0][2:]))


def tops(tree: Tree, span: range) -> list[int]:
    """Returns the words of a span whose heads lie outside it, without punctuation."""
    return [w for w in span if tree.heads[w] not in span and tree.relations[w] != "punct"]


def conjunction(tree: Tree, span: range) -> str | None:
    """Returns the conjunction, such as "or", if the span is one conjunct of a coordination."""
    for word in (span[0], span[-1]):
        if tree.lower(word) in ("and", "or", "nor", "but"):
            return tree.lower(word)
    first = next(iter(tops(tree, span)), span[0])
    first = tree.heads[first] if tree.relations[first] == "conj" else first
    if {word in span for word in (first, *tree.children(first, "conj"))} != {True, False}:
        return None
    found = (tree.dependent_words(other, "cc") for other in tree.children(first, "conj"))
    is_whole = all(tree.relations[w] == "conj" or w == first for w in tops(tree, span))
    return next((words[0] for words in found if words and is_whole), None)


def may_restrict(tree: Tree, span: range) -> bool:
    """Says whether a span is free of hedges, degree words and words like "fake" and "except"."""
    words = tops(tree, span)
    words += [child for word in words for child in tree.children(word, "case", "mark")]
    return not any(tree.lower(word) in _NOT_RESTRICTIVE for word in words if word in span)


def _effect_of_adding(tree: Tree, span: range) -> Change | None:
    """Returns how a phrase changes the sentence without it, or None if the tree does not show."""
    if not may_restrict(tree, span):
        return None
    if joined_by := conjunction(tree, span):
        if joined_by in ("or", "nor"):
            return Change.WIDER
        # "She does not like cats and dogs" may deny both, or only the two together.
        conjuncts = (word for word in tree.positions if tree.relations[word] == "conj")
        nearest = min(conjuncts, key=lambda word: abs(word - span[0]), default=span[0])
        is_predicate = tree.tags[nearest].startswith(("VB", "JJ", "RB"))
        return Change.NARROWER if joined_by == "and" and is_predicate else None
    heads_other_words = any(
        tree.relations[child] not in ("punct", "det") and not may_be_operator(tree.lower(child))
        for word in span
        for child in tree.children(word)
        if child not in span
    )
    modifies = all(tree.relations[word].startswith(_MODIFIERS) for word in tops(tree, span))
    return Change.NARROWER if modifies and not heads_other_words else None


def _placements(tree: Tree, span: range) -> Iterator[range]:
    """Yields the spans whose removal leaves the same words, as in "the dog in the park"."""
    yield span
    for step in (-1, 1):
        shifted = span
        while True:
            gained = shifted[0] - 1 if step < 0 else shifted[-1] + 1
            lost = shifted[-1] if step < 0 else shifted[0]
            if gained not in tree.positions or tree.lower(gained) != tree.lower(lost):
                break
            yield (shifted := range(shifted.start + step, shifted.stop + step))


def find_edit(trees: Trees) -> Edit | None:
    """Returns the one edit between two trees, with its change if it only adds or removes words."""
    edit = difference(trees.premise.tokens, trees.hypothesis.tokens)
    if not edit or (edit.added and edit.removed):
        return edit
    tree = trees.hypothesis if edit.added else trees.premise
    for span in _placements(tree, edit.added or edit.removed):
        if effect := _effect_of_adding(tree, span):
            if edit.added:
                return Edit(edit.removed, span, effect)
            return Edit(span, edit.added, Change(-effect))
    return edit
