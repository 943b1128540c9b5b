"""Pairs to word ids, for the models that start from word vectors."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from nli_jax.data.pairs import Pair, Sentence
from nli_jax.data.vectors import WordVectors
from nli_jax.models.inputs import UNSEEN_ID, WordIds, WordPairs
from parser_port.lexicon import Index
from parser_port.padding import bucket_length, pad_stack
from parser_port.storage import read_json, write_json

logger = logging.getLogger(__name__)


class _Encoded(NamedTuple):
    ids: np.ndarray
    unseen_words: tuple[str, ...]


_Example = tuple[_Encoded, ...]


def _words(sentence: Sentence) -> list[str]:
    return [token.lower() for token in sentence.tokens or ()]


def _distinct_words(pairs: Iterable[Pair]) -> set[str]:
    return {word for pair in pairs for sentence in pair.sentences for word in _words(sentence)}


class WordReader:
    needs_tokens = True

    def __init__(self, vocabulary: Index, vectors: WordVectors):
        self.vocabulary, self.vectors = vocabulary, vectors

    @classmethod
    def learn(cls, train: Sequence[Pair], others: Iterable[Pair], source: str) -> Self:
        """The vocabulary is `train`'s; the words of `others` only keep their pretrained vector."""
        words = _distinct_words(train)
        vectors = WordVectors.read(source, wanted=words | _distinct_words(others))
        if vectors.words:
            found = len(words & vectors.rows.keys())
            level = logging.INFO if 2 * found > len(words) else logging.WARNING
            logger.log(
                level, "%d of %d training words have a pretrained vector.", found, len(words)
            )
        return cls(Index.of(words), vectors)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Index(read_json(folder / "vocabulary.json")), WordVectors.load(folder))

    def save(self, folder: Path) -> None:
        write_json(folder / "vocabulary.json", self.vocabulary.entries, compact=True)
        self.vectors.save(folder)

    def initial_table(self) -> Float[np.ndarray, "words size"]:
        return self.vectors.lookup(self.vocabulary.entries)

    def encode(self, pairs: Sequence[Pair]) -> list[_Example]:
        return [tuple(map(self._encode, pair.sentences)) for pair in pairs]

    def _encode(self, sentence: Sentence) -> _Encoded:
        words = _words(sentence)
        ids = self.vocabulary.ids(words)
        return _Encoded(ids, tuple(words[i] for i in np.flatnonzero(ids == UNSEEN_ID)))

    def lengths(self, example: _Example) -> list[int]:
        return [bucket_length(len(sentence.ids)) for sentence in example]

    def stack(
        self, examples: Sequence[_Example], rows: int, lengths: Sequence[int], training: bool
    ) -> WordPairs:
        sides = []
        for sentences, length in zip(zip(*examples, strict=True), lengths, strict=True):
            ids = pad_stack([sentence.ids for sentence in sentences], rows, length)
            unseen = None
            if not training:  # Every training word has a row in the model's own table.
                unseen = np.zeros((rows, length, self.vectors.size), np.float32)
                words = [word for sentence in sentences for word in sentence.unseen_words]
                unseen[ids == UNSEEN_ID] = self.vectors.lookup(words)
            sides.append(WordIds(ids, unseen))
        return WordPairs(*sides)
