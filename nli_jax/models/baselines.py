"""Defines the baselines of Yin et al. (2018) and Khot et al. (2018), which expose easy data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import jax.numpy as jnp
from flax import nnx

from nli_jax.models.classifier import Classifier
from nli_jax.models.fusion import Fusion
from nli_jax.models.inputs import Syntax, WordIds, WordPairs
from nli_jax.models.layers import (
    FeedForward,
    Frozen,
    PooledConvolution,
    WordEmbedding,
    small_linear,
)

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float, Int

# The offsets of an n-gram's words: unigrams, then bigrams and trigrams that may skip one word.
_GRAMS = ([(0,)], [(0, 1), (0, 2)], [(0, 1, 2), (0, 1, 3), (0, 2, 3)])
_MAX_OFFSET = 3


class OneSentence(Classifier):
    """Classifies a pair by a convolution over only its premise or only its hypothesis."""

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
    """Predicts the training labels' frequencies, which are counted and not learned."""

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


def _same_words(one: WordIds, two: WordIds) -> Bool[Array, "batch one two"]:
    """Marks the equal, non-padding words of two sentences. Unseen words are compared by vector."""
    same = jnp.asarray(one.ids)[:, :, None] == jnp.asarray(two.ids)[:, None]
    if one.unseen is not None and two.unseen is not None:
        same &= (jnp.asarray(one.unseen)[:, :, None] == jnp.asarray(two.unseen)[:, None]).all(-1)
    return same & one.mask[..., None]


def _copies(same: Bool[Array, "batch one two"], shapes: Sequence[tuple[int, ...]]) -> Array:
    """Counts how often each n-gram of the first sentence occurs in the second sentence.

    `same` marks equal words, and `shapes` lists an n-gram's possible word offsets. The result is
    [batch, shapes * first sentence's tokens].
    """
    _, rows, columns = same.shape
    same = jnp.pad(same, ((0, 0), (0, _MAX_OFFSET), (0, _MAX_OFFSET)))

    def count(one: tuple[int, ...], two: tuple[int, ...]) -> Array:
        words = [same[:, i : i + rows, j : j + columns] for i, j in zip(one, two, strict=True)]
        return jnp.stack(words).all(0).sum(-1)

    return jnp.hstack([sum(count(one, two) for two in shapes) for one in shapes])


def overlaps(inputs: WordPairs) -> Float[Array, "batch 3"]:
    """Returns the share of the hypothesis's distinct 1-, 2- and 3-grams that the premise has."""
    premise, hypothesis = inputs
    within, across = _same_words(hypothesis, hypothesis), _same_words(hypothesis, premise)
    shares = []
    for shapes in _GRAMS:
        repeats = _copies(within, shapes)
        weights = (repeats > 0) / repeats.clip(min=1)  # A repeated n-gram counts only once.
        found = (weights * (_copies(across, shapes) > 0)).sum(-1)
        shares.append(found / weights.sum(-1).clip(min=1))
    return jnp.stack(shares, -1)


def _positive_linear(input_size: int, size: int, rngs: nnx.Rngs) -> nnx.Linear:
    """Returns a linear layer with positive weights, so that none of its few ReLUs starts dead."""
    return nnx.Linear(input_size, size, kernel_init=nnx.initializers.uniform(1.0), rngs=rngs)


class NgramOverlap(Classifier):
    """Classifies a pair by its three n-gram overlaps alone (Khot et al., 2018)."""

    def __init__(
        self,
        *,
        words: int,
        vector_size: int,
        output_sizes: Sequence[int],
        dropout: float,
        classes: int,
        fusion: Fusion,
        rngs: nnx.Rngs,
    ):
        self.hidden = FeedForward(len(_GRAMS), output_sizes, dropout, rngs, _positive_linear)
        # With large weights of the wrong sign, training would kill the ReLUs before it fixed them.
        self.output = small_linear(self.hidden.size, classes, rngs)

    def represent(
        self, inputs: WordPairs, syntax: Syntax, rngs: nnx.Rngs | None = None
    ) -> Float[Array, "batch size"]:
        return self.hidden(overlaps(inputs), rngs)
