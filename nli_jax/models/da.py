"""Decomposable attention (Parikh et al., 2016), with +LF and +SA."""

from collections.abc import Sequence

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from nli_jax.models.attention import align, similarity
from nli_jax.models.fusion import fused_size, late_fusion
from nli_jax.models.inputs import Syntax, WordPairs
from nli_jax.models.layers import FeedForward, WordEmbedding, masked_sum, xavier_linear


class DecomposableAttention(nnx.Module):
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
        classes: int,
        fusion: str,
        syntax_width: int,
        rngs: nnx.Rngs,
    ):
        self.embedding = WordEmbedding(words, vector_size, trainable=train_vectors)
        self.projection = xavier_linear(vector_size, projection_size, rngs)
        self.attend = FeedForward(projection_size, attend_sizes, attend_dropout, rngs)
        self.compare = FeedForward(2 * projection_size, compare_sizes, compare_dropout, rngs)
        summary_size = fused_size(2 * self.compare.size, fusion, syntax_width)
        self.aggregate = FeedForward(summary_size, aggregate_sizes, aggregate_dropout, rngs)
        self.output = xavier_linear(self.aggregate.size, classes, rngs)

    def __call__(
        self, inputs: WordPairs, syntax: Syntax, rngs: nnx.Rngs | None = None
    ) -> Float[Array, "batch classes"]:
        premise, hypothesis = (self.projection(self.embedding(words)) for words in inputs)
        masks = [words.mask for words in inputs]
        scores = similarity(self.attend(premise, rngs), self.attend(hypothesis, rngs), syntax.term)
        aligned = align(scores, premise, hypothesis, *masks)
        summaries = [
            masked_sum(self.compare(jnp.concatenate([own, other], axis=-1), rngs), mask)
            for own, other, mask in zip((premise, hypothesis), aligned, masks, strict=True)
        ]
        return self.output(self.aggregate(late_fusion(summaries, syntax, interleave=True), rngs))
