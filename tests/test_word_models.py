"""The models over word vectors against their papers' equations, in NumPy."""

import numpy as np
import pytest
from flax import nnx

import nli_jax
from nli_jax.data.pairs import Pair, Sentence
from parser_port import weights
from tests import samples
from tests.samples import softmax

TEXTS = ("The big cat sees a zebra", "No dog likes")


def with_random_weights(workdir):
    """Our logits for TEXTS, the weights, and each sentence's word vectors and SWRs."""
    pipeline = nli_jax.load(workdir).pipeline
    model = samples.randomised(lambda: pipeline.build(nnx.Rngs(0)), seed=3)
    arrays = {name: array.astype(np.float64) for name, array in weights.to_arrays(model).items()}
    known, vectors = pipeline.reader.vocabulary.entries, pipeline.reader.vectors

    def embed(word):
        return (
            arrays["embedding.table"][known.index(word)]
            if word in known
            else vectors.lookup([word])[0]
        )

    words = [np.array([embed(word) for word in text.lower().split()]) for text in TEXTS]
    states = pipeline.parser.encode(TEXTS) if pipeline.parser else None
    logits = nli_jax.Predictor(pipeline, model).logits(
        pipeline.prepare([Pair(*map(Sentence, TEXTS))])
    )
    return logits[0], arrays, words, states


@pytest.mark.parametrize("name", ["da", "da_lf", "da_sa"])
def test_da(name, trained):
    logits, arrays, words, states = with_random_weights(trained(name))

    def linear(layer, x):
        return x @ arrays[f"{layer}.kernel"] + arrays[f"{layer}.bias"]

    def block(layer, x):
        return np.maximum(linear(f"{layer}.layers.0", x), 0)

    a, b = (linear("projection", vectors) for vectors in words)
    keys = [block("attend", a), block("attend", b)]
    if name == "da_sa":
        keys = [np.hstack(pair) for pair in zip(keys, states, strict=True)]
    scores = keys[0] @ keys[1].T
    premise = block("compare", np.hstack([a, softmax(scores) @ b])).sum(0)
    hypothesis = block("compare", np.hstack([b, softmax(scores.T) @ a])).sum(0)
    parts = [premise, hypothesis]
    if name == "da_lf":
        parts = [premise, states[0][-1], hypothesis, states[1][-1]]
    np.testing.assert_allclose(
        logits, linear("output", block("aggregate", np.hstack(parts))), atol=1e-5
    )


def test_a_word_unseen_in_training_keeps_its_pretrained_vector(trained, assets):
    pipeline = nli_jax.load(trained("da")).pipeline
    line = next(x for x in (assets / "vectors.txt").read_text().splitlines() if x.startswith("yak"))
    inputs, _ = pipeline.prepare([Pair(Sentence("Yak"), Sentence("a"))]).batch(np.array([0]), 1)
    assert "yak" not in pipeline.reader.vocabulary.entries
    np.testing.assert_allclose(inputs.premise.unseen[0, 0], np.array(line.split()[1:], float))
    assert isinstance(pipeline.reader.vectors.table, np.memmap)


def test_frozen_vectors_stay_as_they_were(trained):
    loaded = nli_jax.load(trained("da"))
    np.testing.assert_array_equal(
        loaded.model.embedding.table[...], loaded.pipeline.reader.initial_table()
    )
