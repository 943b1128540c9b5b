"""Polarity marks on written-out trees, and against the meaning of quantifiers by brute force."""

import itertools

import pytest

from nli_jax.syntax import polarity
from nli_jax.syntax.polarity import Polarity, may_be_operator, operators, polarities
from tests.syntax.made.trees import tree

SIGNS = {Polarity.UPWARD: "+", Polarity.DOWNWARD: "-", Polarity.NEITHER: "="}
# For each rule, trees with the expected mark of every word.
CASES = {
    "negation": {
        "Men/NNS/4/nsubj do/VBP/4/aux not/RB/4/advmod eat/VB/0/root fish/NN/4/obj": "+++--",
        "He/PRP/3/nsubj never/RB/3/advmod sang/VBD/0/root but/CC/5/cc ran/VBD/3/conj": "++-++",
        "He/PRP/3/nsubj never/RB/3/advmod sang/VBD/0/root or/CC/5/cc ran/VBD/3/conj": "++---",
        "He/PRP/3/nsubj never/RB/3/advmod ran/VBD/0/root as/IN/6/mark it/PRP/6/nsubj "
        "rained/VBD/3/advcl": "++-+++",
        "He/PRP/4/nsubj not/RB/3/advmod only/RB/4/advmod ran/VBD/0/root": "++++",
        "Not/RB/2/advmod every/DT/3/det dog/NN/4/nsubj ran/VBD/0/root": "+++-",
    },
    "negative_quantifier": {
        "No/DT/2/det dog/NN/3/nsubj ate/VBD/0/root fish/NN/3/obj": "+---",
        "Men/NNS/2/nsubj ate/VBD/0/root no/DT/4/det fish/NN/2/obj": "+-+-",
        "A/DT/3/det few/JJ/3/amod dogs/NNS/4/nsubj ran/VBD/0/root": "++++",
        "Few/JJ/2/amod dogs/NNS/3/nsubj ran/VBD/0/root": "+--",
        "Men/NNS/5/nsubj with/IN/4/case no/DT/4/det hats/NNS/1/nmod ran/VBD/0/root": "+++-+",
    },
    "neither_nor": {
        "Neither/CC/2/cc:preconj he/PRP/5/nsubj nor/CC/4/cc she/PRP/2/conj ran/VBD/0/root": "+----"
    },
    "upper_bound": {
        "At/IN/2/case most/JJS/3/nmod two/CD/4/nummod dogs/NNS/5/nsubj ran/VBD/0/root": "+++--",
        "No/DT/2/advmod fewer/JJR/4/advmod than/IN/2/fixed two/CD/5/nsubj ran/VBD/0/root": "+++++",
    },
    "universal": {
        "Every/DT/2/det dog/NN/5/nsubj in/IN/4/case town/NN/2/nmod ran/VBD/0/root": "+---+",
        "Men/NNS/2/nsubj fed/VBD/0/root all/DT/4/det dogs/NNS/2/obj": "+++-",
    },
    "conditional": {
        "If/IN/3/mark dogs/NNS/3/nsubj bark/VBP/5/advcl men/NNS/5/nsubj run/VBP/0/root": "+--++",
        "Men/NNS/2/nsubj ask/VBP/0/root if/IN/5/mark dogs/NNS/5/nsubj bark/VBP/2/advcl": "+++++",
    },
    "without": {
        "Men/NNS/2/nsubj ran/VBD/0/root without/IN/4/case hats/NNS/2/obl": "+++-",
        "Nobody/NN/2/nsubj ran/VBD/0/root without/IN/4/case hats/NNS/2/obl": "+--+",
    },
    "negative_predicate": {
        "He/PRP/2/nsubj refused/VBD/0/root to/TO/4/mark eat/VB/2/xcomp fish/NN/4/obj": "++---"
    },
    "too": {
        "He/PRP/4/nsubj is/VBZ/4/cop too/RB/4/advmod old/JJ/0/root to/TO/6/mark run/VB/4/advcl": (
            "++++--"
        )
    },
    "exact_count": {"Exactly/RB/2/advmod two/CD/3/nummod dogs/NNS/4/nsubj ran/VBD/0/root": "++=="},
    "exclusive": {"Only/RB/2/advmod dogs/NNS/3/nsubj ate/VBD/0/root fish/NN/3/obj": "++=="},
    "most": {"Most/JJS/2/amod dogs/NNS/3/nsubj ran/VBD/0/root": "+=+"},
}


def test_every_rule_has_cases():
    assert list(CASES) == [rule.__name__ for rule in polarity.RULES]


@pytest.mark.parametrize(
    ("written", "marks"), [case for cases in CASES.values() for case in cases.items()]
)
def test_each_word_gets_its_mark(written, marks):
    sentence = tree(written)
    assert "".join(SIGNS[mark] for mark in polarities(sentence)) == marks
    for operator in operators(sentence):  # Otherwise such a pair would never be parsed.
        assert any(may_be_operator(sentence.lower(word)) for word in operator.words)


MEANINGS = {
    "No/DT/{}/det": lambda dogs, runners: not dogs & runners,
    "Some/DT/{}/det": lambda dogs, runners: bool(dogs & runners),
    "Every/DT/{}/det": lambda dogs, runners: dogs <= runners,
    "Most/JJS/{}/amod": lambda dogs, runners: 2 * len(dogs & runners) > len(dogs),
    "Not/RB/2/advmod all/DT/{}/det": lambda dogs, runners: not dogs <= runners,
    "Exactly/RB/2/advmod two/CD/{}/nummod": lambda dogs, runners: len(dogs & runners) == 2,
    "At/IN/2/case most/JJS/3/nmod two/CD/{}/nummod": lambda dogs, runners: len(dogs & runners) <= 2,
    "At/IN/2/case least/JJS/3/nmod two/CD/{}/nummod": lambda dogs, runners: len(dogs & runners) > 1,
}
SETS = [set(members) for size in range(5) for members in itertools.combinations(range(4), size)]


def monotonicity(holds):
    """Returns the polarity of the first argument of `holds`, in every model of four things."""
    steps = [(a, b, other) for a, b, other in itertools.product(SETS, repeat=3) if a <= b]
    upward = all(holds(b, other) for a, b, other in steps if holds(a, other))
    downward = all(holds(a, other) for a, b, other in steps if holds(b, other))
    return Polarity(upward - downward)


@pytest.mark.parametrize("is_negated", [False, True])
@pytest.mark.parametrize("quantifier", MEANINGS)
def test_marks_agree_with_what_the_quantifier_means(quantifier, is_negated):
    noun = len(quantifier.split()) + 1
    verb = noun + 1 + is_negated
    never = f"never/RB/{verb}/advmod " * is_negated
    sentence = tree(f"{quantifier.format(noun)} dogs/NNS/{verb}/nsubj {never}ran/VBD/0/root")

    def holds(dogs, runners):
        return MEANINGS[quantifier](dogs, SETS[-1] - runners if is_negated else runners)

    marks = polarities(sentence)
    assert marks[noun - 1] == monotonicity(holds)
    assert marks[verb - 1] == monotonicity(lambda runners, dogs: holds(dogs, runners))
