"""Exposes a word model's random weights and inputs, so that a test can repeat it in NumPy."""

from typing import NamedTuple

import numpy as np
from flax import nnx

import nli_jax
from parser_port.io import weights
from tests import samples

TEXTS = ("The big cat sees a big zebra", "No dog likes")


def windows(x):
    padded = np.pad(x, ((1, 1), (0, 0)))
    return np.array([padded[i : i + 3].ravel() for i in range(len(x))])


class Case(NamedTuple):
    """Holds a pair's logits, the model's weights, and each sentence's vectors, SWRs and tree."""

    logits: np.ndarray
    arrays: dict
    words: list
    states: list | None
    parses: list | None

    def linear(self, layer, x):
        return x @ self.arrays[f"{layer}.kernel"] + self.arrays.get(f"{layer}.bias", 0)

    def relu(self, layer, x):
        return np.maximum(self.linear(f"{layer}.layers.0", x), 0)

    def convolve(self, layer, x, added=0):
        return np.tanh(self.linear(f"{layer}.window", windows(x)) + added).max(0)

    def expect(self, features):
        np.testing.assert_allclose(
            self.logits, self.linear("output", np.hstack(features)), atol=2e-5
        )


def make_case(name, assets, texts=TEXTS, seed=3, **changes):
    pipeline = samples.task(samples.tiny_config(name, assets, **changes)).pipeline
    model = samples.randomised(lambda: pipeline.build(nnx.Rngs(0)), seed)
    arrays = {name: array.astype(np.float64) for name, array in weights.to_arrays(model).items()}
    known = dict(
        zip(pipeline.featurizer.vocabulary.entries, arrays["embedding.table"], strict=True)
    )
    words = [
        np.array(
            [known.get(w, pipeline.featurizer.vectors.lookup([w])[0]) for w in text.lower().split()]
        )
        for text in texts
    ]
    states = pipeline.parser.encode(texts) if pipeline.parser else None
    parses = pipeline.parser.parse(texts) if pipeline.parser else None
    return Case(
        samples.logits(nli_jax.Predictor(pipeline, model), [texts])[0],
        arrays,
        words,
        states,
        parses,
    )
