"""Rules that reorder a whole sentence, in ways that do and do not keep its meaning.

Both premises have exactly the hypothesis's words. In the entailing premise, conjuncts or a phrase
have moved. In the other, two words with the same tag have swapped roles.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from random import Random

from nli_jax.syntax import word_lists
from nli_jax.syntax.made.filters import is_symmetric
from nli_jax.syntax.made.phrases import Contrast
from nli_jax.syntax.tree import NOUNS, SUBJECTS, Tree, Words

Order = list[int]
_MOVABLE = ("in", "at", "on", "during", "after", "before", "because", "when", "since", "while")
_COMMA = -1  # The position of an extra comma, which `_exchange` appends to the tokens.
_OF_A_NAME = ("compound", "flat")
_ARGUMENTS = (*SUBJECTS, "obj", "obl", "obl:agent", "nmod", "nmod:poss", "root", "conj")


def _conjuncts_reversed(tree: Tree, order: Order) -> Iterator[Order]:
    """Yields word orders that swap two conjuncts with no shared modifier: "pepper and salt"."""

    def phrase(word: int) -> list[int]:
        return sorted([word, *tree.spans(tree.children(word, "det", *_OF_A_NAME))])

    for word in order:
        others = tree.children(word, "conj")
        if len(others) != 1 or not tree.tags[word].startswith(("NN", "JJ")):
            continue
        first, (link, *second) = phrase(word), tree.span(others[0])
        start, end = first[0], first[0] + len(first) + 1 + len(second)
        if (
            tree.lower(link) == "and"
            and second == phrase(others[0])
            and [*first, link, *second] == order[start:end]
            and tree.tags[word] == tree.tags[others[0]]
            and (len(first) == len(second) or tree.tags[word] == "NNP")
            and not tree.children(word, "amod", "nmod:poss", "nummod", "advmod")
            and tree.lower(start - 1) not in ("a", "an", "-")
        ):
            yield [*order[:start], *second, link, *first, *order[end:]]


def _phrases_moved(tree: Tree, order: Order) -> Iterator[Order]:
    """Yields word orders that move a time, place or cause phrase to the clause's other end."""
    root = tree.root
    if tree.children(root, "conj", "ccomp", "cc") or not tree.tags[root].startswith("VB"):
        return

    def trimmed(words: Order) -> Order:
        start = 1 if tree.tokens[words[0]] == "," else 0
        return words[start : -1 if tree.tokens[words[-1]] == "," else None]

    subject = tree.span(tree.children(root, *SUBJECTS)[0])
    for word in tree.children(root, "obl", "advcl"):
        span = trimmed(tree.span(word))
        rest = trimmed([i for i in order if i not in span])
        if (
            rest[:1] != subject[:1]  # Nothing else may stand before the subject.
            or tree.lower(span[0]) not in _MOVABLE
            or tree.lower(span[-1]) in _MOVABLE
            or any(tree.relations[i] == "acl:relcl" or tree.tokens[i] == "," for i in span)
        ):
            continue
        if span[0] == order[0]:
            yield rest + span
        # Right after its verb a phrase may be part of it, as in "relied on luck".
        elif span[-1] == order[-1] and span[0] > root + 1 and tree.tags[span[0] - 1] != "RB":
            yield [*span, _COMMA, *rest]


def _swap_changes_meaning(tree: Tree, one: Sequence[int], two: Sequence[int]) -> bool:
    """Returns whether swapping two phrases changes the meaning. Each lists its head word first."""

    def chain_start(word: int) -> int:
        joined = tree.relations[word] in ("conj", "appos")
        return chain_start(tree.heads[word]) if joined else word

    a, b = chain_start(one[0]), chain_start(two[0])
    equated = any(tree.heads[x] == y and tree.children(y, "cop") for x, y in ((a, b), (b, a)))
    siblings = (tree.heads[a], tree.relations[a]) == (tree.heads[b], tree.relations[b])
    stems = [{tree.lower(word).removesuffix("s") for word in part} for part in (one, two)]
    alike = siblings and tree.relations[a] in ("amod", "compound", "nummod")
    return not (a == b or equated or alike or stems[0] <= stems[1] or stems[1] <= stems[0])


def _exchange(
    tree: Tree, random: Random, phrase_at: Callable[[int], Sequence[int]]
) -> Contrast | None:
    """Contrasts a harmless reordering of a sentence with a swap of two phrases, if both exist.

    `phrase_at(word)` returns the positions that move with a word, starting with the word itself, or
    an empty list if the word must stay.
    """
    if not tree.children(tree.root, *SUBJECTS) or any(
        is_symmetric(word) or word.lower() in word_lists.SYMMETRIC_PREPOSITIONS
        for word in tree.tokens
    ):
        return None
    order = list(tree.positions)[: -1 if tree.tokens[-1] in ".!" else None]
    choices = [
        (sorted(one), sorted(two))
        for one, two in itertools.combinations(filter(None, map(phrase_at, order)), 2)
        if tree.tags[one[0]] == tree.tags[two[0]]
        and "-" not in (tree.lower(word - 1) for word in (*one, *two))
        and _swap_changes_meaning(tree, one, two)
    ]
    orders = [*_conjuncts_reversed(tree, order), *_phrases_moved(tree, order)]
    if not choices or not orders:
        return None
    first, second = random.choice(choices)
    # Swapped and moved phrases appear under both labels, so that neither gives the label away.
    hypothesis, reordered = random.sample([order, random.choice(orders)], 2)
    with_comma = dataclasses.replace(tree, tokens=(*tree.tokens, ","))

    def written(positions: Order, exchanged: bool) -> Words:
        if exchanged:
            return with_comma.exchanged(positions, first, second)
        return with_comma.words(positions)

    swap_both = random.random() < 0.5  # Swaps in the entailed pair instead of the other premise.
    other = written(random.choice([hypothesis, reordered]), not swap_both)
    return Contrast(written(hypothesis, swap_both), written(reordered, swap_both), other)


def other_nouns(tree: Tree, random: Random) -> Contrast | None:
    """Swaps two common nouns.

    "Men fed goats in May" follows from "In May, men fed goats", and not from "Goats fed men in
    May".
    """

    def noun_at(word: int) -> list[int]:
        common = tree.tags[word] in ("NN", "NNS") and tree.lower(word) not in word_lists.LIGHT_NOUNS
        return [word] if common and tree.relations[word] in _ARGUMENTS else []

    return _exchange(tree, random, noun_at)


def names(tree: Tree, random: Random) -> Contrast | None:
    """Swaps two proper names.

    "Ada and Ben flew to Rome" follows from "Ben and Ada flew to Rome", and not from "Ada and Rome
    flew to Ben".
    """

    def name_at(word: int) -> list[int]:
        if tree.tags[word] != "NNP" or tree.relations[word] not in _ARGUMENTS:
            return []
        name = [word, *tree.spans(tree.children(word, *_OF_A_NAME))]
        return name if max(name) - min(name) < len(name) else []

    return _exchange(tree, random, name_at)


def attributes(tree: Tree, random: Random) -> Contrast | None:
    """Swaps two adjectives, or two numbers, between their nouns.

    "In May, old men fed young goats" follows from "Old men fed young goats in May", and not from
    "Young men fed old goats in May".
    """

    def attribute_at(word: int) -> list[int]:
        describes = tree.relations[word] in ("amod", "nummod") and not tree.children(word)
        return [word] if describes and tree.tags[tree.heads[word]] in NOUNS else []

    return _exchange(tree, random, attribute_at)


def verbs(tree: Tree, random: Random) -> Contrast | None:
    """Swaps two main verbs.

    "After she called, he ran" follows from "He ran after she called", and not from "He called after
    she ran".
    """

    def verb_at(word: int) -> list[int]:
        full = not tree.relations[word].startswith(("aux", "cop", "amod", "case"))
        return [word] if full and tree.tags[word].startswith("VB") else []

    return _exchange(tree, random, verb_at)
