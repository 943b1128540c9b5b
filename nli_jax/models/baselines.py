"""Yin et al.'s (2018) baselines, which show what a data set gives away."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp
from flax import nnx

from nli_jax.models.classifier import Classifier
from nli_jax.models.convolution import PooledConvolution, small_linear
from nli_jax.models.fusion import Fusion
from nli_jax.models.inputs import Syntax, WordPairs
from nli_jax.models.layers import Frozen, WordEmbedding

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int


class OneSentence(Classifier):
    """A convolution over the premise or the hypothesis alone."""

    def __init__(
        self,
        *,
        words: int,
        vector_size: int,
        train_vectors: bool,
        hidden_size: int,
        sentence: str,
        classes: int,
        fusion: Fusion,
        rngs: nnx.Rngs,
    ):
        self.sentence = sentence
        self.embedding = WordEmbedding(words, vector_size, train_vectors, 0, rngs)
        self.convolution = PooledConvolution(vector_size, hidden_size, rngs)
        self.output = small_linear(hidden_size, classes, rngs)

    def represent(
        self, inputs: WordPairs, syntax: Syntax, rngs: nnx.Rngs | None = None
    ) -> Float[Array, "batch size"]:
        words = getattr(inputs, self.sentence)
        return self.convolution(self.embedding([words])[0], words.packing)


class Majority(nnx.Module):
    """The training labels' shares, whatever the pair. They are counted, not learned."""

    def __init__(
        self, *, words: int, vector_size: int, classes: int, fusion: Fusion, rngs: nnx.Rngs
    ):
        self.log_counts = Frozen(jnp.zeros(classes))

    def set_label_counts(self, counts: Int[Array, " classes"]) -> None:
        self.log_counts.set_value(jnp.log(counts))

    def __call__(
        self, inputs: WordPairs, syntax: Syntax, rngs: nnx.Rngs | None = None
    ) -> Float[Array, "batch classes"]:
        return jnp.tile(self.log_counts[...], (len(inputs.premise.mask), 1))
