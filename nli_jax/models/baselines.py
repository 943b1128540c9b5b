"""Yin et al.'s (2018) baselines, which show what a data set gives away."""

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

# The places of a gram's words: unigrams, then bigrams and trigrams that may skip one word.
_GRAMS = ([(0,)], [(0, 1), (0, 2)], [(0, 1, 2), (0, 1, 3), (0, 2, 3)])
_REACH = 3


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


def _same_words(one: WordIds, two: WordIds) -> Bool[Array, "batch one two"]:
    """False on padding. Words outside the vocabulary share an id, but not a vector."""
    same = jnp.asarray(one.ids)[:, :, None] == jnp.asarray(two.ids)[:, None]
    if one.unseen is not None and two.unseen is not None:
        same &= (jnp.asarray(one.unseen)[:, :, None] == jnp.asarray(two.unseen)[:, None]).all(-1)
    return same & one.mask[..., None]


def _copies(same: Bool[Array, "batch one two"], shapes: Sequence[tuple[int, ...]]) -> Array:
    """For each gram of the first sentence, by shape and start, how often the second has it."""
    _, rows, columns = same.shape
    same = jnp.pad(same, ((0, 0), (0, _REACH), (0, _REACH)))

    def count(own: tuple[int, ...], other: tuple[int, ...]) -> Array:
        words = [same[:, i : i + rows, j : j + columns] for i, j in zip(own, other, strict=True)]
        return jnp.stack(words).all(0).sum(-1)

    return jnp.hstack([sum(count(own, other) for other in shapes) for own in shapes])


def overlaps(inputs: WordPairs) -> Float[Array, "batch 3"]:
    """The shares of the hypothesis's distinct grams that the premise has; 0 where it has none."""
    premise, hypothesis = inputs
    within, across = _same_words(hypothesis, hypothesis), _same_words(hypothesis, premise)
    shares = []
    for shapes in _GRAMS:
        repeats = _copies(within, shapes)
        weights = (repeats > 0) / repeats.clip(min=1)  # A gram's copies count once together.
        found = (weights * (_copies(across, shapes) > 0)).sum(-1)
        shares.append(found / weights.sum(-1).clip(min=1))
    return jnp.stack(shares, -1)


def _living_linear(input_size: int, size: int, rngs: nnx.Rngs) -> nnx.Linear:
    """With positive weights, every ReLU starts alive. So few could otherwise all start dead."""
    return nnx.Linear(input_size, size, kernel_init=nnx.initializers.uniform(1.0), rngs=rngs)


class NgramOverlap(Classifier):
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
        self.hidden = FeedForward(len(_GRAMS), output_sizes, dropout, rngs, _living_linear)
        # Large weights of the wrong sign would be quicker to silence, by the ReLUs, than to turn.
        self.output = small_linear(self.hidden.size, classes, rngs)

    def represent(
        self, inputs: WordPairs, syntax: Syntax, rngs: nnx.Rngs | None = None
    ) -> Float[Array, "batch size"]:
        return self.hidden(overlaps(inputs), rngs)
