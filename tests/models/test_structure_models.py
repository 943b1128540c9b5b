"""The models that read the parse, against their formulas in NumPy with a loop over the words."""

import numpy as np
import pytest
from flax import nnx

import nli_jax
from nli_jax.models.inputs import EDGE_LABELS
from nli_jax.syntax.phrase_graph import phrase_graph
from parser_port.io import weights
from tests import samples
from tests.models.cases import make_case
from tests.samples import sigmoid, softmax

TEXTS = ("The big cat sees a big zebra and the fox", "No big dog likes a cat")
RELATIONS = ["det", "obj", "root"]  # The tiny parser's.


def kinships(heads, word, other):
    """Whether `other` is the word's head, grandparent, ancestor, child, sibling or self."""
    line = [word]
    while heads[line[-1]] >= 0:
        line.append(heads[line[-1]])
    siblings = word != other and heads[word] == heads[other] >= 0
    found = [other in line[1:2], other in line[2:3], other in line[1:], heads[other] == word]
    return np.array([*found, siblings, word == other], float)


def of_heads(heads, values):
    return np.array([values[head] * (head >= 0) for head in heads])


@pytest.mark.parametrize("arcs", ["parser", "chain"])
def test_tree(arcs, assets):
    case = make_case("tree", assets, TEXTS, model__arcs=arcs, model__graph_layers=2)
    assert (case.parses is None) == (arcs == "chain")
    heads = [np.arange(len(words)) - 1 for words in case.words]
    relations = [np.zeros(len(words), int) for words in case.words]
    if case.parses:
        heads = [np.array(parse.heads) - 1 for parse in case.parses]
        relations = [np.array(list(map(RELATIONS.index, parse.labels))) for parse in case.parses]

    def graph_layer(layer, x, heads):
        children = [x[heads == i].sum(0) / max((heads == i).sum(), 1) ** 0.5 for i in range(len(x))]
        x = x + case.relu(f"{layer}.read", np.hstack([x, of_heads(heads, x), children]))
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)
        return x * case.arrays[f"{layer}.norm.scale"] + case.arrays[f"{layer}.norm.bias"]

    states, roles = [], []
    for words, word_heads, labels in zip(case.words, heads, relations, strict=True):
        vectors = case.arrays["relations"][labels]
        x = case.linear("project", np.hstack([words, vectors]))
        states.append(graph_layer("encode.1", graph_layer("encode.0", x, word_heads), word_heads))
        roles.append(np.hstack([vectors, of_heads(word_heads, vectors)]))
    p, h = (words / np.linalg.norm(words, axis=1, keepdims=True) for words in case.words)
    by_word, by_head = np.exp(case.arrays["log_sharpness"])
    scores = by_word * p @ h.T + by_head * of_heads(heads[0], p) @ of_heads(heads[1], h).T
    scores += case.linear("key", states[0]) @ case.linear("key", states[1]).T / 6

    def summary(side, other, aligned, cosines):
        places, by_head = range(aligned.shape[1]), of_heads(heads[side], aligned)
        kin = np.array([[kinships(heads[other], j, k) for k in places] for j in places])
        kin = np.array([b @ np.tensordot(a, kin, 1) for a, b in zip(aligned, by_head, strict=True)])
        matched = (aligned * cosines).sum(1, keepdims=True)
        head_matched = of_heads(heads[side], matched)
        same = [
            [a @ (relations[other] == r)] for a, r in zip(aligned, relations[side], strict=True)
        ]
        agreement = [kin, kin * (matched * head_matched) ** 2, matched, head_matched, same]
        x, matches = states[side], aligned @ states[other]
        parts = [
            case.relu("compare_words", np.hstack([x, matches, x * matches])),
            case.relu("compare_arcs", np.hstack([roles[side], *agreement, aligned @ roles[other]])),
        ]
        found = graph_layer("spread", case.linear("join", np.hstack(parts)), heads[side])
        return [found.max(0), found.mean(0)]

    both = summary(0, 1, softmax(scores), p @ h.T) + summary(1, 0, softmax(scores.T), h @ p.T)
    case.expect(case.relu("aggregate", np.hstack(both)))


def test_the_chain_has_as_many_weights_as_the_tree(assets):
    def shapes(arcs):
        pipeline = samples.task(samples.tiny_config("tree", assets, model__arcs=arcs)).pipeline
        return {n: v.shape for n, v in weights.variables(pipeline.abstract_model()).items()}

    assert shapes("chain") == shapes("parser")


def test_a_tree_model_fine_tunes_with_its_own_parser_and_arcs(trained, assets):
    def task(**changes):
        source = str(trained("tree"))
        return samples.task(samples.tiny_config("tree", assets, train__init_from=source, **changes))

    source, tuned = nli_jax.load(trained("tree")), task(syntax__parser="bundled")
    started = nli_jax.Predictor(tuned.pipeline, tuned.initial_model(nnx.Rngs(1)))
    assert started.predict([TEXTS]) == source.predict([TEXTS])
    with pytest.raises(nli_jax.InputError, match=r"model\.arcs"):
        task(model__arcs="chain")


def test_a_limit_past_the_parsers_is_refused_at_once(assets):
    with pytest.raises(nli_jax.InputError, match="at most 1024"):
        samples.task(samples.tiny_config("tree", assets, data__max_tokens=1025))


def test_dgem(assets, monkeypatch):
    def with_a_subject(parse):
        """The tiny parser knows no subjects, and its trees are random."""
        if parse.tokens == TEXTS[1].split():
            parse.heads[:] = [3, 3, 4, 0, 6, 4]
            parse.labels[:] = ["det", "amod", "nsubj", "root", "det", "obj"]
        return phrase_graph(parse)

    monkeypatch.setattr("nli_jax.syntax.structures.phrase_graph", with_a_subject)
    case = make_case("dgem", assets, TEXTS, seed=2)
    p, h = (case.linear("embedding.projection", vectors) for vectors in case.words)
    state, memory, states = np.zeros(6), np.zeros(6), []
    kernel, recurrent, bias = (
        case.arrays[f"encoder.forward.0.{name}"]
        for name in ("input_kernel", "state_kernel", "bias")
    )
    for word in p:
        write, forget, new, read = np.split(word @ kernel + state @ recurrent + bias, 4)
        memory = sigmoid(write) * np.tanh(new) + sigmoid(forget) * memory
        states.append(state := sigmoid(read) * np.tanh(memory))
    nodes = {"subject": h[:3], "verb": h[3:4], "object": h[4:]}
    attention = {name: softmax(words @ p.T).mean(0) for name, words in nodes.items()}
    sides = [(attention[name] @ p, words.mean(0)) for name, words in nodes.items()]
    by_node = case.relu("node_output", np.array([[*a, *n, *(a - n), *(a * n)] for a, n in sides]))
    edges = [("verb", "subject", "subject"), ("verb", "object", "object")]
    edges += [("subject", "subject to object", "object")]
    labels = dict(zip(EDGE_LABELS, case.arrays["labels"], strict=True))
    read = [
        [*attention[a] @ states, *labels[label], *attention[b] @ states] for a, label, b in edges
    ]
    by_edge = case.relu("edge_output", np.array(read))
    assert by_node.any() and by_edge.any()
    np.testing.assert_allclose(case.logits, by_node.mean(0) + by_edge.mean(0), atol=2e-5)
