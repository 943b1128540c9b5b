"""Layers that several models share."""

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
    """A weight that is saved but not trained."""


class WordEmbedding(nnx.Module):
    """The training words' vectors; other words bring their own with the batch.

    A `projection_size` above 0 adds a linear map, which is always trained.
    """

    def __init__(
        self, words: int, size: int, trainable: bool, projection_size: int, rngs: nnx.Rngs
    ):
        self.table = (nnx.Param if trainable else Frozen)(jnp.zeros((words, size)))
        self.projection = xavier_linear(size, projection_size, rngs) if projection_size else None
        self.size = projection_size or size

    def __call__(self, sentences: Sequence[WordIds]) -> list[Float[Array, "batch _ size"]]:
        return padded_sentences(self.joined(sentences), sentences)

    def listed(self, sentences: Sequence[WordIds]) -> list[Float[Array, "_ size"]]:
        """Each sentence's vectors in one list, in the order of its `packing`."""
        return split_sentences(self.joined(sentences), sentences)

    def joined(self, sentences: Sequence[WordIds]) -> Float[Array, "tokens size"]:
        """All sentences' vectors in one list, as `join_sentences` orders them."""
        ids = join_sentences([words.ids for words in sentences], sentences)
        # One look-up for all, since each would bring a gradient of the table's size.
        vectors = self.table[ids]
        if sentences[0].unseen is not None:
            unseen = join_sentences([words.unseen for words in sentences], sentences)
            vectors = jnp.where(ids[:, None] == UNSEEN_ID, unseen, vectors)
        return vectors if self.projection is None else self.projection(vectors)


def join_sentences(padded: Sequence[Any], sentences: Sequence[WordIds]) -> Array:
    """Lists each sentence's [batch, tokens, ...] values by its `packing`, end to end."""
    both = zip(sentences, padded, strict=True)
    return jnp.concatenate([words.packing.listed(jnp.asarray(values)) for words, values in both])


def split_sentences(joined: Array, sentences: Sequence[WordIds]) -> list[Array]:
    """Cuts what `join_sentences` made back into a list for each sentence."""
    sizes = [words.packing.numbers.size for words in sentences[:-1]]
    return jnp.split(joined, list(itertools.accumulate(sizes)))


def padded_sentences(joined: Array, sentences: Sequence[WordIds]) -> list[Array]:
    """Undoes `join_sentences`."""
    both = zip(sentences, split_sentences(joined, sentences), strict=True)
    return [words.packing.padded(listed) for words, listed in both]


def xavier_linear(input_size: int, size: int, rngs: nnx.Rngs) -> nnx.Linear:
    """Xavier-normal weights with PyTorch's default bias, as the authors' DA has."""
    bound = input_size**-0.5

    def bias_init(key: Array, shape: Sequence[int], dtype: jnp.dtype) -> Array:
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    return nnx.Linear(input_size, size, kernel_init=_xavier_normal, bias_init=bias_init, rngs=rngs)


class FeedForward(nnx.Module):
    """Linear, ReLU and dropout, once for each of `sizes`."""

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
        """Runs on both sentences' tokens at once, which halves the kernels that a GPU launches.

        The padded results, and their dropout, are those of one call for each sentence in turn.
        """
        places = join_sentences([words.places for words in sentences], sentences)
        in_first = jnp.arange(len(places)) < sentences[0].packing.numbers.size
        rate, keys = self.dropout_rate, None
        if rngs is not None and rate:
            keys = next_keys(rngs, 2 * len(self.layers)).reshape(2, len(self.layers))
        for number, layer in enumerate(self.layers):
            joined = nnx.relu(layer(joined))
            if keys is not None:
                own_keys = jnp.where(in_first, keys[0, number], keys[1, number])
                kept = dropout_mask(own_keys, rate, places, joined.shape[-1])
                joined = jnp.where(kept, joined / (1 - rate), 0)
        return padded_sentences(joined, sentences)


def unit_vectors(vectors: Float[Array, "*batch size"]) -> Float[Array, "*batch size"]:
    """Their products are cosines. A vector of zeros stays so."""
    return vectors * jax.lax.rsqrt((vectors * vectors).sum(-1, keepdims=True) + 1e-12)


def masked_softmax(
    scores: Float[Array, "*batch keys"], mask: Bool[Array, "*#batch keys"]
) -> Float[Array, "*batch keys"]:
    """The softmax over real keys.

    Zero on padding, and so all zero, with finite gradients, on a row that has no keys.
    """
    scores = scores.astype(jnp.promote_types(scores.dtype, jnp.float32))
    return nnx.softmax(jnp.where(mask, scores, jnp.finfo(scores.dtype).min)) * mask


def masked_sum(
    values: Float[Array, "batch tokens size"], mask: Bool[Array, "batch tokens"]
) -> Float[Array, "batch size"]:
    return jnp.where(mask[..., None], values, 0).sum(axis=1)


def masked_mean(
    values: Float[Array, "batch tokens size"], mask: Bool[Array, "batch tokens"]
) -> Float[Array, "batch size"]:
    """The mean over real tokens; zero for a sentence without any."""
    return masked_sum(values, mask) / mask.sum(axis=1, keepdims=True).clip(min=1)


def masked_max(
    values: Float[Array, "batch tokens size"], mask: Bool[Array, "batch tokens"]
) -> Float[Array, "batch size"]:
    """The maximum over real tokens; zero for a sentence without any."""
    largest = jnp.where(mask[..., None], values, jnp.finfo(values.dtype).min).max(axis=1)
    return jnp.where(mask.any(axis=1, keepdims=True), largest, 0)


def small_linear(input_size: int, size: int, rngs: nnx.Rngs, bias: bool = True) -> nnx.Linear:
    def uniform(key: Array, shape: tuple[int, ...], dtype: jnp.dtype) -> Array:
        return jax.random.uniform(key, shape, dtype, -0.01, 0.01)

    return nnx.Linear(input_size, size, use_bias=bias, kernel_init=uniform, rngs=rngs)


def windows(
    values: Float[Array, "batch tokens size"], packing: Packing
) -> Float[Array, "listed 3*size"]:
    """Each token's values between its neighbours', which are zeros past a sentence's ends."""
    padded = jnp.pad(values * packing.mask[..., None], ((0, 0), (1, 1), (0, 0)))
    parts = [padded[:, :-2], padded[:, 1:-1], padded[:, 2:]]
    return jnp.concatenate(list(map(packing.listed, parts)), axis=-1)


class PooledConvolution(nnx.Module):
    """A convolution of width 3, tanh, and the maximum over real tokens."""

    def __init__(self, input_size: int, size: int, rngs: nnx.Rngs):
        self.window = small_linear(3 * input_size, size, rngs)

    def __call__(
        self,
        values: Float[Array, "batch tokens input"],
        packing: Packing,
        added: Float[Array, "listed size"] | float = 0.0,
    ) -> Float[Array, "batch size"]:
        # tanh rises, so it can follow the maximum and run once for each sentence.
        found = packing.padded(self.window(windows(values, packing)) + added)
        return jnp.tanh(masked_max(found, packing.mask))
