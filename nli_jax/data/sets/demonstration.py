"""Generates the quickstart's pairs, which are a demonstration and not a benchmark.

Each premise says who did something to whom. The hypothesis keeps or swaps the roles, so both labels
have the same bags of words. Each split has verbs and places that no other split has.
"""

import random

from nli_jax.data.labels import ENTAILMENT, NON_ENTAILMENT
from nli_jax.data.pairs import Pair, Sentence

NAME = "demonstration"
_SIZES = {"train": 3200, "dev": 400, "test": 400}
_PEOPLE = "doctor lawyer teacher student artist judge farmer pilot nurse manager singer driver"
_VERBS = {
    "train": "helped called thanked visited followed admired warned praised trusted avoided "
    "invited blamed greeted pushed hired stopped asked loved watched surprised phoned "
    "questioned attacked defended",
    "dev": "supported contacted recognized annoyed chased married",
    "test": "advised encouraged ignored rescued interviewed recommended",
}
_PLACES = {
    "train": "park office library kitchen garden hotel market church street school",
    "dev": "museum hospital village",
    "test": "theater airport restaurant",
}
_PREMISES = (
    "The {agent} {verb} the {patient}.",
    "The {agent} {verb} the {patient} in the {place}.",
    "In the {place}, the {agent} {verb} the {patient}.",
    "Yesterday the {agent} {verb} the {patient}.",
    "We heard that the {agent} {verb} the {patient}.",
)
_HYPOTHESIS = "The {agent} {verb} the {patient}."


def generate(split: str) -> list[Pair]:
    """Returns the pairs of `train`, `dev` or `test`, which are the same on every call."""
    draw = random.Random(split)
    pairs = []
    for number in range(_SIZES[split]):
        first, second = draw.sample(_PEOPLE.split(), 2)
        verb, place = draw.choice(_VERBS[split].split()), draw.choice(_PLACES[split].split())
        premise = draw.choice(_PREMISES).format(agent=first, patient=second, verb=verb, place=place)
        label = NON_ENTAILMENT if number % 2 else ENTAILMENT
        agent, patient = (first, second) if label == ENTAILMENT else (second, first)
        hypothesis = _HYPOTHESIS.format(agent=agent, patient=patient, verb=verb)
        pairs.append(Pair(Sentence(premise), Sentence(hypothesis), label, number))
    return pairs
