"""Defines ESIM (Chen et al., 2017) as AllenNLP wires it, with +LF and +SA."""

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
    masked_max,
    masked_mean,
    padded_sentences,
)
from parser_port.nn.dropout import dropout
from parser_port.nn.lstm import BiLstm

if TYPE_CHECKING:
    from jaxtyping import Array, Float

_xavier = nnx.initializers.xavier_uniform()


def _linear(input_size: int, size: int, rngs: nnx.Rngs) -> nnx.Linear:
    return nnx.Linear(input_size, size, kernel_init=_xavier, rngs=rngs)


class Esim(Classifier):
    """Encodes the sentences with a BiLSTM, aligns them, and composes the matches with another."""

    def __init__(
        self,
        *,
        words: int,
        vector_size: int,
        train_vectors: bool,
        projection_size: int = 0,
        encoder_size: int,
        encoder_layers: int,
        enhance_sizes: Sequence[int],
        inference_size: int,
        inference_layers: int,
        output_sizes: Sequence[int],
        dropout: float,
        output_dropout: float,
        attention_kernel: str = "xla",
        classes: int,
        fusion: Fusion,
        rngs: nnx.Rngs,
    ):
        def lstm(input_size: int, size: int, layers: int) -> BiLstm:
            return BiLstm(input_size, size, layers, highway=False, input_init=_xavier, rngs=rngs)

        self.dropout_rate = dropout
        self.embedding = WordEmbedding(words, vector_size, train_vectors, projection_size, rngs)
        self.encoder = lstm(self.embedding.size, encoder_size, encoder_layers)
        self.term = SyntacticTerm(fusion)
        self.align = KERNELS[attention_kernel]
        self.enhance = FeedForward(8 * encoder_size, enhance_sizes, 0.0, rngs, _linear)
        self.inference = lstm(self.enhance.size, inference_size, inference_layers)
        pooled_size = fusion.widened(8 * inference_size)
        self.hidden = FeedForward(pooled_size, output_sizes, output_dropout, rngs, _linear)
        self.output = _linear(self.hidden.size, classes, rngs)

    def represent(
        self, inputs: WordPairs, syntax: Syntax, rngs: nnx.Rngs | None = None
    ) -> Float[Array, "batch size"]:
        def run(lstm: BiLstm, sentences: Sequence[Array]) -> list[Array]:
            dropped = [dropout(s, self.dropout_rate, rngs, shared_axis=1) for s in sentences]
            return lstm.encode_batches(dropped, masks, [words.token_budget for words in inputs])

        masks = [words.mask for words in inputs]
        # Input encoding. Each list has a [batch, tokens, size] array for each sentence.
        encoded = run(self.encoder, self.embedding(inputs))
        # Local inference modelling, on both sentences' tokens at once: [tokens, size].
        alignments = self.align(encoded, encoded, masks, self.term(syntax))
        tokens = join_sentences(encoded, inputs)
        attended = join_sentences([alignment.attended for alignment in alignments], inputs)
        enhanced = padded_sentences(self._enhanced(tokens, attended), inputs)
        # Inference composition, then mean and max pooling to [batch, size].
        pooled = []
        for states, mask in zip(run(self.inference, enhanced), masks, strict=True):
            pooled += [masked_mean(states, mask), masked_max(states, mask)]
        summary = dropout(late_fusion(pooled, syntax), self.dropout_rate, rngs)
        return self.hidden(summary, rngs)

    def _enhanced(
        self, a: Float[Array, "tokens size"], b: Float[Array, "tokens size"]
    ) -> Float[Array, "tokens enhanced"]:
        """Runs the enhancement layers on [a; b; a - b; a * b], where a attends to b."""
        if not self.enhance.layers:
            return jnp.hstack([a, b, a - b, a * b])
        # The difference is linear in the first two parts, so its weights can join theirs. That
        # spares a quarter of the model's widest matmul.
        folded = nnx.clone(self.enhance)
        kernel = folded.layers[0].kernel
        for_a, for_b, for_difference, for_product = jnp.split(kernel[...], 4)
        kernel.set_value(jnp.vstack([for_a + for_difference, for_b - for_difference, for_product]))
        return folded(jnp.hstack([a, b, a * b]), None)
