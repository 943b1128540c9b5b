"""Pairs to word ids, for the models that start from word vectors."""

import dataclasses
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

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


def _distinct_words(pairs: Iterable[Pair]) -> set[str]:
    return {token.lower() for pair in pairs for s in pair.sentences for token in s.tokens or ()}


@dataclasses.dataclass(frozen=True)
class WordReader:
    """Without `vectors`, as in AllenNLP, all words outside the vocabulary share one vector."""

    vocabulary: Index
    vectors: WordVectors | None
    lowercase: bool = True
    start_tokens: Sequence[str] = ()
    end_tokens: Sequence[str] = ()
    needs_tokens = True

    @classmethod
    def learn(
        cls,
        train: Sequence[Pair],
        others: Iterable[Pair],
        source: str,
        invented_deviation: float | None,
    ) -> Self:
        """The vocabulary is `train`'s; the words of `others` only keep their pretrained vector."""
        words = _distinct_words(train)
        vectors = WordVectors.read(source, wanted=words | _distinct_words(others))
        if vectors.words:
            found = len(words & vectors.rows.keys())
            level = logging.INFO if 2 * found > len(words) else logging.WARNING
            logger.log(
                level, "%d of %d training words have a pretrained vector.", found, len(words)
            )
            if invented_deviation is not None:
                vectors.mean, vectors.deviation = 0.0, invented_deviation
        return cls(Index.of(words), vectors)

    @classmethod
    def load(cls, folder: Path) -> Self:
        saved = read_json(folder / "words.json")
        vectors = WordVectors.load(folder) if saved.pop("vectors") else None
        return cls(Index(saved.pop("vocabulary")), vectors, **saved)

    def save(self, folder: Path) -> None:
        saved = vars(self) | {"vocabulary": self.vocabulary.entries, "vectors": bool(self.vectors)}
        write_json(folder / "words.json", saved, compact=True)
        if self.vectors:
            self.vectors.save(folder)

    def encode(self, pairs: Sequence[Pair]) -> list[_Example]:
        return [tuple(map(self._encode, pair.sentences)) for pair in pairs]

    def _encode(self, sentence: Sentence) -> _Encoded:
        tokens = [*self.start_tokens, *(sentence.tokens or ()), *self.end_tokens]
        words = [token.lower() for token in tokens] if self.lowercase else tokens
        ids = self.vocabulary.ids(words)
        return _Encoded(ids, tuple(words[i] for i in np.flatnonzero(ids == UNSEEN_ID)))

    def lengths(self, example: _Example) -> list[int]:
        return [bucket_length(len(sentence.ids)) for sentence in example]

    def stack(
        self, examples: Sequence[_Example], rows: int, lengths: Sequence[int], training: bool
    ) -> WordPairs:
        # Only fine-tuning meets training words that have no row in the model's own table.
        with_unseen = not training or any(s.unseen_words for example in examples for s in example)
        sides = []
        for sentences, length in zip(zip(*examples, strict=True), lengths, strict=True):
            ids = pad_stack([sentence.ids for sentence in sentences], rows, length)
            unseen = None
            if self.vectors and with_unseen:
                unseen = np.zeros((rows, length, self.vectors.size), np.float32)
                words = [word for sentence in sentences for word in sentence.unseen_words]
                unseen[ids == UNSEEN_ID] = self.vectors.lookup(words)
            sides.append(WordIds(ids, unseen))
        return WordPairs(*sides)

    def place_term(self, example: _Example, term: np.ndarray, lengths: Sequence[int]) -> np.ndarray:
        placed, start = np.zeros(lengths, np.float32), len(self.start_tokens)
        placed[start : start + term.shape[0], start : start + term.shape[1]] = term
        return placed
