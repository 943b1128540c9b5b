"""Rules that embed one clause in another, to test where it ends or whether it is asserted."""

import re
from random import Random

from nli_jax.syntax import word_lists
from nli_jax.syntax.made.phrases import Action, Clause, Contrast, Noun
from nli_jax.syntax.tree import Words

_PERSON = re.compile(r"([eo]r|ist|ian|[ae]nt|m[ae]n|people|child|children|girl|boy)s?$")


def _pronoun(noun: Noun, random: Random) -> str:
    return random.choice(("that", "who" if _PERSON.search(noun.head) else "which"))


def _modified(noun: Noun, modifier: Words) -> Noun:
    return noun._replace(words=noun.words + modifier)


def _with_relative(action: Action, of_agent: bool, random: Random) -> Noun:
    """Returns a phrase like "the storm that delayed the ferry", headed by the agent or patient."""
    pronoun = _pronoun(action.agent if of_agent else action.patient, random)
    if of_agent:
        return _modified(action.agent, (pronoun, *action.active[len(action.agent.words) :]))
    return _modified(action.patient, (pronoun, *action.verb.about(action.agent)))


def relative_clause(clause: Clause, other: Clause | None, random: Random) -> Contrast | None:
    """Turns a clause into a relative clause, with and without swapping its nouns.

    "The ferry sank" follows from "The ferry that the storm delayed sank", and not from "The storm
    that the ferry delayed sank".
    """
    if not other or not (action := clause.action):
        return None
    action = random.choice([action, action.swapped])
    of_agent, main_clause = random.random() < 0.5, other.predicate.about
    original = _with_relative(action, of_agent, random)
    reverse = _with_relative(action.swapped, random.choice([of_agent, not of_agent]), random)
    if random.random() < 0.5:
        if other.action and random.random() < 0.5:  # The clause may also hang from an object.
            before = other.action.verb.about(other.action.agent)
            return Contrast(action.active, before + original.words, before + reverse.words)
        return Contrast(action.active, main_clause(original), main_clause(reverse))
    head = action.agent if of_agent else action.patient
    swapped = _with_relative(action.swapped, of_agent, random)
    return Contrast(main_clause(head), main_clause(original), main_clause(swapped))


def participial_clause(clause: Clause, other: Clause | None, random: Random) -> Contrast | None:
    """Turns a clause into a participle phrase, whose verb looks active but is passive.

    "The storm delayed the ferry" follows from "The ferry delayed by the storm sank", and not from
    "The storm delayed by the ferry sank".
    """
    if not other or not (action := clause.action) or not action.participle:
        return None
    action, main_clause = random.choice([action, action.swapped]), other.predicate.about

    def reduced(event: Action) -> Words:
        return main_clause(_modified(event.patient, (*event.participle, "by", *event.agent.words)))

    question = random.choice(("roles", "subject", "voice"))
    if question == "roles":
        return Contrast(action.active, reduced(action), reduced(action.swapped))
    if question == "subject":
        return Contrast(main_clause(action.patient), reduced(action), reduced(action.swapped))
    # This verb needs no object, so that its past tense and its participle both fit.
    verb = random.choice([word for word in word_lists.OBJECT_OPTIONAL_VERBS if word.endswith("ed")])
    noun, acted = action.patient, (verb, random.choice(word_lists.PLACES), *action.agent.words)
    acting = _modified(noun, (_pronoun(noun, random), *acted))
    return Contrast(noun.words + acted, main_clause(acting), main_clause(_modified(noun, acted)))


def clause_as_object(clause: Clause, _: Clause | None, random: Random) -> Contrast:
    """Puts a noun after a verb, either as its object or as the subject of its complement clause.

    "We heard the tap" follows from "We heard the tap that leaks", and not from "We heard the tap
    leaks".
    """
    before = random.choice(word_lists.SPEAKERS), random.choice(word_lists.NOUN_OR_CLAUSE_VERBS)
    subject, predicate = clause.subject.words, clause.predicate.inflected(clause.subject.plural)
    that = random.choice([(), ("that",)])
    return Contrast(
        before + subject,
        (*before, *subject, _pronoun(clause.subject, random), *predicate),
        before + that + subject + predicate,
    )


def clause_boundary(clause: Clause, other: Clause | None, random: Random) -> Contrast | None:
    """Puts a noun either at the end of an opening clause or at the start of the main clause.

    "She checked the tap" follows from "When she checked the tap, pipes leaked", and not from "When
    she checked, the tap and pipes leaked".
    """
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
    """Embeds a clause under a factive verb and under a non-factive verb.

    "The tap leaks" follows from "We noticed that the tap leaks", and not from "We suspected that
    the tap leaks".
    """
    speaker, embedded = random.choice(word_lists.SPEAKERS), ("that", *clause.words)
    return Contrast(
        clause.words,
        (speaker, random.choice(word_lists.FACTIVE_VERBS), *embedded),
        (speaker, random.choice(word_lists.NON_FACTIVE_VERBS), *embedded),
    )


def sentence_adverb(clause: Clause, _: Clause | None, random: Random) -> Contrast:
    """Opens a clause with an adverb that asserts it, and with an adverb that hedges it.

    "The tap leaks" follows from "Sadly the tap leaks", and not from "Perhaps the tap leaks".
    """
    rest = random.choice([(), (",",)]) + clause.words
    return Contrast(
        clause.words,
        (random.choice(word_lists.VERIDICAL_ADVERBS), *rest),
        (random.choice(word_lists.HEDGING_ADVERBS), *rest),
    )


def subordinate_clause(clause: Clause, other: Clause | None, random: Random) -> Contrast | None:
    """Joins two clauses with a connective that asserts both, and with a conditional connective.

    "The tap leaks" follows from "Bills rose because the tap leaks", and not from "Bills rose if the
    tap leaks".
    """
    if not other:
        return None
    main, subordinate = random.sample([clause.words, other.words], 2)
    fronted = random.random() < 0.5

    def joined(connectives: tuple[str, ...]) -> Words:
        word = random.choice(connectives)
        return (word, *subordinate, ",", *main) if fronted else (*main, word, *subordinate)

    veridical, hedging = word_lists.VERIDICAL_CONNECTIVES, word_lists.HEDGING_CONNECTIVES
    return Contrast(clause.words, joined(veridical), joined(hedging))


def joined_clauses(clause: Clause, other: Clause | None, random: Random) -> Contrast | None:
    """Joins two clauses with "and" or "but", which assert both, and with "or", which does not.

    "The tap leaks" follows from "The tap leaks and bills rose", and not from "The tap leaks or
    bills rose".
    """
    if not other:
        return None
    first, second = random.sample([clause.words, other.words], 2)
    first += random.choice([(), (",",)])
    both = random.choice(("and", "and", "but"))
    return Contrast(clause.words, (*first, both, *second), (*first, "or", *second))
