"""Converts tokens to the feature ids and frozen word vectors that the tagger and parser read."""

from __future__ import annotations

import collections
import dataclasses
import functools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from parser_port.io.storage import read_json, write_json
from parser_port.io.weights import read_arrays, write_arrays

if TYPE_CHECKING:
    from jaxtyping import ArrayLike, Float, Int

PADDING = "@@PADDING@@"
UNKNOWN = "@@UNKNOWN@@"
_STEPS_PER_DEVIATION = 32  # An int8 then spans four standard deviations each way.
_PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


class Words(NamedTuple):
    """Holds the feature ids and word vectors of a padded batch. Feature id 0 marks padding."""

    features: Int[ArrayLike, "batch tokens features"]
    vectors: Float[ArrayLike, "batch tokens vector_size"]


class Index:
    """Maps a vocabulary's strings to their positions, and other strings to the id of `UNKNOWN`."""

    def __init__(self, entries: Sequence[str]):
        self.entries = list(entries)
        self._ids = {entry: number for number, entry in enumerate(entries) if number > 0}
        self.unknown_id = self._ids[UNKNOWN]

    @classmethod
    def of(cls, entries: Iterable[str]) -> Self:
        """Builds an index of `PADDING`, `UNKNOWN` and then the distinct entries, sorted."""
        return cls([PADDING, UNKNOWN, *sorted(set(entries) - {PADDING, UNKNOWN})])

    def __len__(self) -> int:
        return len(self.entries)

    def ids(self, entries: Iterable[str]) -> Int[np.ndarray, " entries"]:
        return np.array([self._ids.get(entry, self.unknown_id) for entry in entries], np.int32)


@dataclasses.dataclass
class CompactVectors:
    """Holds pretrained vectors of lower-case words, as whitened principal components in int8."""

    words: list[str]
    table: Int[np.ndarray, "words size"]

    @classmethod
    def empty(cls) -> Self:
        return cls([], np.zeros((0, 0), np.int8))

    @classmethod
    def compress(cls, words: list[str], vectors: np.ndarray, size: int) -> Self:
        """Projects `vectors` onto `size` principal components, whitens them and rounds to int8."""
        centred = vectors.astype(np.float64) - vectors.mean(axis=0)
        variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
        variances, axes = variances[::-1][:size], axes[:, ::-1][:, :size]
        whitened = centred @ axes / np.sqrt(np.maximum(variances, 1e-12))
        return cls(words, np.rint(whitened * _STEPS_PER_DEVIATION).clip(-127, 127).astype(np.int8))

    @classmethod
    def load(cls, folder: Path) -> Self:
        table = read_arrays(folder / "vectors.safetensors")["table"]
        return cls(read_json(folder / "vectors.json"), table)

    def save(self, folder: Path) -> None:
        write_json(folder / "vectors.json", self.words, compact=True)
        write_arrays(folder / "vectors.safetensors", {"table": self.table})

    @property
    def size(self) -> int:
        return self.table.shape[1]

    @functools.cached_property
    def _rows(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.words)}

    def lookup(self, tokens: Sequence[str]) -> Float[np.ndarray, "tokens size"]:
        """Returns each token's vector. An unknown word gets zeros, which is the mean vector."""
        rows = np.array([self._rows.get(_normalise(token), -1) for token in tokens], np.int64)
        vectors = np.zeros((len(tokens), self.size), np.float32)
        vectors[rows >= 0] = self.table[rows[rows >= 0]] / _STEPS_PER_DEVIATION
        return vectors


def _normalise(token: str) -> str:
    return token.lower().translate(_PLAIN_PUNCTUATION)


def _shape(token: str) -> str:
    """Returns a token's word shape: `McCoy-2019` becomes `XxXxx-dd`."""
    classes = (
        "X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c for c in token
    )
    return re.sub(r"(.)\1{2,}", r"\1\1", "".join(classes))[:8]


@functools.lru_cache(maxsize=2**16)
def _subword_features(token: str) -> tuple[str, ...]:
    word = _normalise(token)
    return (
        f"word {word}",
        f"shape {_shape(token.translate(_PLAIN_PUNCTUATION))}",
        f"prefix {word[:2]}",
        f"last1 {word[-1:]}",
        f"last2 {word[-2:]}",
        f"last3 {word[-3:]}",
    )


@dataclasses.dataclass
class Lexicon:
    """Converts tokens to feature ids and word vectors.

    With `subwords`, a token's features are its lower-case form, shape and affixes. Otherwise its
    only feature is its exact spelling, as in AllenNLP.
    """

    index: Index
    subwords: bool
    vectors: CompactVectors

    @classmethod
    def learn(cls, tokens: Iterable[str], vectors: CompactVectors, min_count: int) -> Self:
        """Builds a lexicon of the features that occur at least `min_count` times in `tokens`."""
        counts = collections.Counter(f for token in tokens for f in _subword_features(token))
        return cls(Index.of(f for f, count in counts.items() if count >= min_count), True, vectors)

    @functools.cached_property
    def words(self) -> frozenset[str]:
        """Returns the words that have a whole-word embedding, among the index's other entries."""
        return frozenset(entry.removeprefix("word ") for entry in self.index.entries)

    def encode(self, tokens: Sequence[str]) -> Words:
        """Returns the features and vectors of a sequence of tokens, without a batch axis."""
        if self.subwords:
            ids = self.index.ids(f for token in tokens for f in _subword_features(token))
            features = ids.reshape(-1, len(_subword_features("")))
        else:
            features = self.index.ids(tokens)[:, None]
        return Words(features, self.vectors.lookup(tokens))
