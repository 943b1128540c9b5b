"""Turns pairs into word ids, for the models that start from word vectors."""

import collections
import dataclasses
import itertools
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from nli_jax.data.flat import RaggedArray
from nli_jax.data.pairs import Pair, Sentence, Truncations
from nli_jax.data.vectors.table import WordVectors
from nli_jax.inference.encoded import EncodedWords
from nli_jax.models.inputs import PADDING_ID, UNSEEN_ID
from parser_port.io.storage import read_json, write_json
from parser_port.lexicon import Index

logger = logging.getLogger(__name__)


def _word_counts(pairs: Iterable[Pair], lowercase: bool) -> collections.Counter[str]:
    tokens = (token for pair in pairs for s in pair.sentences for token in s.tokens or ())
    return collections.Counter(map(str.lower, tokens) if lowercase else tokens)


@dataclasses.dataclass(frozen=True)
class WordFeaturizer:
    """Turns words into the ids of a vocabulary.

    A word outside the vocabulary gets its vector from `vectors`. If that is None, as for AllenNLP's
    models, all such words share one vector.
    """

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
        lowercase: bool = True,
        vector_norm: float = 0.0,
    ) -> Self:
        """Builds a vocabulary from the words of `train`, and reads their vectors from `source`.

        The words of `others` only keep their pretrained vectors. `invented_deviation`, if given, is
        the standard deviation of the random vectors of words that `source` lacks. A `vector_norm`
        above 0 overrides it: all vectors are centred on the training tokens and get that norm.
        """
        counts = _word_counts(train, lowercase)
        words = set(counts)
        vectors = WordVectors.read(source, wanted=words.union(_word_counts(others, lowercase)))
        if vectors.words:
            found, total = len(words & vectors.rows.keys()), len(words)
            level = logging.INFO if 2 * found > total else logging.WARNING
            logger.log(level, "%d of %d training words have a pretrained vector.", found, total)
            if invented_deviation is not None:
                vectors.mean, vectors.deviation = 0.0, invented_deviation
        if vector_norm:
            vectors = vectors.normalized(counts, vector_norm)
        return cls(Index.of(words), vectors, lowercase)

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

    def encode(self, pairs: Sequence[Pair], truncations: Truncations | None = None) -> EncodedWords:
        # Each distinct token gets the next number, from 1, so it is looked up only once.
        numbers: dict[str, int] = collections.defaultdict(itertools.count(1).__next__)

        def numbered(sentences: Sequence[Sentence]) -> RaggedArray:
            marked = [(*self.start_tokens, *(s.tokens or ()), *self.end_tokens) for s in sentences]
            values = np.fromiter(map(numbers.__getitem__, itertools.chain(*marked)), np.int32)
            return RaggedArray.joined([values], np.array(list(map(len, marked)))[:, None], np.int32)

        sides = numbered([p.premise for p in pairs]), numbered([p.hypothesis for p in pairs])
        words = [token.lower() if self.lowercase else token for token in numbers]
        ids = np.insert(self.vocabulary.ids(words), 0, PADDING_ID)
        unseen, vectors = ids == UNSEEN_ID, None
        if self.vectors:
            found = self.vectors.lookup(list(itertools.compress(words, unseen[1:])))
            vectors = np.insert(found, 0, 0, axis=0)
        return EncodedWords(sides, ids, unseen * unseen.cumsum(), vectors, len(self.start_tokens))
