import re
from random import Random

import pytest

from nli_jax.syntax.made import order_rules
from nli_jax.syntax.made.making import SENTENCE_RULES, sentence_of
from tests.syntax.made.trees import tree

FLEW = (
    "Ada/NNP/4/nsubj and/CC/3/cc Ben/NNP/1/conj flew/VBD/0/root to/IN/7/case New/NNP/7/compound "
    "York/NNP/4/obl ./PUNCT/4/punct"
)
FED = (
    "Old/JJ/2/amod men/NNS/3/nsubj fed/VBD/0/root young/JJ/5/amod goats/NNS/3/obj in/IN/7/case "
    "May/NNP/3/obl"
)
RAN = (
    "After/IN/3/mark she/PRP/3/nsubj called/VBD/6/advcl ,/PUNCT/3/punct he/PRP/6/nsubj "
    "ran/VBD/0/root home/RB/6/advmod"
)
# A rule's source, then a hypothesis with a premise that entails it and one that does not.
EXAMPLES = {
    "other_nouns": (
        FED,
        "Old men fed young goats in May.",
        "In May, old men fed young goats.",
        "Old goats fed young men in May.",
    ),
    "names": (
        FLEW,
        "Ada and Ben flew to New York.",
        "Ben and Ada flew to New York.",
        "Ada and New York flew to Ben.",
    ),
    "attributes": (
        FED,
        "In May, old men fed young goats.",
        "Old men fed young goats in May.",
        "Young men fed old goats in May.",
    ),
    "verbs": (
        RAN,
        "After she called, he ran home.",
        "He ran home after she called.",
        "He called home after she ran.",
    ),
}


def outputs(rule, source):
    random = Random(0)
    found = {rule(tree(source), random) for _ in range(200)}
    return {tuple(map(sentence_of, texts)) for texts in found if texts}


@pytest.mark.parametrize("rule", SENTENCE_RULES, ids=lambda rule: rule.__name__)
def test_a_rule_makes_its_example_and_all_three_sentences_have_the_same_words(rule):
    source, *example = EXAMPLES[rule.__name__]
    made = outputs(rule, source)
    assert tuple(example) in made
    assert not {(texts[1], texts[0]) for texts in made} & {(texts[2], texts[0]) for texts in made}
    for texts in made:
        assert len({tuple(sorted(re.findall(r"\w+", text.lower()))) for text in texts}) == 1
        assert len(set(texts)) == 3


@pytest.mark.parametrize(
    ("rule", "source"),
    [
        (order_rules.other_nouns, FED.replace("fed", "met")),
        (order_rules.other_nouns, FED.replace("goats", "men")),
        (order_rules.other_nouns, FED.replace("in/", "from/")),  # Nothing can move.
        (order_rules.names, FLEW.replace("to/", "with/")),
        (order_rules.names, "Ada/NNP/4/nsubj and/CC/3/cc Ben/NNP/1/conj flew/VBD/0/root"),
    ],
)
def test_a_rule_makes_nothing_where_a_swap_may_change_nothing(rule, source):
    assert not outputs(rule, source)
