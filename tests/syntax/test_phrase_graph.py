import numpy as np
import pytest

from nli_jax.models.inputs import EDGE_LABELS
from nli_jax.syntax.phrase_graph import phrase_graph
from parser_port.parser import Parse
from tests.syntax.made import trees


def edges_of(written):
    tree = trees.tree(written)
    heads = [head + 1 for head in tree.heads]
    graph = phrase_graph(Parse(list(tree.tokens), list(tree.tags), heads, list(tree.relations)))

    def phrase(node):
        return " ".join(np.array(tree.tokens)[np.array(graph.nodes) == node])

    found = set()
    for word, (_, source, label, subject) in enumerate(zip(*graph, strict=True), 1):
        ends = [(source, EDGE_LABELS[label]), (subject, "subject to object")]
        found |= {f"{phrase(node)} -{name}-> {phrase(word)}" for node, name in ends if node}
    return found


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (trees.LEAKS, ["leaks -subject-> The tap"]),
        (
            trees.MOVED,
            [
                "moved -subject-> The tall clerk",
                "moved -object-> the lamp",
                "moved -to-> to the desk",
                "The tall clerk -subject to object-> the lamp",
            ],
        ),
        (
            "Ice/NN/4/nsubj is/VBZ/4/cop a/DT/4/det form/NN/0/root of/IN/6/case water/NN/4/nmod",
            [
                "is -subject-> Ice",
                "is -object-> a form",
                "a form -of-> of water",
                "Ice -subject to object-> a form",
            ],
        ),
        (
            "Keys/NNS/5/nsubj to/IN/1/prep sheds/NNS/2/pobj can/MD/5/aux rust/VB/0/root "
            "under/IN/5/prep water/NN/6/pobj",
            [
                "can rust -subject-> Keys to sheds",
                "can rust -another preposition-> under water",
                "Keys to sheds -subject to object-> under water",
            ],
        ),
    ],
)
def test_a_tree_becomes_phrases_and_edges(written, expected):
    assert edges_of(written) == set(expected)


def test_any_tree_gives_edges_only_between_its_phrases():
    random = np.random.default_rng(0)
    for length in random.integers(0, 9, 500):
        order, heads = random.permutation(length), [0] * length
        for rank, word in enumerate(order[1:], 1):
            heads[word] = int(random.choice(order[:rank])) + 1
        labels = random.choice(["nsubj", "cop", "obj", "case", "aux", "punct", "obl"], length)
        graph = phrase_graph(Parse(["of"] * length, ["NN"] * length, heads, labels.tolist()))
        assert all(
            node or label == "punct" for node, label in zip(graph.nodes, labels, strict=True)
        )
        for word, (node, source, _, subject) in enumerate(zip(*graph, strict=True), 1):
            assert {source, subject} <= {0, *graph.nodes} - {word}
            assert node == word or not (source or subject)
