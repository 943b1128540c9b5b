"""Applies the rules in turn, until there are as many pairs as were asked for."""

import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from nli_jax.data.labels import ENTAILMENT, NON_ENTAILMENT
from nli_jax.data.pairs import Pair, Sentence
from nli_jax.syntax.made import clause_rules, role_rules
from nli_jax.syntax.made.contrast import Contrast, Rule
from nli_jax.syntax.made.parsing import plain_trees, require_known_labels
from nli_jax.syntax.made.phrases import Clause, Noun
from nli_jax.syntax.made.tree import Words
from parser_port.errors import InputError
from parser_port.parser import Parser

logger = logging.getLogger(__name__)
RULES: tuple[Rule, ...] = (
    role_rules.subject_and_object,
    role_rules.other_nouns,
    role_rules.modifier,
    role_rules.nearby_noun,
    role_rules.noun_in_subject,
    role_rules.passive,
    role_rules.coordination,
    clause_rules.relative_clause,
    clause_rules.participial_clause,
    clause_rules.clause_as_object,
    clause_rules.clause_boundary,
    clause_rules.clause_under_verb,
    clause_rules.sentence_adverb,
    clause_rules.subordinate_clause,
    clause_rules.joined_clauses,
)
_PASSES = 4  # Of one rule over the sentences. More would mostly repeat what it has made.


class MadePair(NamedTuple):
    premise: str
    hypothesis: str
    label: str
    rule: str

    @property
    def pair(self) -> Pair:
        return Pair(Sentence(self.premise), Sentence(self.hypothesis), self.label)


def sentence_of(words: Words) -> str:
    text = re.sub(r" (?=(?:,|['\u2019](?:s|re|ve|ll|d|m)?)(?: |$))|(?<=\$) ", "", " ".join(words))
    text = text.replace(" - ", "-")
    return text[0].upper() + text[1:] + "." * (not text.endswith("."))


def _nouns(clause: Clause) -> list[Noun]:
    action = clause.action
    return [action.agent, action.patient] if action else [clause.subject]


def _unrelated(one: Clause, two: Clause) -> bool:
    """Whether neither clause could say what the other does, or speak of its nouns."""
    shared = any(a.is_like(b) for a, b in itertools.product(_nouns(one), _nouns(two)))
    mentioned = one.subject.head in two.words or two.subject.head in one.words
    return not (shared or mentioned or one.predicate.of(True) == two.predicate.of(True))


def _contrasts(rule: Rule, clauses: Sequence[Clause], seed: int) -> Iterator[Contrast]:
    random, seen = Random(f"{seed} {rule.__name__}"), set()
    for _ in range(_PASSES):
        for clause in random.sample(clauses, len(clauses)):
            other = random.choice(clauses)
            found = rule(clause, other if _unrelated(clause, other) else None, random)
            if found and (found.hypothesis, found.entailing) not in seen:
                seen.add((found.hypothesis, found.entailing))
                yield found


def apply_rules(clauses: Sequence[Clause], count: int, seed: int) -> list[MadePair]:
    """At most `count` pairs. Each rule has an equal share, for as long as it finds new ones."""

    def made_by(rule: Rule) -> Iterator[list[MadePair]]:
        for found in _contrasts(rule, clauses, seed):
            hypothesis, entailing, other = map(sentence_of, found)
            yield [
                MadePair(entailing, hypothesis, ENTAILMENT, rule.__name__),
                MadePair(other, hypothesis, NON_ENTAILMENT, rule.__name__),
            ]

    in_turn = itertools.chain.from_iterable(itertools.zip_longest(*map(made_by, RULES)))
    return list(itertools.islice(itertools.chain.from_iterable(filter(None, in_turn)), count))


def pairs_asked(share: float, real_pairs: int) -> int:
    """An even number, since pairs are made in twos."""
    return 2 * max(1, round(share * real_pairs / 2))


def make_pairs(
    pairs: Sequence[Pair], parser: Parser, share: float, seed: int = 0
) -> list[MadePair]:
    """`share` times as many new pairs as there are `pairs`, or all that their sentences yield."""
    require_known_labels(parser)
    clauses = [clause for tree in plain_trees(pairs, parser) if (clause := Clause.of(tree))]
    asked = pairs_asked(share, len(pairs))
    if not (made := apply_rules(clauses, asked, seed)):
        raise InputError(
            "No pair could be made. The rules need plain English statements whose subject is a "
            "noun, with no negation, quantifier or condition."
        )
    if len(made) < asked:
        logger.warning("These sentences yield %d made pairs, not %d.", len(made), asked)
    return made
