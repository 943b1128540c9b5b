"""Decomposable attention (Parikh et al., 2016), with +LF and +SA."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import jax.numpy as jnp
from flax import nnx

from nli_jax.models.attention import KERNELS, SyntacticTerm
from nli_jax.models.classifier import Classifier
from nli_jax.models.fusion import Fusion, late_fusion
from nli_jax.models.inputs import Syntax, WordIds, WordPairs
from nli_jax.models.layers import FeedForward, WordEmbedding, masked_sum, xavier_linear

if TYPE_CHECKING:
    from jaxtyping import Array, Float


class DecomposableAttention(Classifier):
    interleaves_swrs = True

    def __init__(
        self,
        *,
        words: int,
        vector_size: int,
        train_vectors: bool,
        projection_size: int,
        attend_sizes: Sequence[int],
        attend_dropout: float,
        compare_sizes: Sequence[int],
        compare_dropout: float,
        aggregate_sizes: Sequence[int],
        aggregate_dropout: float,
        attention_kernel: str = "xla",
        classes: int,
        fusion: Fusion,
        rngs: nnx.Rngs,
    ):
        self.embedding = WordEmbedding(words, vector_size, train_vectors, projection_size, rngs)
        self.attend = FeedForward(self.embedding.size, attend_sizes, attend_dropout, rngs)
        self.term = SyntacticTerm(fusion)
        self.align = KERNELS[attention_kernel]
        self.compare = FeedForward(2 * self.embedding.size, compare_sizes, compare_dropout, rngs)
        summary_size = fusion.widened(2 * self.compare.size)
        self.aggregate = FeedForward(summary_size, aggregate_sizes, aggregate_dropout, rngs)
        self.output = xavier_linear(self.aggregate.size, classes, rngs)

    def represent(
        self, inputs: WordPairs, syntax: Syntax, rngs: nnx.Rngs | None = None
    ) -> Float[Array, "batch size"]:
        def by_token(layers: FeedForward, words: WordIds, listed: Array) -> Array:
            return words.packing.padded(layers(listed, rngs, words.packing.listed(words.places)))

        sides = list(zip(inputs, self.embedding.listed(inputs), strict=True))
        keys = [by_token(self.attend, *side) for side in sides]
        vectors = [words.packing.padded(own) for words, own in sides]
        alignments = self.align(keys, vectors, [words.mask for words in inputs], self.term(syntax))
        summaries = []
        for (words, own), (_, other) in zip(sides, alignments, strict=True):
            both = jnp.concatenate([own, words.packing.listed(other)], axis=-1)
            summaries.append(masked_sum(by_token(self.compare, words, both), words.mask))
        summary = late_fusion(summaries, syntax, interleave=self.interleaves_swrs)
        return self.aggregate(summary, rngs)
