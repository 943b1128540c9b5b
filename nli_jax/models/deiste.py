"""Defines DEISTE (Yin et al., 2018), as in the released code or the paper, with +LF and +SA."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp
from flax import nnx

from nli_jax.models.attention import KERNELS, Alignment, SyntacticTerm
from nli_jax.models.classifier import Classifier
from nli_jax.models.fusion import Fusion, late_fusion
from nli_jax.models.inputs import Syntax, WordPairs
from nli_jax.models.layers import PooledConvolution, WordEmbedding, small_linear, unit_vectors
from parser_port.nn.dropout import dropout
from parser_port.nn.packing import Packing

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float

_TIE = 1e-5  # A word that occurs twice scores the same but for rounding; the first one wins.


class Deiste(Classifier):
    """Convolves over words, weighted by and joined with their matches in the other sentence.

    `dynamic`, `representation` and `position` switch the paper's three parts. The `released` wiring
    encodes both sentences; the `paper` wiring encodes only the premise.
    """

    def __init__(
        self,
        *,
        words: int,
        vector_size: int,
        train_vectors: bool,
        hidden_size: int,
        position_size: int,
        position_table_size: int,
        wiring: str,
        dynamic: bool,
        representation: bool,
        position: bool,
        dropout: float = 0.0,
        attention_kernel: str = "xla",
        classes: int,
        fusion: Fusion,
        rngs: nnx.Rngs,
    ):
        self.released = wiring == "released"
        self.dropout_rate = dropout
        # The sentences whose attention is used. One ablation reads only each word's best score.
        encoded = ("premise", "hypothesis") if self.released else ("premise",)
        self.attending = encoded if representation else ()
        self.embedding = WordEmbedding(words, vector_size, train_vectors, 0, rngs)
        self.term = SyntacticTerm(fusion)
        self.align = KERNELS[attention_kernel]
        self.dynamic = PooledConvolution(vector_size, hidden_size, rngs) if dynamic else None
        table = 0.01 * rngs.params.normal((position_table_size, position_size))
        self.positions = nnx.Param(table) if position else None
        input_size = vector_size + position_size if position else vector_size
        self.attentive = PooledConvolution(input_size, hidden_size, rngs)
        self.match = (
            small_linear(vector_size, hidden_size, rngs, bias=False) if representation else None
        )
        features = hidden_size * (2 if dynamic else 1) * (3 if self.released else 1)
        self.output = small_linear(fusion.widened(features), classes, rngs)

    def represent(
        self, inputs: WordPairs, syntax: Syntax, rngs: nnx.Rngs | None = None
    ) -> Float[Array, "batch size"]:
        vectors = self.embedding(inputs)  # [batch, tokens, size] for each sentence
        masks = [words.mask for words in inputs]
        # Equation 1 scores words by cosine; the released code uses dot products.
        keys = vectors if self.released else list(map(unit_vectors, vectors))
        alignments = self.align(keys, vectors, masks, self.term(syntax))
        # Dropout follows the alignment, since it would blur which words are the same.
        vectors = [
            dropout(sentence, self.dropout_rate, rngs, places=words.places)
            for sentence, words in zip(vectors, inputs, strict=True)
        ]
        parts = self._encode(vectors[0], alignments[0], inputs.premise.packing, masks[1])
        if self.released:
            others = self._encode(vectors[1], alignments[1], inputs.hypothesis.packing, masks[0])
            parts = [part for p, h in zip(parts, others, strict=True) for part in (p, h, p * h)]
        return dropout(late_fusion(parts, syntax), self.dropout_rate, rngs)

    def _encode(
        self,
        vectors: Float[Array, "batch tokens size"],
        alignment: Alignment,
        packing: Packing,
        other_mask: Bool[Array, "batch other_tokens"],
    ) -> list[Float[Array, "batch hidden"]]:
        """Returns one sentence's pooled dynamic convolution, if any, and attentive convolution."""
        scores = jnp.where(other_mask[:, None], alignment.scores, -1e30)
        best = jnp.where(other_mask.any(-1)[:, None], scores.max(-1), 0)[..., None]
        parts = []
        if self.dynamic is not None:
            # Equation 3. The released code has a ReLU; the paper's form must avoid dividing by 0.
            importance = 1 / (1 + jnp.maximum(best, 0 if self.released else -0.99))
            parts.append(self.dynamic(importance * vectors, packing))
        if self.positions is not None:  # Equations 5 and 6.
            location = jnp.argmax(scores >= best - _TIE * jnp.abs(best), axis=-1)
            located = self.positions[location.clip(max=self.positions.shape[0] - 1)]
            vectors = jnp.concatenate([vectors, located], axis=-1)
        matched = 0.0 if self.match is None else self.match(packing.pack(alignment.attended))
        return [*parts, self.attentive(vectors, packing, matched)]  # Equation 7.
