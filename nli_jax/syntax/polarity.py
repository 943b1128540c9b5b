"""Marks each word of a sentence as upward, downward or neither, from its dependency tree.

In an upward context a phrase can be replaced by a wider one: "A poodle barked" entails "A dog
barked". In a downward context it can be replaced by a narrower one: "No dog barked" entails "No
poodle barked". Each rule below finds one kind of operator, such as "no", and the words in its
scope. A word's polarity is the product of the effects of the operators over it.
"""

import enum
import math
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from nli_jax.syntax.tree import FINITE, NOUNS, ROOT, SUBJECTS, Tree
from nli_jax.syntax.word_lists import listed

_NEGATIONS = listed("not n't nt never hardly scarcely barely rarely seldom")
_NEGATIVE_PRONOUNS = listed("nobody nothing none")
_UNIVERSALS = listed("every each all everyone everybody everything whoever")
_FREE_CHOICE = listed("any anyone anybody anything")
_CONDITIONALS = listed("if whenever wherever")
_NEGATIVE_PREDICATES = (
    r"refus(?:e[sd]?|ing)|den(?:y|ies|ied|ying)|(?:fail|avoid|prevent|prohibit|doubt|lack)"
    r"(?:s|ed|ing)?|declin(?:e[sd]?|ing)|forb(?:ids?|ade|idden)|absence|unable|impossible|unlikely"
)
_OTHER_TRIGGERS = listed(
    "no neither nor few fewer less most exactly precisely only without cannot too"
)
_TRIGGER = re.compile(
    "|".join((*_NEGATIONS, *_NEGATIVE_PRONOUNS, *_UNIVERSALS, *_FREE_CHOICE, *_CONDITIONALS))
    + f"|{'|'.join(_OTHER_TRIGGERS)}|{_NEGATIVE_PREDICATES}"
)
# What stands beside a clause or a noun, rather than being part of what an operator says of it.
_ASIDES = ("appos", "parataxis", "discourse", "vocative", "punct")
_INSIDE_A_NOUN_PHRASE = ("det", "det:predet", "amod", "nummod", "compound", "advmod")


class Polarity(enum.IntEnum):
    """The direction in which a phrase may be replaced. The values multiply like signs."""

    UPWARD = 1
    NEITHER = 0
    DOWNWARD = -1


class Operator(NamedTuple):
    """Holds the positions of an operator's words, its effect, and the positions in its scope."""

    words: tuple[int, ...]
    effect: Polarity
    scope: frozenset[int]


def may_be_operator(word: str) -> bool:
    """Returns whether a rule can start from this lower-case word. It needs no parse."""
    return bool(_TRIGGER.fullmatch(word))


def _word_at(tree: Tree, position: int) -> str:
    return tree.lower(position).replace("\u2019", "'") if position in tree.positions else ""


def _is_aside(tree: Tree, word: int) -> bool:
    """Says whether a phrase is an aside, or a clause with a connective such as "because"."""
    relation, start = tree.relations[word], tree.span(word)[0]
    after_comma = bool({",", "("} & {_word_at(tree, start - 1), _word_at(tree, start)})
    if relation.startswith("advcl"):
        is_clause = bool(tree.children(word, *SUBJECTS, "expl"))
        return after_comma or is_clause
    if relation == "conj":
        is_clause = bool(tree.children(word, *SUBJECTS, "expl"))
        is_joined_inside = tree.relations[tree.heads[word]] in ("advcl", "ccomp", "acl:relcl")
        return "but" in tree.dependent_words(word, "cc") or (is_clause and not is_joined_inside)
    return relation in _ASIDES or (relation.startswith("acl") and after_comma)


def _phrase(tree: Tree, head: int, start: int = 0) -> set[int]:
    """Returns a word and its descendants from the position `start` on, without any asides."""
    kept = (c for c in tree.children(head) if c >= start and not _is_aside(tree, c))
    return {head}.union(*(_phrase(tree, child) for child in kept))


def _negated(tree: Tree, head: int, start: int) -> set[int]:
    """Returns the scope of "not". A conjoined verb with its own tense is outside it."""
    separate = [
        verb
        for verb in tree.children(head, "conj")
        if tree.children(verb, "aux", "aux:pass", "cop")
        or (tree.tags[verb] in FINITE and "and" in tree.dependent_words(verb, "cc"))
    ]
    return _phrase(tree, head, start) - set(tree.spans(separate))


def _quantified(tree: Tree, word: int) -> int:
    """Returns the head of the noun phrase that a determiner or a number belongs to."""
    while tree.relations[word] in _INSIDE_A_NOUN_PHRASE and tree.heads[word] > word:
        word = tree.heads[word]
    return word


def _restrictor(tree: Tree, noun: int, quantifier: int) -> set[int]:
    """Returns what a quantifier ranges over: "dog in town" in "every dog in town barked"."""
    others = [c for c in tree.children(noun, "conj") if "or" not in tree.dependent_words(c, "cc")]
    return _phrase(tree, noun, quantifier + 1) - set(tree.spans(others)) - {quantifier}


def _nuclear_scope(tree: Tree, noun: int) -> set[int]:
    """Returns what is said of a subject or an object: "barked" in "no dog barked"."""
    verb = tree.heads[noun]
    if tree.relations[noun] not in (*SUBJECTS, "obj", "iobj"):
        return set()
    return _phrase(tree, verb, min(noun, verb)) - set(tree.span(noun))


def _over_both(tree: Tree, first: int, last: int, effect: Polarity) -> Operator:
    """Returns a quantifier that has the same effect on its restrictor and its nuclear scope."""
    noun = _quantified(tree, last)
    scope = _restrictor(tree, noun, last) | _nuclear_scope(tree, noun)
    if first == 0:  # It opens the subject, which the parser misses in "At most five dogs barked".
        scope = _phrase(tree, tree.root) | scope | set(tree.span(noun))
        scope -= set(range(last + 1))
    return Operator(tuple(range(first, last + 1)), effect, frozenset(scope))


def _is_number(tree: Tree, position: int) -> bool:
    return position in tree.positions and tree.tags[position] == "CD"


def negation(tree: Tree, word: int) -> Operator | None:
    """Finds "not", "never" and the like, which reverse the predicate after them."""
    this, following, head = _word_at(tree, word), _word_at(tree, word + 1), tree.heads[word]
    is_negation = this in _NEGATIONS or (this, following) == ("no", "longer")
    if not is_negation or following in ("only", "just", "merely") or head == ROOT:
        return None
    if head < word and tree.relations[head] in SUBJECTS:  # The adverb was read as part of a name.
        head = tree.heads[head]
    if _word_at(tree, word - 1) == "or" or _word_at(tree, word + 2) == "than":
        return None
    opens_a_subject = tree.relations[_quantified(tree, word + 1 - (not following))] in SUBJECTS
    if following in (*_UNIVERSALS, "many", "much", "a", "one") and opens_a_subject and head > word:
        quantifier = _over_both(tree, word, word + 1, Polarity.DOWNWARD)
        return quantifier._replace(words=(word,))
    words = (word, word + 1) if this == "no" else (word,)
    head = tree.heads[head] if head in words and tree.heads[head] != ROOT else head
    return Operator(words, Polarity.DOWNWARD, frozenset(_negated(tree, head, words[-1] + 1)))


def negative_quantifier(tree: Tree, word: int) -> Operator | None:
    """Finds "no", "nobody", "neither" and "few", which reverse both of their arguments."""
    this, before, after = (_word_at(tree, word + step) for step in (0, -1, 1))
    if this == "no":
        is_idiom = after in ("longer", "matter", "doubt", "wonder", "sooner")
        found = tree.relations[word] == "det" and not is_idiom
        found = found and _word_at(tree, word + 2) != "than"
    elif this == "few":  # "A few" and "the last few" are upward.
        found = not before or before == "very" or tree.tags[word - 1][:2] in ("VB", "IN", ",", "CC")
    elif this == "neither":
        found = "nor" not in map(str.lower, tree.tokens)
    else:
        found = this in _NEGATIVE_PRONOUNS and after not in ("but", "except", "other")
    return _over_both(tree, word, word, Polarity.DOWNWARD) if found else None


def neither_nor(tree: Tree, word: int) -> Operator | None:
    """Finds "neither ... nor", which reverses its conjuncts and what is said of them."""
    if _word_at(tree, word) != "neither" or "nor" not in map(str.lower, tree.tokens[word:]):
        return None
    if (first := tree.heads[word]) == ROOT:
        return None
    scope = _phrase(tree, first, word + 1) | _nuclear_scope(tree, first)
    return Operator((word,), Polarity.DOWNWARD, frozenset(scope))


def upper_bound(tree: Tree, word: int) -> Operator | None:
    """Finds "at most five", "fewer than five" and "no more than five", which act like "no"."""
    for bound in ("at most", "less than", "fewer than", "no more than", "not more than"):
        number = word + len(bound.split())
        if " ".join(tree.tokens[word:number]).lower() == bound and _is_number(tree, number):
            if bound[0] in "lf" and _word_at(tree, word - 1) in ("no", "not"):
                return None
            return _over_both(tree, word, number, Polarity.DOWNWARD)
    return None


def universal(tree: Tree, word: int) -> Operator | None:
    """Finds "every", "all" and an opening "any", which reverse only their restrictor."""
    this, noun = _word_at(tree, word), _quantified(tree, word)
    if this not in _UNIVERSALS and not (this in _FREE_CHOICE and word == 0):
        return None
    is_idiom = _word_at(tree, word - 1) in ("at", "after") or _word_at(tree, word + 1) == "other"
    if is_idiom or not tree.tags[noun].startswith(("NN", "DT", "WP")):
        return None
    return Operator((word,), Polarity.DOWNWARD, frozenset(_restrictor(tree, noun, word)))


def conditional(tree: Tree, word: int) -> Operator | None:
    """Finds "if", which reverses its condition, but not in "only if" or where it means whether."""
    clause = tree.heads[word]
    if _word_at(tree, word) not in _CONDITIONALS or _word_at(tree, word - 1) in ("only", "as"):
        return None
    if clause == ROOT or tree.relations[clause] != "advcl":
        return None
    if re.match("ask|wonder|kn[oe]w|see$|check|sure$", tree.lower(tree.heads[clause])) and (
        tree.heads[clause] < word
    ):
        return None
    return Operator((word,), Polarity.DOWNWARD, frozenset(_phrase(tree, clause, word + 1)))


def without(tree: Tree, word: int) -> Operator | None:
    """Finds "without", which reverses its object."""
    if _word_at(tree, word) != "without" or tree.heads[word] < word:
        return None
    scope = _phrase(tree, tree.heads[word], word + 1)
    return Operator((word,), Polarity.DOWNWARD, frozenset(scope))


def negative_predicate(tree: Tree, word: int) -> Operator | None:
    """Finds words such as "refuse", "lack" and "unable", which reverse their complement."""
    if not re.fullmatch(_NEGATIVE_PREDICATES, this := _word_at(tree, word)):
        return None
    complements = tree.children(word, "xcomp", "ccomp", "csubj")
    if tree.tags[word] in NOUNS:
        phrases = tree.children(word, "nmod") if this in ("lack", "absence") else []
        complements = [noun for noun in phrases if "of" in tree.dependent_words(noun, "case")]
    elif this.startswith(("lack", "avoid", "prohibit", "forb")):
        complements += tree.children(word, "obj")
    complements += [c for c in tree.children(word, "advcl") if "from" in tree.dependent_words(c)]
    scope = set().union(*(_phrase(tree, complement) for complement in complements))
    return Operator((word,), Polarity.DOWNWARD, frozenset(scope))


def too(tree: Tree, word: int) -> Operator | None:
    """Finds "too" in "too tired to run", which reverses the infinitive."""
    if _word_at(tree, word) != "too" or tree.heads[word] != word + 1:
        return None
    verbs = tree.children(word + 1, "advcl", "xcomp")
    phrases = (_phrase(tree, verb) for verb in verbs if "to" in tree.dependent_words(verb, "mark"))
    return Operator((word,), Polarity.DOWNWARD, frozenset(set().union(*phrases)))


def exact_count(tree: Tree, word: int) -> Operator | None:
    """Finds "exactly five" and "only five", which allow no replacement in either argument."""
    if _word_at(tree, word) in ("exactly", "precisely", "only") and _is_number(tree, word + 1):
        return _over_both(tree, word, word + 1, Polarity.NEITHER)
    return None


def exclusive(tree: Tree, word: int) -> Operator | None:
    """Finds "only" before a subject, which allows no replacement in the predicate."""
    noun = _quantified(tree, word)
    if _word_at(tree, word) != "only" or _is_number(tree, word + 1):
        return None
    if tree.relations[noun] not in SUBJECTS or tree.span(noun)[0] != word:
        return None
    return Operator((word,), Polarity.NEITHER, frozenset(_nuclear_scope(tree, noun)))


def most(tree: Tree, word: int) -> Operator | None:
    """Finds "most" in "most dogs", which allows no replacement in its restrictor."""
    if _word_at(tree, word) != "most" or _word_at(tree, word - 1) in ("at", "the"):
        return None
    if word and tree.relations[word] == "advmod":  # "a most famous dog"
        return None
    scope = _restrictor(tree, _quantified(tree, word), word)
    return Operator((word,), Polarity.NEITHER, frozenset(scope))


RULES: tuple[Callable[[Tree, int], Operator | None], ...] = (
    *(negation, negative_quantifier, neither_nor, upper_bound, universal, conditional, without),
    *(negative_predicate, too, exact_count, exclusive, most),
)


def operators(tree: Tree) -> Iterator[Operator]:
    """Yields a sentence's operators from left to right."""
    found = (rule(tree, word) for word in tree.positions for rule in RULES)
    return (operator for operator in found if operator and operator.scope)


def polarities(tree: Tree) -> list[Polarity]:
    """Returns the polarity of each word of a sentence."""
    found = list(operators(tree))
    effects = ([op.effect for op in found if word in op.scope] for word in tree.positions)
    return [Polarity(math.prod(over_word)) for over_word in effects]
