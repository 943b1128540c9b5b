"""Defines the layers that several models share.

Values are padded, [batch, tokens, ...], or packed, [tokens, ...]: flattened by a `Packing`, which
drops the padding if the batch has a token budget.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from flax import nnx

from nli_jax.models.inputs import UNSEEN_ID, WordIds, WordPairs
from parser_port.nn.dropout import dropout, dropout_mask, next_keys
from parser_port.nn.packing import Packing

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float, Int

_xavier_normal = nnx.initializers.variance_scaling(1.0, "fan_avg", "normal")


class Frozen(nnx.Variable):
    """Holds a weight that is saved but not trained."""


class WordEmbedding(nnx.Module):
    """Looks up word vectors, and returns a [batch, tokens, size] array for each sentence.

    The table holds the training vocabulary; other words' vectors come with the batch. A
    `projection_size` above 0 adds a linear map, which is always trained.
    """

    def __init__(
        self, words: int, size: int, trainable: bool, projection_size: int, rngs: nnx.Rngs
    ):
        self.table = (nnx.Param if trainable else Frozen)(jnp.zeros((words, size)))
        self.projection = xavier_linear(size, projection_size, rngs) if projection_size else None
        self.size = projection_size or size

    def __call__(self, sentences: Sequence[WordIds]) -> list[Float[Array, "batch _ size"]]:
        return padded_sentences(self.joined(sentences), sentences)

    def packed(self, sentences: Sequence[WordIds]) -> list[Float[Array, "_ size"]]:
        """Returns each sentence's word vectors flattened to [tokens, size] by its `packing`."""
        return split_sentences(self.joined(sentences), sentences)

    def joined(self, sentences: Sequence[WordIds]) -> Float[Array, "tokens size"]:
        """Returns all sentences' word vectors in one array, in the order of `join_sentences`."""
        ids = join_sentences([words.ids for words in sentences], sentences)
        # One look-up for all, since each would bring a gradient of the table's size.
        vectors = self.table[ids]
        if sentences[0].unseen is not None:
            unseen = join_sentences([words.unseen for words in sentences], sentences)
            vectors = jnp.where(ids[:, None] == UNSEEN_ID, unseen, vectors)
        return vectors if self.projection is None else self.projection(vectors)


def join_sentences(padded: Sequence[Any], sentences: Sequence[WordIds]) -> Array:
    """Flattens each sentence's [batch, tokens, ...] values and concatenates the results."""
    both = zip(sentences, padded, strict=True)
    return jnp.concatenate([words.packing.pack(jnp.asarray(values)) for words, values in both])


def split_sentences(joined: Array, sentences: Sequence[WordIds]) -> list[Array]:
    """Splits the result of `join_sentences` into a flat [tokens, ...] array for each sentence."""
    sizes = [words.packing.numbers.size for words in sentences[:-1]]
    return jnp.split(joined, list(itertools.accumulate(sizes)))


def padded_sentences(joined: Array, sentences: Sequence[WordIds]) -> list[Array]:
    """Splits the result of `join_sentences` into a [batch, tokens, ...] array for each sentence."""
    both = zip(sentences, split_sentences(joined, sentences), strict=True)
    return [words.packing.unpack(packed) for words, packed in both]


def xavier_linear(input_size: int, size: int, rngs: nnx.Rngs) -> nnx.Linear:
    """Returns a layer with Xavier-normal weights and PyTorch's bias, as in the authors' DA."""
    bound = input_size**-0.5

    def bias_init(key: Array, shape: Sequence[int], dtype: jnp.dtype) -> Array:
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    return nnx.Linear(input_size, size, kernel_init=_xavier_normal, bias_init=bias_init, rngs=rngs)


class FeedForward(nnx.Module):
    """Applies a linear layer, ReLU and dropout for each of `sizes` in turn."""

    def __init__(
        self,
        input_size: int,
        sizes: Sequence[int],
        dropout_rate: float,
        rngs: nnx.Rngs,
        linear: Callable[[int, int, nnx.Rngs], nnx.Linear] = xavier_linear,
    ):
        shapes = itertools.pairwise([input_size, *sizes])
        self.layers = nnx.List([linear(before, after, rngs) for before, after in shapes])
        self.dropout_rate = dropout_rate
        self.size = [input_size, *sizes][-1]

    def __call__(
        self,
        values: Float[Array, "*batch input"],
        rngs: nnx.Rngs | None,
        places: Int[Array, "*batch"] | None = None,
    ) -> Float[Array, "*batch size"]:
        for layer in self.layers:
            values = dropout(nnx.relu(layer(values)), self.dropout_rate, rngs, places=places)
        return values

    def for_sentences(
        self, joined: Float[Array, "tokens input"], sentences: WordPairs, rngs: nnx.Rngs | None
    ) -> list[Float[Array, "batch _ size"]]:
        """Runs the layers on both sentences' joined tokens, and returns each sentence padded.

        The results and dropout masks equal those of running each sentence in turn, but a GPU
        launches half as many kernels.
        """
        places = join_sentences([words.places for words in sentences], sentences)
        in_first = jnp.arange(len(places)) < sentences[0].packing.numbers.size
        rate, keys = self.dropout_rate, None
        if rngs is not None and rate:
            keys = next_keys(rngs, 2 * len(self.layers)).reshape(2, len(self.layers))
        for number, layer in enumerate(self.layers):
            joined = nnx.relu(layer(joined))
            if keys is not None:
                token_keys = jnp.where(in_first, keys[0, number], keys[1, number])
                kept = dropout_mask(token_keys, rate, places, joined.shape[-1])
                joined = jnp.where(kept, joined / (1 - rate), 0)
        return padded_sentences(joined, sentences)


def unit_vectors(vectors: Float[Array, "*batch size"]) -> Float[Array, "*batch size"]:
    """Scales vectors to length 1, so that dot products are cosines. Zero vectors stay zero."""
    return vectors * jax.lax.rsqrt((vectors * vectors).sum(-1, keepdims=True) + 1e-12)


def masked_softmax(
    scores: Float[Array, "*batch keys"], mask: Bool[Array, "*#batch keys"]
) -> Float[Array, "*batch keys"]:
    """Returns the softmax over the keys in `mask`, and zero for the other keys.

    A row without any key is all zero and has finite gradients.
    """
    scores = scores.astype(jnp.promote_types(scores.dtype, jnp.float32))
    return nnx.softmax(jnp.where(mask, scores, jnp.finfo(scores.dtype).min)) * mask


def masked_sum(
    values: Float[Array, "batch tokens size"], mask: Bool[Array, "batch tokens"]
) -> Float[Array, "batch size"]:
    """Returns the sum over each sentence's non-padding tokens, or zero for an empty sentence."""
    return jnp.where(mask[..., None], values, 0).sum(axis=1)


def masked_mean(
    values: Float[Array, "batch tokens size"], mask: Bool[Array, "batch tokens"]
) -> Float[Array, "batch size"]:
    """Returns the mean over each sentence's non-padding tokens, or zero for an empty sentence."""
    return masked_sum(values, mask) / mask.sum(axis=1, keepdims=True).clip(min=1)


def masked_max(
    values: Float[Array, "batch tokens size"], mask: Bool[Array, "batch tokens"]
) -> Float[Array, "batch size"]:
    """Returns the maximum over each sentence's non-padding tokens, or zero if it has none."""
    largest = jnp.where(mask[..., None], values, jnp.finfo(values.dtype).min).max(axis=1)
    return jnp.where(mask.any(axis=1, keepdims=True), largest, 0)


def small_linear(input_size: int, size: int, rngs: nnx.Rngs, bias: bool = True) -> nnx.Linear:
    """Returns a linear layer with weights uniform in ±0.01, as in Yin et al. (2018)."""

    def uniform(key: Array, shape: tuple[int, ...], dtype: jnp.dtype) -> Array:
        return jax.random.uniform(key, shape, dtype, -0.01, 0.01)

    return nnx.Linear(input_size, size, use_bias=bias, kernel_init=uniform, rngs=rngs)


def windows(
    values: Float[Array, "batch tokens size"], packing: Packing
) -> Float[Array, "packed 3*size"]:
    """Concatenates each token's values with its two neighbours', using zeros past the ends."""
    padded = jnp.pad(values * packing.mask[..., None], ((0, 0), (1, 1), (0, 0)))
    parts = [padded[:, :-2], padded[:, 1:-1], padded[:, 2:]]
    return jnp.concatenate(list(map(packing.pack, parts)), axis=-1)


class PooledConvolution(nnx.Module):
    """Applies a convolution of width 3 and tanh, and max-pools over the non-padding tokens."""

    def __init__(self, input_size: int, size: int, rngs: nnx.Rngs):
        self.window = small_linear(3 * input_size, size, rngs)

    def __call__(
        self,
        values: Float[Array, "batch tokens input"],
        packing: Packing,
        added: Float[Array, "packed size"] | float = 0.0,
    ) -> Float[Array, "batch size"]:
        # tanh is increasing, so it can follow the maximum and run once for each sentence.
        convolved = packing.unpack(self.window(windows(values, packing)) + added)
        return jnp.tanh(masked_max(convolved, packing.mask))
