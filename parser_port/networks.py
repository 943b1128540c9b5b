"""The neural networks of the part-of-speech tagger and the dependency parser."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

import jax.numpy as jnp
from flax import nnx

from parser_port.lexicon import Words
from parser_port.nn.dropout import dropout
from parser_port.nn.lstm import BiLstm
from parser_port.scorer import BiaffineScorer

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float, Int

TAG_COLUMNS = ("upos", "xpos")


@dataclasses.dataclass(frozen=True)
class TaggerSizes:
    """Holds the tagger's dimensions. `hidden_size` is per LSTM direction."""

    word_size: int
    hidden_size: int
    layers: int


@dataclasses.dataclass(frozen=True)
class ParserSizes:
    """Describes the parser's architecture. `hidden_size` is per LSTM direction."""

    word_size: int
    tag_size: int
    hidden_size: int
    layers: int
    arc_size: int
    label_size: int
    highway: bool = True
    output_scale: float = 1.0
    bidirectional: bool = True

    @property
    def width(self) -> int:
        """Returns the size of the encoder's output for one token."""
        return 2 * self.hidden_size if self.bidirectional else self.hidden_size


def token_mask(words: Words) -> Bool[Array, "batch tokens"]:
    return jnp.asarray(words.features)[..., 0] != 0


class WordEmbedding(nnx.Module):
    """Embeds a token as the sum of its feature embeddings, followed by its pretrained vector."""

    def __init__(self, features: int, size: int, dropout_rate: float, rngs: nnx.Rngs):
        self.dropout_rate = dropout_rate
        self.table = nnx.Param(0.1 * rngs.params.normal((features, size)))

    def __call__(self, words: Words, rngs: nnx.Rngs | None) -> Float[Array, "batch tokens size"]:
        # Dropping whole features and vectors teaches the network what to do with unknown words.
        features = dropout(self.table[words.features], self.dropout_rate, rngs, shared_axis=-1)
        vectors = dropout(jnp.asarray(words.vectors), self.dropout_rate / 2, rngs, shared_axis=-1)
        return jnp.concatenate([features.sum(axis=2), vectors], axis=-1)


class TaggerNetwork(nnx.Module):
    """Predicts part-of-speech tags with a BiLSTM and one linear layer for each tag set."""

    def __init__(
        self,
        sizes: TaggerSizes,
        *,
        features: int,
        vector_size: int,
        tag_counts: dict[str, int],
        dropout_rate: float = 0.0,
        rngs: nnx.Rngs,
    ):
        self.dropout_rate = dropout_rate
        self.words = WordEmbedding(features, sizes.word_size, dropout_rate, rngs)
        self.encoder = BiLstm(
            sizes.word_size + vector_size,
            sizes.hidden_size,
            sizes.layers,
            dropout_rate=dropout_rate,
            rngs=rngs,
        )
        self.outputs = nnx.Dict(
            {c: nnx.Linear(2 * sizes.hidden_size, tag_counts[c], rngs=rngs) for c in TAG_COLUMNS}
        )

    def __call__(
        self, words: Words, rngs: nnx.Rngs | None = None
    ) -> dict[str, Float[Array, "batch tokens tags"]]:
        """Returns each token's tag logits, under `upos` and `xpos`."""
        states = self.encoder(self.words(words, rngs), token_mask(words), rngs)
        states = dropout(states, self.dropout_rate, rngs, shared_axis=1)
        return {column: self.outputs[column](states) for column in TAG_COLUMNS}


class ParserNetwork(nnx.Module):
    """Holds the parser's BiLSTM encoder over words and tags, and its biaffine scorer."""

    def __init__(
        self,
        sizes: ParserSizes,
        *,
        features: int,
        vector_size: int,
        tags: int,
        labels: int,
        dropout_rate: float = 0.0,
        rngs: nnx.Rngs,
    ):
        self.words = WordEmbedding(features, sizes.word_size, dropout_rate, rngs)
        self.output_scale = sizes.output_scale
        self.tags = nnx.Param(0.5 * rngs.params.normal((tags, sizes.tag_size)))
        self.encoder = BiLstm(
            sizes.word_size + vector_size + sizes.tag_size,
            sizes.hidden_size,
            sizes.layers,
            highway=sizes.highway,
            bidirectional=sizes.bidirectional,
            dropout_rate=dropout_rate,
            rngs=rngs,
        )
        self.scorer = BiaffineScorer(
            sizes.width,
            sizes.arc_size,
            sizes.label_size,
            labels,
            dropout_rate=dropout_rate,
            rngs=rngs,
        )

    def encode(
        self, words: Words, tags: Int[Array, "batch tokens"], rngs: nnx.Rngs | None = None
    ) -> Float[Array, "batch tokens width"]:
        """Returns the encoder's top-layer states: the syntactic word representations (SWRs)."""
        tag_vectors = dropout(self.tags[tags], self.words.dropout_rate / 2, rngs, shared_axis=-1)
        inputs = jnp.concatenate([self.words(words, rngs), tag_vectors], axis=-1)
        return self.output_scale * self.encoder(inputs, token_mask(words), rngs)
