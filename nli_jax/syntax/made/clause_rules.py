"""Rules that put one clause inside another, and ask where it ends or whether it is vouched for."""

import re
from random import Random

from nli_jax.syntax.made import word_lists
from nli_jax.syntax.made.phrases import Action, Clause, Contrast, Noun
from nli_jax.syntax.made.tree import Words

_PERSON = re.compile(r"([eo]r|ist|ian|[ae]nt|m[ae]n|people|child|children|girl|boy)s?$")


def _pronoun(noun: Noun, random: Random) -> str:
    return random.choice(("that", "who" if _PERSON.search(noun.head) else "which"))


def _modified(noun: Noun, modifier: Words) -> Noun:
    return noun._replace(words=noun.words + modifier)


def _with_relative(action: Action, of_agent: bool, random: Random) -> Noun:
    """As "the storm that delayed the ferry", or "the ferry that the storm delayed"."""
    pronoun = _pronoun(action.agent if of_agent else action.patient, random)
    if of_agent:
        return _modified(action.agent, (pronoun, *action.active[len(action.agent.words) :]))
    return _modified(action.patient, (pronoun, *action.verb.about(action.agent)))


def relative_clause(clause: Clause, other: Clause | None, random: Random) -> Contrast | None:
    """ "The ferry that the storm delayed sank" says which of them sank, and which delayed which."""
    if not other or not (action := clause.action):
        return None
    action = random.choice([action, action.swapped])
    of_agent, said = random.random() < 0.5, other.predicate.about
    own = _with_relative(action, of_agent, random)
    reverse = _with_relative(action.swapped, random.choice([of_agent, not of_agent]), random)
    if random.random() < 0.5:
        if other.action and random.random() < 0.5:  # The clause may also hang from an object.
            before = other.action.verb.about(other.action.agent)
            return Contrast(action.active, before + own.words, before + reverse.words)
        return Contrast(action.active, said(own), said(reverse))
    head = action.agent if of_agent else action.patient
    return Contrast(said(head), said(own), said(_with_relative(action.swapped, of_agent, random)))


def participial_clause(clause: Clause, other: Clause | None, random: Random) -> Contrast | None:
    """In "The ferry delayed by the storm sank", the ferry sank, and delayed nothing."""
    if not other or not (action := clause.action) or not action.participle:
        return None
    action, said = random.choice([action, action.swapped]), other.predicate.about

    def reduced(own: Action) -> Words:
        return said(_modified(own.patient, (*own.participle, "by", *own.agent.words)))

    question = random.choice(("roles", "subject", "voice"))
    if question == "roles":
        return Contrast(action.active, reduced(action), reduced(action.swapped))
    if question == "subject":
        return Contrast(said(action.patient), reduced(action), reduced(action.swapped))
    # This verb needs no object, so that its past tense and its participle both fit.
    verb = random.choice([own for own in word_lists.OBJECT_OPTIONAL_VERBS if own.endswith("ed")])
    noun, acted = action.patient, (verb, random.choice(word_lists.PLACES), *action.agent.words)
    acting = _modified(noun, (_pronoun(noun, random), *acted))
    return Contrast(noun.words + acted, said(acting), said(_modified(noun, acted)))


def clause_as_object(clause: Clause, _: Clause | None, random: Random) -> Contrast:
    """ "We heard the mayor" follows from "We heard the mayor who resigned".

    It does not follow from "We heard the mayor resigned".
    """
    before = random.choice(word_lists.SPEAKERS), random.choice(word_lists.NOUN_OR_CLAUSE_VERBS)
    subject, said = clause.subject.words, clause.predicate.of(clause.subject.plural)
    that = random.choice([(), ("that",)])
    return Contrast(
        before + subject,
        (*before, *subject, _pronoun(clause.subject, random), *said),
        before + that + subject + said,
    )


def clause_boundary(clause: Clause, other: Clause | None, random: Random) -> Contrast | None:
    """In "When she left the ferry sank", she did not leave the ferry."""
    if not other:
        return None
    opening = random.choice(word_lists.TIME_CONNECTIVES)
    acting = random.choice(word_lists.SPEAKERS), random.choice(word_lists.OBJECT_OPTIONAL_VERBS)
    comma, noun = random.choice([(), (",",)]), clause.subject
    link = random.choice(("and", *word_lists.PLACES))  # Both premises then have both nouns.
    both = _modified(noun, (link, *other.subject.words))
    both = both._replace(plural=noun.plural or link == "and")
    return Contrast(
        acting + noun.words,
        (opening, *acting, *noun.words, *comma, *clause.predicate.about(other.subject)),
        (opening, *acting, *comma, *clause.predicate.about(both)),
    )


def clause_under_verb(clause: Clause, _: Clause | None, random: Random) -> Contrast:
    """ "The tap leaks" follows from "We noticed that the tap leaks", not from "We suspected"."""
    speaker, said = random.choice(word_lists.SPEAKERS), ("that", *clause.words)
    return Contrast(
        clause.words,
        (speaker, random.choice(word_lists.VOUCHING_VERBS), *said),
        (speaker, random.choice(word_lists.NEUTRAL_VERBS), *said),
    )


def sentence_adverb(clause: Clause, _: Clause | None, random: Random) -> Contrast:
    """ "The tap leaks" follows from "Sadly the tap leaks", and not from "Perhaps the tap leaks"."""
    said = random.choice([(), (",",)]) + clause.words
    return Contrast(
        clause.words,
        (random.choice(word_lists.VOUCHING_ADVERBS), *said),
        (random.choice(word_lists.HEDGING_ADVERBS), *said),
    )


def subordinate_clause(clause: Clause, other: Clause | None, random: Random) -> Contrast | None:
    """Both clauses follow if "because" joins them, and neither if "if" does."""
    if not other:
        return None
    main, under = random.sample([clause.words, other.words], 2)
    fronted = random.random() < 0.5

    def joined(connectives: tuple[str, ...]) -> Words:
        word = random.choice(connectives)
        return (word, *under, ",", *main) if fronted else (*main, word, *under)

    vouching, hedging = word_lists.VOUCHING_CONNECTIVES, word_lists.HEDGING_CONNECTIVES
    return Contrast(clause.words, joined(vouching), joined(hedging))


def joined_clauses(clause: Clause, other: Clause | None, random: Random) -> Contrast | None:
    """Both clauses follow if "and" or "but" joins them, and neither if "or" does."""
    if not other:
        return None
    first, second = random.sample([clause.words, other.words], 2)
    first += random.choice([(), (",",)])
    both = random.choice(("and", "and", "but"))
    return Contrast(clause.words, (*first, both, *second), (*first, "or", *second))
