"""The noun phrases, predicates and clauses that rules recombine, and the result of a rule."""

import re
from collections.abc import Callable
from random import Random
from typing import NamedTuple, Self

from nli_jax.syntax import word_lists
from nli_jax.syntax.made.filters import is_doubtful, is_plain, is_symmetric
from nli_jax.syntax.tree import NOUNS, Tree, Words

_BEFORE_A_NOUN = ("det", "amod", "compound", "nmod:poss", "nummod", "flat", "nmod:desc")
_LEFT_OUT = ("conj", "advcl", "punct")
_FINITE = ("VBD", "VBZ", "VBP", "MD")
_BY_NUMBER = (("is", "are"), ("was", "were"), ("has", "have"), ("does", "do"), ("goes", "go"))
_LONGEST_NOUN, _LONGEST_PREDICATE = 5, 10
_STATES = ("have", "has", "had", "cost", "costs", "lasted", "weighed", "seemed", "used", "got")


class Noun(NamedTuple):
    """Holds a noun with its preceding modifiers, such as "the old bridge", and their positions."""

    words: Words
    plural: bool
    head: str
    positions: range

    @classmethod
    def at(cls, tree: Tree, word: int) -> Self | None:
        """Returns the phrase that `word` heads, or None if it cannot be a subject or an object."""
        tag, head = tree.tags[word], tree.lower(word)
        parts = tree.spans(tree.children(word, *_BEFORE_A_NOUN))
        positions = range(min([word, *parts]), max([word, *parts]) + 1)
        words = tree.words(positions)
        if (
            tag not in NOUNS
            or head in word_lists.LIGHT_NOUNS
            or (tag == "NN" and not tree.children(word, "det", "nmod:poss"))
            or len(parts) + 1 != len(positions)
            or len(positions) > _LONGEST_NOUN
            or tree.children(word, "conj", "appos")
            or any(token == "," or token.lower() in word_lists.RECIPROCALS for token in words)
        ):
            return None
        return cls(words, tag.endswith("S"), head, positions)

    def is_like(self, other: "Noun") -> bool:
        """Returns whether two noun phrases may refer to the same thing."""
        return any(
            one.head.removesuffix("s") in (word.lower().removesuffix("s") for word in two.words)
            for one, two in ((self, other), (other, self))
        )


class Predicate(NamedTuple):
    """Holds a verb phrase. Its first word agrees with the subject, and `tag` is that word's tag."""

    words: Words
    tag: str

    def inflected(self, plural: bool) -> Words:
        """Returns the predicate's words, with the verb made plural or singular."""
        verb = self.words[0]
        if forms := [both for both in _BY_NUMBER if verb in both]:
            verb = forms[0][plural]
        elif self.tag == "VBZ" and plural:
            verb = re.sub(r"(?<=\w\w)ies$", "ys", verb)
            verb = re.sub(r"(?<=ss|sh|ch|zz|.x)es$|s$", "", verb)
        elif self.tag == "VBP" and not plural:
            verb = re.sub(r"(?<=[^aeiou])y$", "ie", verb)
            verb += "es" if verb.endswith(("s", "sh", "ch", "x", "z")) else "s"
        return (verb, *self.words[1:])

    def about(self, subject: Noun) -> Words:
        """Returns the clause made of `subject` and this predicate, with the verb in agreement."""
        return subject.words + self.inflected(subject.plural)


class Action(NamedTuple):
    """Holds who does what to whom. `participle` is empty unless the verb has a known passive."""

    agent: Noun
    verb: Predicate
    patient: Noun
    participle: Words

    @property
    def swapped(self) -> "Action":
        return self._replace(agent=self.patient, patient=self.agent)

    @property
    def active(self) -> Words:
        return self.verb.about(self.agent) + self.patient.words

    @property
    def passive(self) -> Words:
        was = Predicate(("was", *self.participle, "by"), "VBD")
        return was.about(self.patient) + self.agent.words


class Clause(NamedTuple):
    """Holds the main clause of a sentence that the rules may use.

    `kept` lists the tree positions of the subject, all of its modifiers, and the predicate.
    """

    tree: Tree
    subject: Noun
    predicate: Predicate
    action: Action | None
    kept: list[int]

    @classmethod
    def of(cls, tree: Tree) -> Self | None:
        """Returns a tree's main clause, or None if the rules cannot safely use it."""
        if not is_plain(tree.tokens) or is_doubtful(tree):
            return None
        subjects = tree.children(tree.root, "nsubj", "nsubj:pass")
        if not subjects or not (subject := Noun.at(tree, subjects[0])):
            return None
        whole = tree.span(subjects[0])
        rest = _predicate_after(tree, whole[-1])
        if not rest or any(tree.tokens[word] == "," for word in whole):
            return None
        predicate = Predicate(tree.words(rest), tree.tags[rest[0]])
        return cls(tree, subject, predicate, _action(tree, subject, rest), whole + rest)

    @property
    def words(self) -> Words:
        """Returns the clause's words, without any modifiers that follow the subject noun."""
        return self.predicate.about(self.subject)


def _predicate_after(tree: Tree, end_of_subject: int) -> list[int]:
    """Returns the predicate's positions, or [] if it would not fit after a different subject."""
    left_out = set(tree.spans(tree.children(tree.root, *_LEFT_OUT)))
    rest = [word for word in tree.positions[end_of_subject + 1 :] if word not in left_out]
    words = [tree.lower(word) for word in rest]
    fits = (
        tree.root in rest
        and len(rest) <= _LONGEST_PREDICATE
        and rest[-1] - rest[0] < len(rest)
        and tree.tags[rest[0]] in _FINITE
        and words[0].isalpha()
        and not any(word in (",", ".", *word_lists.RECIPROCALS) for word in words)
        and not tree.children(tree.root, "ccomp")
        and (len(rest) > 1 or not tree.children(tree.root, "conj", "advcl"))
    )
    return rest if fits else []


def _action(tree: Tree, subject: Noun, rest: list[int]) -> Action | None:
    """Returns a clause's agent, verb and patient, or None if swapping the nouns is not safe."""
    verb, word = tree.root, tree.lower(tree.root)
    if not tree.tags[verb].startswith("VB") or is_symmetric(word) or word in _STATES:
        return None
    if tree.children(verb, "xcomp", "iobj"):
        return None
    particles = tree.words(tree.children(verb, "compound:prt"))
    regular = word.endswith("ed")  # Its past tense is its participle.
    participle = (word, *particles) if regular else ()
    if passive := bool(tree.children(verb, "nsubj:pass")):
        others = tree.children(verb, "obl:agent") if regular else []
    else:
        others = tree.children(verb, "obj")
    if not others or not (other := Noun.at(tree, others[0])) or other.is_like(subject):
        return None
    if regular:  # Every such action is told in the past, so that both voices have one tense.
        action = Action(subject, Predicate(participle, "VBD"), other, participle)
        return action.swapped if passive else action
    verbs = tree.words(position for position in rest if position <= verb) + particles
    return Action(subject, Predicate(verbs, tree.tags[rest[0]]), other, ())


class Contrast(NamedTuple):
    """Holds one hypothesis, a premise that entails it, and an `other` premise that does not.

    Both labels share the hypothesis, so the hypothesis alone cannot give the label away.
    """

    hypothesis: Words
    entailing: Words
    other: Words


# A rule's second clause, if any, comes from a sentence that has none of the first clause's nouns.
Rule = Callable[[Clause, Clause | None, Random], Contrast | None]
SentenceRule = Callable[[Tree, Random], Contrast | None]
