"""Gives every word a vector: its pretrained one, or a random one seeded by its spelling."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from nli_jax.data.vectors.files import cached_vectors
from parser_port.errors import InputError
from parser_port.io.storage import read_json, write_json

if TYPE_CHECKING:
    from jaxtyping import Float

COMMON_WORDS = 200_000  # Kept as well as the data's words, for new text at prediction time.
_RANDOM_SIZE = 300
_RANDOM_DEVIATION = 0.4  # About GloVe's.


@dataclasses.dataclass
class WordVectors:
    """Pretrained vectors, and the mean and standard deviation of random vectors for other words."""

    words: list[str]
    table: Float[np.ndarray, "words size"]
    mean: float
    deviation: float

    @classmethod
    def read(cls, source: str, wanted: Collection[str]) -> Self:
        """Reads the commonest words and the `wanted` words from a file, or none for `random`."""
        if source == "random":
            return cls([], np.zeros((0, _RANDOM_SIZE), np.float32), 0.0, _RANDOM_DEVIATION)
        words, table = cached_vectors(source, COMMON_WORDS, wanted)
        used = table[[row for row, word in enumerate(words) if word in wanted] or slice(None)]
        return cls(words, table, float(used.mean()), float(used.std()) or _RANDOM_DEVIATION)

    def normalized(self, counts: Mapping[str, int], norm: float) -> Self:
        """Returns the vectors centred on the mean of a corpus's tokens and scaled to one L2 norm.

        `counts` says how often each word occurs in the corpus. Random vectors get about the same
        norm, so that a word without a pretrained vector matches itself as well as any other does.
        """
        found = sorted(counts.keys() & self.rows.keys())
        weights = [counts[word] for word in found]
        mean = np.average(self.lookup(found), axis=0, weights=weights) if found else 0.0
        table = self.table - np.asarray(mean, np.float32)
        table *= norm / np.linalg.norm(table, axis=1, keepdims=True).clip(min=1e-12)
        return dataclasses.replace(self, table=table, mean=0.0, deviation=norm / self.size**0.5)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Loads the vectors that `save` wrote to a model folder, memory-mapping the table."""
        saved, path = read_json(folder / "vectors.json"), folder / "vectors.npy"
        try:
            table = np.load(path, mmap_mode="r", allow_pickle=False)
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"{path} is missing or damaged: {error}") from None
        if len(table) != len(saved["words"]):
            raise InputError(f"{path} and vectors.json come from different models.")
        return cls(saved["words"], table, saved["mean"], saved["deviation"])

    def save(self, folder: Path) -> None:
        saved = {"mean": self.mean, "deviation": self.deviation, "words": self.words}
        write_json(folder / "vectors.json", saved, compact=True)
        np.save(folder / "vectors.npy", self.table)

    @property
    def size(self) -> int:
        return self.table.shape[1]

    @functools.cached_property
    def rows(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.words)}

    def lookup(self, words: Sequence[str]) -> Float[np.ndarray, "words size"]:
        """Returns each word's pretrained vector, or a repeatable random vector if it has none."""
        vectors = np.empty((len(words), self.size), np.float32)
        for position, word in enumerate(words):
            row = self.rows.get(word)
            vectors[position] = self._random_vector(word) if row is None else self.table[row]
        return vectors

    def _random_vector(self, word: str) -> np.ndarray:
        # RandomState, whose stream NumPy never changes: saved models depend on these values.
        seed = np.frombuffer(hashlib.sha256(word.encode()).digest(), "<u4")
        return np.random.RandomState(seed).normal(self.mean, self.deviation, self.size)
