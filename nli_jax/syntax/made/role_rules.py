"""Rules that test which noun plays which role in a clause."""

import itertools
from random import Random

from nli_jax.syntax import word_lists
from nli_jax.syntax.made.phrases import Clause, Contrast, Noun


def _optional_adjectives(clause: Clause) -> list[int]:
    """Returns the adjectives that can be dropped while the clause stays true and grammatical."""
    tree = clause.tree

    def is_optional(word: int) -> bool:
        noun = tree.heads[word]
        return (
            (tree.relations[word], tree.tags[word]) == ("amod", "JJ")
            and tree.tokens[word].islower()
            and tree.lower(word) not in word_lists.UNSAFE_ADJECTIVES
            and tree.lower(word - 1) not in ("a", "an")  # The article might have to change.
            and not tree.children(word)
            and tree.relations[noun] in ("nsubj", "nsubj:pass", "obj", "obl", "nmod")
            and Noun.at(tree, noun) is not None
        )

    return list(filter(is_optional, clause.kept))


def subject_and_object(clause: Clause, other: Clause | None, random: Random) -> Contrast | None:
    """Swaps the subject and the object.

    "The clerk moved the lamp" follows from "The clerk moved the lamp to the desk", and not from
    "The lamp moved the clerk to the desk".
    """
    if not (action := clause.action) or clause.tree.children(clause.tree.root, "nsubj:pass"):
        return None
    tree = clause.tree
    phrases = [
        word
        for word in tree.children(tree.root, "obl")
        if word in clause.kept and tree.span(word)[0] > action.patient.positions[-1]
    ]
    # Something must be dropped, or the entailed pair would be one sentence twice.
    if not (rest := tree.words(tree.spans(phrases))):
        if not other:
            return None
        rest = (random.choice(word_lists.PLACES), *other.subject.words)
    action = random.choice([action, action.swapped])
    return Contrast(action.active, action.active + rest, action.swapped.active + rest)


def modifier(clause: Clause, _: Clause | None, random: Random) -> Contrast | None:
    """Drops one adjective, and swaps two adjectives between their nouns.

    "The old ferry hit the pier" follows from "The old ferry hit the long pier", and not from "The
    long ferry hit the old pier".
    """
    tree = clause.tree
    choices = [
        (first, second)
        for first, second in itertools.permutations(_optional_adjectives(clause), 2)
        if tree.heads[first] != tree.heads[second] and tree.lower(first) != tree.lower(second)
    ]
    if not choices:
        return None
    kept, dropped = random.choice(choices)
    exchanged = [{kept: dropped, dropped: kept}.get(word, word) for word in clause.kept]
    shorter = [word for word in clause.kept if word != dropped]
    return Contrast(tree.words(shorter), tree.words(clause.kept), tree.words(exchanged))


def nearby_noun(clause: Clause, other: Clause | None, random: Random) -> Contrast | None:
    """Puts a second noun between the subject and its verb.

    "The tap leaks" follows from "The tap near the sink leaks", and not from "The sink near the tap
    leaks".
    """
    if not other:
        return None
    near, far = random.sample([clause.subject, other.subject], 2)
    place, verb_phrase = random.choice(word_lists.PLACES), clause.predicate.inflected
    return Contrast(
        clause.predicate.about(near),
        (*near.words, place, *far.words, *verb_phrase(near.plural)),
        (*far.words, place, *near.words, *verb_phrase(far.plural)),
    )


def noun_in_subject(clause: Clause, _: Clause | None, random: Random) -> Contrast | None:
    """Swaps the subject's head noun with a noun that modifies it.

    "The key broke" follows from "The key to the shed broke", and not from "The shed to the key
    broke".
    """
    tree, subject = clause.tree, clause.subject
    whole = clause.kept[: -len(clause.predicate.words)]
    later = [word for word in whole if word > subject.positions[-1]]
    unsafe = ("of", "including", "such", *word_lists.SYMMETRIC_PREPOSITIONS)
    if any(tree.lower(word) in unsafe or tree.relations[word] == "cop" for word in later):
        return None
    found = [Noun.at(tree, word) for word in later if tree.relations[word] != "compound"]
    if not (inner := [noun for noun in found if noun and not noun.is_like(subject)]):
        return None
    noun = random.choice(inner)
    verb_phrase = clause.predicate.inflected
    original = tree.words(whole) + verb_phrase(subject.plural)
    exchanged = tree.exchanged(whole, subject.positions, noun.positions) + verb_phrase(noun.plural)
    if random.random() < 0.5:
        return Contrast(clause.words, original, exchanged)
    return Contrast(clause.predicate.about(noun), exchanged, original)


def passive(clause: Clause, _: Clause | None, random: Random) -> Contrast | None:
    """Changes a clause's voice, with and without swapping the agent and the patient.

    "The storm delayed the ferry" follows from "The ferry was delayed by the storm", and not from
    "The storm was delayed by the ferry".
    """
    if not (action := clause.action) or not action.participle:
        return None
    action = random.choice([action, action.swapped])
    if random.random() < 0.5:
        return Contrast(action.active, action.passive, action.swapped.passive)
    return Contrast(action.passive, action.active, action.swapped.active)


def coordination(clause: Clause, other: Clause | None, random: Random) -> Contrast | None:
    """Conjoins a third noun with either the subject or the object, whose role it then shares.

    "Fog delayed the ferry" follows from "The storm and fog delayed the ferry", and not from "The
    storm delayed fog and the ferry".
    """
    if not other or not (action := clause.action):
        return None
    action, third = random.choice([action, action.swapped]), other.subject

    def joined(noun: Noun) -> Noun:
        first, second = random.sample([noun, third], 2)
        return noun._replace(words=(*first.words, "and", *second.words), plural=True)

    agents = action._replace(agent=joined(action.agent)).active
    patients = action._replace(patient=joined(action.patient)).active
    if random.random() < 0.5:
        return Contrast(action._replace(agent=third).active, agents, patients)
    return Contrast(action._replace(patient=third).active, patients, agents)
