from random import Random

import pytest

from nli_jax.syntax.made import role_rules
from nli_jax.syntax.made.making import RULES, sentence_of
from nli_jax.syntax.made.phrases import Predicate
from tests.syntax.made import trees
from tests.syntax.made.trees import DELAYED, HIT, KEYS, LEAKS, MOVED, ROSE, WAS_DELAYED, clause

# A rule's source, then a hypothesis with a premise that entails it and one that does not.
EXAMPLES = {
    "subject_and_object": (
        MOVED,
        "The tall clerk moved the lamp.",
        "The tall clerk moved the lamp to the desk.",
        "The lamp moved the tall clerk to the desk.",
    ),
    "modifier": (
        HIT,
        "The old ferry hit the pier.",
        "The old ferry hit the long pier.",
        "The long ferry hit the old pier.",
    ),
    "nearby_noun": (
        LEAKS,
        "The tap leaks.",
        "The tap near prices leaks.",
        "Prices near the tap leak.",
    ),
    "noun_in_subject": (
        KEYS,
        "The shed is rusty.",
        "The shed to the keys is rusty.",
        "The keys to the shed are rusty.",
    ),
    "passive": (
        WAS_DELAYED,
        "The storm delayed the ferry.",
        "The ferry was delayed by the storm.",
        "The storm was delayed by the ferry.",
    ),
    "coordination": (
        DELAYED,
        "Prices delayed the ferry.",
        "The storm and prices delayed the ferry.",
        "The storm delayed prices and the ferry.",
    ),
    "relative_clause": (
        DELAYED,
        "The ferry rose sharply.",
        "The ferry that the storm delayed rose sharply.",
        "The storm that the ferry delayed rose sharply.",
    ),
    "participial_clause": (
        DELAYED,
        "The storm delayed the ferry.",
        "The ferry delayed by the storm rose sharply.",
        "The storm delayed by the ferry rose sharply.",
    ),
    "clause_as_object": (
        LEAKS,
        "We heard the tap.",
        "We heard the tap that leaks.",
        "We heard the tap leaks.",
    ),
    "clause_boundary": (
        LEAKS,
        "She checked the tap.",
        "When she checked the tap, prices leak.",
        "When she checked, the tap and prices leak.",
    ),
    "clause_under_verb": (
        LEAKS,
        "The tap leaks.",
        "We noticed that the tap leaks.",
        "We suspected that the tap leaks.",
    ),
    "sentence_adverb": (
        LEAKS,
        "The tap leaks.",
        "In fact, the tap leaks.",
        "Perhaps, the tap leaks.",
    ),
    "subordinate_clause": (
        LEAKS,
        "The tap leaks.",
        "Prices rose sharply because the tap leaks.",
        "Prices rose sharply if the tap leaks.",
    ),
    "joined_clauses": (
        LEAKS,
        "The tap leaks.",
        "The tap leaks and prices rose sharply.",
        "The tap leaks or prices rose sharply.",
    ),
}


class BiasedRandom(Random):
    """Prefers the words of `text`, since a rule has too many possible outputs to list."""

    def __init__(self, text):
        super().__init__(0)
        self.text = text.lower()

    def choice(self, options):
        named = [word for word in options if isinstance(word, str) and word.lower() in self.text]
        return super().choice(named or options)


def outputs(rule, source, draws, text=""):
    random, first, second = BiasedRandom(text), clause(source), clause(ROSE)
    found = {rule(first, second, random) for _ in range(draws)}
    return {tuple(map(sentence_of, contrast)) for contrast in found if contrast}


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.__name__)
def test_a_rule_makes_its_example_and_never_gives_a_pair_both_labels(rule):
    source, hypothesis, entailing, other = EXAMPLES[rule.__name__]
    made = outputs(rule, source, 2000) | outputs(rule, source, 2000, f"{entailing} {other}")
    entailed, not_entailed = ({(texts[side], texts[0]) for texts in made} for side in (1, 2))
    assert (entailing, hypothesis) in entailed
    assert (other, hypothesis) in not_entailed
    assert not entailed & not_entailed
    assert all(first != second for first, second in entailed | not_entailed)


@pytest.mark.parametrize(
    "written",
    [
        "The/DT/2/det tap/NN/5/nsubj does/VBZ/5/aux not/RB/5/advmod leak/VB/0/root",
        "The/DT/2/det tap/NN/5/nsubj does/VBZ/5/aux n\u2019t/RB/5/advmod leak/VB/0/root",
        LEAKS.replace("The", "Every"),
        LEAKS.replace("The", "No"),
        LEAKS.replace("./", "?/"),
        DELAYED.replace("3/obj", "3/dep"),
        DELAYED.replace("3/obj", "3/nsubj"),
        DELAYED.replace("ferry/NN", "ferry/VB"),
        DELAYED.replace("The/DT/2", "The/DT/5"),
    ],
)
def test_no_rule_sees_negation_quantifiers_questions_or_doubtful_parses(written):
    assert clause(written) is None


@pytest.mark.parametrize("verb", ["met", "married", "resembled", "faced", "hugged", "accompanied"])
def test_a_symmetric_verb_keeps_its_nouns_in_place(verb):
    found = clause(DELAYED.replace("delayed", verb))
    assert found.action is None


def test_an_adjective_that_changes_its_noun_is_not_dropped():
    assert not outputs(role_rules.modifier, trees.HIT.replace("old", "former"), 20)


@pytest.mark.parametrize(
    ("singular", "plural"),
    [
        ("leaks", "leak"),
        ("carries", "carry"),
        ("pushes", "push"),
        ("fixes", "fix"),
        ("dies", "die"),
        ("plays", "play"),
        ("uses", "use"),
        ("has", "have"),
        ("goes", "go"),
    ],
)
def test_a_verb_agrees_with_its_new_subject(singular, plural):
    assert Predicate((singular,), "VBZ").inflected(plural=True) == (plural,)
    assert Predicate((plural,), "VBP").inflected(plural=False) == (singular,)
