"""Defines RE2 (Yang et al., 2019), with +LF and +SA."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import jax.numpy as jnp
from flax import nnx

from nli_jax.models.attention import KERNELS, SyntacticTerm
from nli_jax.models.classifier import Classifier
from nli_jax.models.fusion import Fusion, late_fusion
from nli_jax.models.inputs import Syntax, WordIds, WordPairs
from nli_jax.models.layers import WordEmbedding, masked_max, windows
from parser_port.nn.dropout import dropout

if TYPE_CHECKING:
    from jaxtyping import Array, Float


class NormalisedLinear(nnx.Linear):
    """Applies a weight-normalised linear layer: `kernel` gives directions, `gain` lengths."""

    def __init__(self, input_size: int, size: int, rngs: nnx.Rngs):
        super().__init__(input_size, size, kernel_init=nnx.initializers.he_normal(), rngs=rngs)
        self.gain = nnx.Param(jnp.linalg.norm(self.kernel[...], axis=0))

    def __call__(self, inputs: Array, out_sharding: None = None) -> Array:
        lengths = jnp.linalg.norm(self.kernel[...].astype(jnp.float32), axis=0)
        # Scaling the outputs, not the kernel, keeps the matmul in the run's precision.
        scale, bias = self.gain[...] / lengths, self.bias[...]  # type: ignore[index]
        return (super().__call__(inputs) - bias) * scale + bias


def _dropped(packed: Array, words: WordIds, rate: float, rngs: nnx.Rngs | None) -> Array:
    return dropout(packed, rate, rngs, places=words.packing.pack(words.places))


class Block(nnx.Module):
    """Encodes both sentences by convolutions, aligns them, and fuses tokens with their matches."""

    def __init__(
        self, input_size: int, size: int, layers: int, rate: float, kernel: str, rngs: nnx.Rngs
    ):
        inputs = [input_size, *[size] * (layers - 1)]
        self.convolutions = nnx.List([NormalisedLinear(3 * width, size, rngs) for width in inputs])
        self.temperature = nnx.Param(jnp.full(1, size**-0.5))
        self.align, self.rate = KERNELS[kernel], rate
        encoded = input_size + size
        self.views = nnx.List([NormalisedLinear(2 * encoded, size, rngs) for _ in range(3)])
        self.join = NormalisedLinear(3 * size, size, rngs)

    def __call__(
        self, inputs: WordPairs, packed: Sequence[Array], term: Array | None, rngs: nnx.Rngs | None
    ) -> list[Float[Array, "packed size"]]:
        encoded = list(map(functools.partial(self._encoded, rngs=rngs), inputs, packed))
        padded = [words.packing.unpack(x) for words, x in zip(inputs, encoded, strict=True)]
        keys = [self.temperature[...] * padded[0], padded[1]]
        alignments = self.align(keys, padded, [words.mask for words in inputs], term)
        return [
            self._fused(words, tokens, words.packing.pack(alignment.attended), rngs)
            for words, tokens, alignment in zip(inputs, encoded, alignments, strict=True)
        ]

    def _encoded(self, words: WordIds, packed: Array, rngs: nnx.Rngs | None) -> Array:
        states, packing = packed, words.packing
        for convolution in self.convolutions:
            states = nnx.gelu(convolution(windows(packing.unpack(states), packing)))
            states = _dropped(states, words, self.rate, rngs)
        return jnp.concatenate([packed, states], -1)

    def _fused(self, words: WordIds, a: Array, b: Array, rngs: nnx.Rngs | None) -> Array:
        """Compares tokens `a` with their attended vectors `b` in three ways, and merges them."""
        views = zip(self.views, (b, a - b, a * b), strict=True)
        parts = [nnx.gelu(view(jnp.concatenate([a, part], -1))) for view, part in views]
        return nnx.gelu(self.join(_dropped(jnp.concatenate(parts, -1), words, self.rate, rngs)))


class Re2(Classifier):
    """Runs two blocks with a residual from the embeddings, then compares the pooled sentences."""

    def __init__(
        self,
        *,
        words: int,
        vector_size: int,
        train_vectors: bool,
        hidden_size: int,
        encoder_layers: int,
        dropout: float,
        attention_kernel: str,
        classes: int,
        fusion: Fusion,
        rngs: nnx.Rngs,
    ):
        self.rate = dropout
        self.embedding = WordEmbedding(words, vector_size, train_vectors, 0, rngs)
        self.term = SyntacticTerm(fusion)
        self.blocks = nnx.List(
            [
                Block(input_size, hidden_size, encoder_layers, dropout, attention_kernel, rngs)
                for input_size in (vector_size, vector_size + hidden_size)
            ]
        )
        self.hidden = NormalisedLinear(fusion.widened(4 * hidden_size), hidden_size, rngs)
        self.output = NormalisedLinear(hidden_size, classes, rngs)

    def represent(
        self, inputs: WordPairs, syntax: Syntax, rngs: nnx.Rngs | None = None
    ) -> Float[Array, "batch size"]:
        (first, second), term = self.blocks, self.term(syntax)
        dropped = functools.partial(_dropped, rate=self.rate, rngs=rngs)
        # Each list has a [tokens, size] array for the premise and one for the hypothesis.
        vectors = list(map(dropped, self.embedding.packed(inputs), inputs))
        residuals = zip(vectors, first(inputs, vectors, term, rngs), strict=True)
        states = second(inputs, [jnp.concatenate(parts, -1) for parts in residuals], term, rngs)
        p, h = (
            masked_max(words.packing.unpack(tokens), words.mask)
            for words, tokens in zip(inputs, states, strict=True)
        )
        features = dropout(late_fusion([p, h, p * h, p - h], syntax), self.rate, rngs)
        return dropout(nnx.gelu(self.hidden(features)), self.rate, rngs)
