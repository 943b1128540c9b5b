"""Who did what to whom, read from written-out trees."""

import pytest

from nli_jax.syntax.roles import links
from tests.syntax.made.trees import DELAYED, WAS_DELAYED, tree

STORM = {("delayed", "subject", "storm"), ("delayed", "object", "ferry")}


def roles(written):
    sentence = tree(written)
    return {(sentence.lower(h), role, sentence.lower(d)) for h, role, d in links(sentence)}


@pytest.mark.parametrize(
    "written",
    [
        DELAYED,
        WAS_DELAYED,
        "storm/NN/0/root that/WDT/3/nsubj delayed/VBD/1/acl:relcl ferry/NN/3/obj",
        "ferry/NN/0/root that/WDT/4/obj storm/NN/4/nsubj delayed/VBD/1/acl:relcl",
        "ferry/NN/0/root storm/NN/3/nsubj delayed/VBD/1/acl:relcl",
        "ferry/NN/0/root delayed/VBN/1/acl by/IN/4/case storm/NN/2/obl",
    ],
)
def test_voices_and_clauses_give_the_same_roles(written):
    assert roles(written) == STORM


@pytest.mark.parametrize(
    "written",
    [
        "fog/NN/4/nsubj and/CC/3/cc storm/NN/1/conj delayed/VBD/0/root ferry/NN/4/obj",
        "storm/NN/2/nsubj came/VBD/0/root and/CC/4/cc delayed/VBD/2/conj ferry/NN/4/obj",
        "part/NN/4/nsubj of/IN/3/case storm/NN/1/nmod delayed/VBD/0/root ferry/NN/4/obj",
    ],
)
def test_conjuncts_and_parts_share_a_role(written):
    assert roles(written) >= STORM


def test_a_noun_after_a_preposition_does_not_share_one():
    found = roles("fog/NN/4/nsubj near/IN/3/case storm/NN/1/nmod delayed/VBD/0/root")
    assert found == {("delayed", "subject", "fog"), ("fog", "near", "storm")}
