"""The models over word vectors against their papers' equations, in NumPy."""

import dataclasses
import itertools

import jax
import numpy as np
import pytest

import nli_jax
import parser_port
from nli_jax.data.pairs import Pair, Sentence
from nli_jax.models.baselines import overlaps
from nli_jax.syntax.parsers import open_parser
from parser_port.io import weights
from tests import samples
from tests.models.cases import TEXTS, make_case, windows
from tests.samples import softmax


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("da", {}),
        ("da_lf", {}),
        ("da_sa", {}),
        ("da_sa", {"syntax__scale": 9.0, "syntax__learn_scale": True}),
    ],
)
def test_da(name, changes, assets):
    case = make_case(name, assets, **changes)
    block = case.relu
    a, b = (case.linear("embedding.projection", vectors) for vectors in case.words)
    keys = [block("attend", a), block("attend", b)]
    if name == "da_sa":
        root = np.sqrt(9 * np.exp(case.arrays["term.log_factor"])) if changes else 1
        keys = [np.hstack([key, root * swrs]) for key, swrs in zip(keys, case.states, strict=True)]
    scores = keys[0] @ keys[1].T
    premise = block("compare", np.hstack([a, softmax(scores) @ b])).sum(0)
    hypothesis = block("compare", np.hstack([b, softmax(scores.T) @ a])).sum(0)
    parts = [premise, hypothesis]
    if name == "da_lf":
        parts = [premise, case.states[0][-1], hypothesis, case.states[1][-1]]
    case.expect(block("aggregate", np.hstack(parts)))


@pytest.mark.parametrize(
    ("name", "wiring"),
    [
        ("deiste", "paper"),
        ("attentive_conv", "released"),
        *((f"deiste{end}", "released") for end in ("", "_lf", "_sa")),
        *((f"deiste_no_{part}", "released") for part in ("dynamic", "representation", "position")),
    ],
)
def test_deiste(name, wiring, assets):
    case = make_case(name, assets, model__wiring=wiring, model__position_table_size=4)
    lacks = "dynamic position" if name == "attentive_conv" else name
    p, h = case.words
    scores = p @ h.T
    if wiring == "paper":
        scores /= np.outer(np.linalg.norm(p, axis=1), np.linalg.norm(h, axis=1))
    if name == "deiste_sa":
        scores += case.states[0] @ case.states[1].T

    def encode(words, other, scores):
        best = scores.max(1, keepdims=True)
        importance = 1 / (1 + (best if wiring == "paper" else np.maximum(best, 0)))
        parts = [] if "dynamic" in lacks else [case.convolve("dynamic", importance * words)]
        if "position" not in lacks:
            words = np.hstack([words, case.arrays["positions"][np.minimum(scores.argmax(1), 3)]])
        match = 0 if "representation" in name else case.linear("match", softmax(scores) @ other)
        return [*parts, case.convolve("attentive", words, match)]

    features = encode(p, h, scores)
    if wiring == "released":
        features = [
            np.hstack([a, b, a * b]) for a, b in zip(features, encode(h, p, scores.T), strict=True)
        ]
    case.expect(features + ([states[-1] for states in case.states] if name == "deiste_lf" else []))


@pytest.mark.parametrize("name", ["re2_lf", "re2_sa"])
def test_re2(name, assets):
    case = make_case(name, assets, model__encoder_layers=3)

    def dense(layer, x):
        kernel, gain, bias = (case.arrays[f"{layer}.{part}"] for part in ("kernel", "gain", "bias"))
        return x @ (gain * kernel / np.linalg.norm(kernel, axis=0)) + bias

    def gelu(layer, x):
        x = dense(layer, x)
        return x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2

    def encode(block, x):
        states = x
        for number in range(3):
            states = gelu(f"{block}.convolutions.{number}", windows(states))
        return np.hstack([x, states])

    def fuse(block, u, v):
        views = enumerate([v, u - v, u * v])
        parts = [gelu(f"{block}.views.{n}", np.hstack([u, view])) for n, view in views]
        return gelu(f"{block}.join", np.hstack(parts))

    inputs = case.words
    for block in ("blocks.0", "blocks.1"):
        p, h = (encode(block, x) for x in inputs)
        scores = case.arrays[f"{block}.temperature"] * p @ h.T
        if name == "re2_sa":
            scores += case.states[0] @ case.states[1].T
        outputs = fuse(block, p, softmax(scores) @ h), fuse(block, h, softmax(scores.T) @ p)
        inputs = list(map(np.hstack, zip(case.words, outputs, strict=True)))
    p, h = (output.max(0) for output in outputs)
    finals = [states[-1] for states in case.states] if name == "re2_lf" else []
    features = gelu("hidden", np.hstack([p, h, p * h, p - h, *finals]))
    np.testing.assert_allclose(case.logits, dense("output", features), atol=2e-5)


def test_ngram_overlap_is_that_of_sets_of_cased_skip_grams(assets):
    def grams(words, n):
        places = itertools.combinations(range(len(words)), n)
        return {tuple(words[i] for i in gram) for gram in places if gram[-1] - gram[0] <= n}

    random, words = np.random.default_rng(0), ["The", "the", "cat", "blick", "wug"]
    pairs = [[random.choice(words, n) for n in random.integers(0, 9, 2)] for _ in range(200)]
    shares = [
        [len(grams(h, n) & grams(p, n)) / max(len(grams(h, n)), 1) for n in (1, 2, 3)]
        for p, h in pairs
    ]
    pipeline = samples.task(samples.tiny_config("ngram", assets)).pipeline
    dataset = pipeline.prepare([Pair(*(Sentence(" ".join(s)) for s in pair)) for pair in pairs])
    inputs = dataset.batch(np.arange(len(pairs))).inputs
    np.testing.assert_allclose(jax.jit(overlaps)(inputs), shares, atol=1e-6)


@pytest.mark.parametrize(("name", "side"), [("premise_only", 0), ("hypothesis_only", 1)])
def test_one_sentence_baselines(name, side, assets):
    case = make_case(name, assets)
    case.expect(case.convolve("convolution", case.words[side]))


def test_majority_counts_the_training_labels(assets, tmp_path):
    train = samples.write_rows(tmp_path / "train", samples.rows(10, 0)[1::2] + samples.rows(5, 0))
    nli_jax.train_and_evaluate(
        samples.tiny_config("majority", assets, data__train=str(train)), tmp_path / "r"
    )
    (prediction,) = nli_jax.load(tmp_path / "r").predict([TEXTS])
    assert prediction.probabilities == pytest.approx({"entailment": 0.3, "neutral": 0.7})


def test_a_word_unseen_in_training_keeps_its_pretrained_vector(trained, assets):
    pipeline = nli_jax.load(trained("da")).pipeline
    line = next(x for x in (assets / "vectors.txt").read_text().splitlines() if x.startswith("yak"))
    inputs, *_ = pipeline.prepare([Pair(Sentence("Yak"), Sentence("a"))]).batch(np.array([0]))
    assert "yak" not in pipeline.featurizer.vocabulary.entries
    np.testing.assert_allclose(inputs.premise.unseen[0, 0], np.array(line.split()[1:], float))
    assert isinstance(pipeline.featurizer.vectors.table, np.memmap)


@pytest.mark.parametrize(("name", "frozen"), [("da", True), ("esim", False)])
def test_vectors_are_trained_only_where_the_authors_do(name, frozen, trained):
    loaded = nli_jax.load(trained(name))
    featurizer = loaded.pipeline.featurizer
    initial = featurizer.vectors.lookup(featurizer.vocabulary.entries)
    assert np.array_equal(loaded.model.embedding.table[...], initial) == frozen


@pytest.mark.parametrize(("name", "deviation"), [("da_lf_noise", 1), ("da_sa_noise", 20)])
def test_noise_is_standard_normal_fresh_in_training_and_fixed_in_evaluation(
    name, deviation, trained
):
    pipeline = nli_jax.load(trained(name)).pipeline
    fusion = dataclasses.replace(pipeline.spec.fusion, width=400)
    pipeline = dataclasses.replace(pipeline, spec=dataclasses.replace(pipeline.spec, fusion=fusion))
    dataset = pipeline.prepare([Pair(Sentence("cat " * 32), Sentence("dog " * 32))])

    def noise(draw):
        return next(x for x in dataset.batch(np.array([0]), draw=draw).syntax if x is not None)

    assert noise(None).std() == pytest.approx(deviation, rel=0.1)
    assert np.array_equal(noise(None), noise(None))
    assert not np.array_equal(noise((0, 1)), noise((0, 2)))


def test_the_untrained_parser_keeps_embeddings_and_norm_but_not_the_encoder(tmp_path):
    bundled, untrained = parser_port.load(), open_parser("untrained", seed=1)
    found, original = (weights.to_arrays(parser.network) for parser in (untrained, bundled))
    changed = {name for name in found if not np.array_equal(found[name], original[name])}
    assert changed == {name for name in found if name.startswith("encoder.")}
    texts = ["Glaciers carve valleys.", "The old woman gave her neighbour a basket of apples."] * 2
    states, trained_states = (np.vstack(parser.encode(texts)) for parser in (untrained, bundled))
    assert np.linalg.norm(states) == pytest.approx(np.linalg.norm(trained_states), rel=0.25)
    parser_port.folder.save(untrained, tmp_path)
    np.testing.assert_array_equal(np.vstack(parser_port.load(tmp_path).encode(texts)), states)
