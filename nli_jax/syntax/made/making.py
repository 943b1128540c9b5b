"""Makes training pairs by applying the rules in turn, until there are enough pairs."""

import functools
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import NamedTuple, TypeVar

from nli_jax.data.labels import ENTAILMENT, NON_ENTAILMENT
from nli_jax.data.pairs import Pair, Sentence
from nli_jax.syntax.made import clause_rules, order_rules, role_rules
from nli_jax.syntax.made.filters import is_doubtful
from nli_jax.syntax.made.parsing import plain_trees, require_known_labels
from nli_jax.syntax.made.phrases import Clause, Contrast, Noun, Rule, SentenceRule
from nli_jax.syntax.tree import Tree, Words, text_of
from parser_port.errors import InputError
from parser_port.parser import Parser

logger = logging.getLogger(__name__)
T = TypeVar("T")
RULES: tuple[Rule, ...] = (
    role_rules.subject_and_object,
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
SENTENCE_RULES: tuple[SentenceRule, ...] = (
    order_rules.other_nouns,
    order_rules.names,
    order_rules.attributes,
    order_rules.verbs,
)
# Sentence rules get extra turns, because they are few and make all the long pairs.
_SENTENCE_TURNS = 3
_PASSES = 4  # A rule's passes over the sentences. More would mostly repeat the same pairs.


class MadePair(NamedTuple):
    """Holds a generated pair, its label, and the name of the rule that made it."""

    premise: str
    hypothesis: str
    label: str
    rule: str

    @property
    def pair(self) -> Pair:
        return Pair(Sentence(self.premise), Sentence(self.hypothesis), self.label)


def sentence_of(words: Words) -> str:
    """Joins tokens into a sentence, with normal spacing, a capital letter and a full stop."""
    text = text_of(words)
    return text[0].upper() + text[1:] + ("" if text.endswith(".") else ".")


def _nouns(clause: Clause) -> list[Noun]:
    action = clause.action
    return [action.agent, action.patient] if action else [clause.subject]


def _unrelated(one: Clause, two: Clause) -> bool:
    """Returns whether two clauses have different predicates and none of the same nouns."""
    shared = any(a.is_like(b) for a, b in itertools.product(_nouns(one), _nouns(two)))
    mentioned = one.subject.head in two.words or two.subject.head in one.words
    same_predicate = one.predicate.inflected(True) == two.predicate.inflected(True)
    return not (shared or mentioned or same_predicate)


def _made_by(
    name: str, rule: Callable[[T, Random], Contrast | None], sources: Sequence[T], seed: int
) -> Iterator[list[MadePair]]:
    """Yields an entailed and a non-entailed pair for each new contrast that a rule finds."""
    random, seen = Random(f"{seed} {name}"), set()
    for _ in range(_PASSES):
        for source in random.sample(sources, len(sources)):
            contrast = rule(source, random)
            if contrast and (contrast.hypothesis, contrast.entailing) not in seen:
                seen.add((contrast.hypothesis, contrast.entailing))
                hypothesis, entailing, other = map(sentence_of, contrast)
                yield [
                    MadePair(entailing, hypothesis, ENTAILMENT, name),
                    MadePair(other, hypothesis, NON_ENTAILMENT, name),
                ]


def apply_rules(trees: Sequence[Tree], count: int, seed: int) -> list[MadePair]:
    """Returns at most `count` pairs. The rules take turns for as long as they find new pairs."""
    clauses = list(filter(None, map(Clause.of, trees)))
    reliable = [tree for tree in trees if not is_doubtful(tree)]

    def with_another(rule: Rule, clause: Clause, random: Random) -> Contrast | None:
        other = random.choice(clauses)
        return rule(clause, other if _unrelated(clause, other) else None, random)

    streams = [
        _made_by(r.__name__, functools.partial(with_another, r), clauses, seed) for r in RULES
    ]
    streams += [_made_by(r.__name__, r, reliable, seed) for r in SENTENCE_RULES] * _SENTENCE_TURNS
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(*streams))
    return list(itertools.islice(itertools.chain.from_iterable(filter(None, in_turn)), count))


def made_pair_count(share: float, original_count: int) -> int:
    """Returns `share` times `original_count`, rounded to an even number: pairs are made in twos."""
    return 2 * max(1, round(share * original_count / 2))


def make_pairs(
    pairs: Sequence[Pair],
    parser: Parser,
    share: float,
    seed: int = 0,
    more_sentences: Sequence[Sentence] = (),
) -> list[MadePair]:
    """Makes `share` times as many new pairs as there are `pairs`, from their sentences' trees.

    The rules also use `more_sentences`, which do not count towards that number.
    Warns if the sentences yield fewer pairs than that, and raises InputError if they yield none.
    """
    require_known_labels(parser)
    asked = made_pair_count(share, len(pairs))
    sources = [*pairs, *(Pair(sentence, sentence) for sentence in more_sentences)]
    if not (made := apply_rules(plain_trees(sources, parser), asked, seed)):
        raise InputError(
            "No pair could be made. The rules need plain English statements with "
            "no negation, quantifier or condition."
        )
    if len(made) < asked:
        logger.warning("These sentences yield %d made pairs, not %d.", len(made), asked)
    return made
