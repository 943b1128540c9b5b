"""Defines the decomposable attention model (DA; Parikh et al., 2016), with +LF and +SA."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import jax.numpy as jnp
from flax import nnx

from nli_jax.models.attention import KERNELS, SyntacticTerm
from nli_jax.models.classifier import Classifier
from nli_jax.models.fusion import Fusion, late_fusion
from nli_jax.models.inputs import Syntax, WordPairs
from nli_jax.models.layers import (
    FeedForward,
    WordEmbedding,
    join_sentences,
    masked_sum,
    padded_sentences,
    xavier_linear,
)

if TYPE_CHECKING:
    from jaxtyping import Array, Float


class DecomposableAttention(Classifier):
    """Aligns the sentences' words, compares each word with its match, and sums the comparisons."""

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
        masks = [words.mask for words in inputs]
        vectors = self.embedding.joined(inputs)  # [both sentences' tokens, size]
        # Attend. Each list has a [batch, tokens, size] array for the premise and the hypothesis.
        keys = self.attend.for_sentences(vectors, inputs, rngs)
        alignments = self.align(keys, padded_sentences(vectors, inputs), masks, self.term(syntax))
        attended = join_sentences([alignment.attended for alignment in alignments], inputs)
        # Compare each word with what it attends to.
        compared = self.compare.for_sentences(jnp.hstack([vectors, attended]), inputs, rngs)
        # Aggregate each sentence's comparisons into [batch, size].
        summaries = list(map(masked_sum, compared, masks))
        summary = late_fusion(summaries, syntax, interleave=self.interleaves_swrs)
        return self.aggregate(summary, rngs)
