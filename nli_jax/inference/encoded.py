"""Pairs as numbers in flat arrays, and the models' inputs that are cut from them."""

from __future__ import annotations

import dataclasses
import functools
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from nli_jax.data.flat import RaggedArray
from nli_jax.data.shapes import Shape
from nli_jax.models.inputs import PiecePairs, WordIds, WordPairs
from parser_port.nn.padding import BUCKETS

if TYPE_CHECKING:
    from jaxtyping import Float, Int

Indices = np.ndarray


def _room(rows: int, length: int, token_budget: int = 0) -> np.ndarray | None:
    return np.zeros((rows, token_budget), bool) if 0 < token_budget < length else None


@dataclasses.dataclass(frozen=True)
class EncodedWords:
    """Pairs as word ids.

    `sentences` has the premises and the hypotheses, as numbers of distinct tokens. `ids` and
    `unseen_rows` give each such token's id, and its row of `unseen_vectors`.
    """

    buckets: ClassVar = BUCKETS

    sentences: tuple[RaggedArray, RaggedArray]
    ids: Int[np.ndarray, " tokens"]
    unseen_rows: Int[np.ndarray, " tokens"]
    unseen_vectors: Float[np.ndarray, "unseen vector_size"] | None
    marks_before: int  # Start marks, which the parser has not seen.

    @functools.cached_property
    def lengths(self) -> Int[np.ndarray, "pairs 2"]:
        return np.hstack([side.shapes[:-1] for side in self.sentences])

    def stack(self, indices: Indices, shape: Shape, alone: Shape = ()) -> WordPairs:
        """A training batch says what lengths it has `alone`, which decides its dropout."""
        vectors = self.unseen_vectors
        # Only fine-tuning meets training words that have no row in the model's own table.
        if alone and vectors is not None and len(vectors) == 1:
            vectors = None
        sides = []
        for side, sentences in enumerate(self.sentences):
            tokens = sentences.padded(indices, shape[side])
            unseen = None if vectors is None else vectors[self.unseen_rows[tokens]]
            stride = np.full(len(indices), alone[side], np.int32) if alone else None
            token_budget = _room(len(indices), *shape[side::2])
            sides.append(WordIds(self.ids.take(tokens), unseen, stride, token_budget))
        return WordPairs(*sides)

    def place_term(
        self, indices: Indices, terms: RaggedArray, own: Indices, shape: Shape
    ) -> np.ndarray:
        """+SA's matrices `terms[own]`, laid out and padded as the attention scores are."""
        start = self.marks_before
        placed = terms.padded(own, shape[0] - start, shape[1] - start)
        return np.pad(placed, ((0, 0), (start, 0), (start, 0))) if start else placed


@dataclasses.dataclass(frozen=True)
class EncodedSubwords:
    """Pairs as word-piece ids.

    `owners` has two rows a pair, for the premise and the hypothesis. They give each piece's token
    in that sentence, counted from 1, or else 0.
    """

    buckets: ClassVar = (16, 32, 48, 64, 96, 128, 192, 256, 384, 512)

    ids: RaggedArray
    second_starts: Int[np.ndarray, " pairs"]
    owners: RaggedArray | None

    @property
    def lengths(self) -> Int[np.ndarray, "pairs 1"]:
        return self.ids.shapes[:-1]

    def stack(self, indices: Indices, shape: Shape, alone: Shape = ()) -> PiecePairs:
        places = np.arange(shape[0])
        mask = places < self.ids.shapes[indices]
        segments = (mask & (places >= self.second_starts[indices, None])).astype(np.int32)
        token_budget = _room(len(indices), *shape)
        return PiecePairs(self.ids.padded(indices, shape[0]), segments, mask, token_budget)

    def place_term(
        self, indices: Indices, terms: RaggedArray, own: Indices, shape: Shape
    ) -> np.ndarray:
        """The term by pieces: symmetric, and zero within a sentence and on special pieces."""
        assert self.owners is not None
        length = shape[0]
        premise, hypothesis = self.owners.padded(indices, 2, length).swapaxes(0, 1)
        (pairs, rows), (others, columns) = premise.nonzero(), hypothesis.nonzero()
        # Only the cells of a premise's piece and one of its hypothesis's are visited: a tenth.
        counts = np.bincount(others, minlength=len(indices))
        repeats = counts[pairs]
        partners = (counts.cumsum()[pairs] - repeats.cumsum()).repeat(repeats)
        partners += np.arange(len(partners))
        row_starts = terms.starts[own][pairs]
        row_starts += (premise[pairs, rows] - 1) * terms.shapes[own, 1][pairs] - 1
        values = terms.values[row_starts.repeat(repeats) + hypothesis[others, columns][partners]]
        placed = np.zeros(len(indices) * length**2, np.float32)
        placed[((pairs * length + rows) * length).repeat(repeats) + columns[partners]] = values
        placed[rows.repeat(repeats) + ((others * length + columns) * length)[partners]] = values
        return placed.reshape(-1, length, length)


Encoded = EncodedWords | EncodedSubwords
