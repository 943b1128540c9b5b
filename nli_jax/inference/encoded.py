"""Stores a data set's token ids in flat arrays, and builds padded model inputs from them."""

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


def _budget_marker(rows: int, length: int, token_budget: int = 0) -> np.ndarray | None:
    """Returns an array whose shape tells a model its token budget, or None if it saves nothing."""
    return np.zeros((rows, token_budget), bool) if 0 < token_budget < length else None


@dataclasses.dataclass(frozen=True)
class EncodedWords:
    """Holds pairs as word ids, for the models that start from word vectors.

    `sentences` holds the premises and the hypotheses as indices into the data set's distinct
    tokens. For each distinct token, `ids` gives its vocabulary id, and `unseen_rows` gives its row
    of `unseen_vectors`, which covers the words outside the vocabulary.
    """

    buckets: ClassVar = BUCKETS

    sentences: tuple[RaggedArray, RaggedArray]
    ids: Int[np.ndarray, " tokens"]
    unseen_rows: Int[np.ndarray, " tokens"]
    unseen_vectors: Float[np.ndarray, "unseen vector_size"] | None
    start_token_count: int  # Special tokens before each sentence, which the parser does not see.

    @functools.cached_property
    def lengths(self) -> Int[np.ndarray, "pairs 2"]:
        return np.hstack([side.shapes[:-1] for side in self.sentences])

    def stack(self, indices: np.ndarray, shape: Shape, alone: Shape = ()) -> WordPairs:
        """Returns the pairs at `indices`, padded to `shape`. `Dataset.batch` explains `alone`."""
        vectors = self.unseen_vectors
        # Training has words outside the vocabulary only when it fine-tunes another run's model.
        if alone and vectors is not None and len(vectors) == 1:
            vectors = None
        sides = []
        for side, sentences in enumerate(self.sentences):
            tokens = sentences.padded(indices, shape[side])
            unseen = None if vectors is None else vectors[self.unseen_rows[tokens]]
            stride = np.full(len(indices), alone[side], np.int32) if alone else None
            token_budget = _budget_marker(len(indices), *shape[side::2])
            sides.append(WordIds(self.ids.take(tokens), unseen, stride, token_budget))
        return WordPairs(*sides)

    def attention_bias(
        self, indices: np.ndarray, terms: RaggedArray, term_indices: np.ndarray, shape: Shape
    ) -> np.ndarray:
        """Pads +SA's attention biases `terms[term_indices]` to [batch, premise, hypothesis]."""
        start = self.start_token_count
        placed = terms.padded(term_indices, shape[0] - start, shape[1] - start)
        return np.pad(placed, ((0, 0), (start, 0), (start, 0))) if start else placed


@dataclasses.dataclass(frozen=True)
class EncodedSubwords:
    """Holds pairs as subword ids, with both sentences in one sequence.

    `second_starts` gives the position at which each pair's second segment starts. `owners` aligns
    subwords with the parser's words: it has a premise row and a hypothesis row for each pair, which
    give each subword's word in that sentence, counted from 1, or 0 if it has none there.
    """

    buckets: ClassVar = (16, 32, 48, 64, 96, 128, 192, 256, 384, 512)

    ids: RaggedArray
    second_starts: Int[np.ndarray, " pairs"]
    owners: RaggedArray | None

    @property
    def lengths(self) -> Int[np.ndarray, "pairs 1"]:
        return self.ids.shapes[:-1]

    def stack(self, indices: np.ndarray, shape: Shape, alone: Shape = ()) -> PiecePairs:
        """Returns the ids, segment ids and mask of the pairs at `indices`, padded to `shape`."""
        positions = np.arange(shape[0])
        mask = positions < self.ids.shapes[indices]
        segments = (mask & (positions >= self.second_starts[indices, None])).astype(np.int32)
        token_budget = _budget_marker(len(indices), *shape)
        return PiecePairs(self.ids.padded(indices, shape[0]), segments, mask, token_budget)

    def attention_bias(
        self, indices: np.ndarray, terms: RaggedArray, term_indices: np.ndarray, shape: Shape
    ) -> np.ndarray:
        """Spreads +SA's word-by-word attention biases over subwords: [batch, length, length].

        The bias of pair `indices[i]` is `terms[term_indices[i]]`. The result is symmetric, and is
        zero within a sentence and at special tokens.
        """
        assert self.owners is not None
        length = shape[0]
        premise, hypothesis = self.owners.padded(indices, 2, length).swapaxes(0, 1)
        # Only the cells that join a premise subword (a row) to a hypothesis subword (a column) of
        # the same pair are visited. They are about a tenth of all cells.
        (row_pairs, rows), (column_pairs, columns) = premise.nonzero(), hypothesis.nonzero()
        column_counts = np.bincount(column_pairs, minlength=len(indices))
        repeats = column_counts[row_pairs]  # The number of cells in each row.
        partners = (column_counts.cumsum()[row_pairs] - repeats.cumsum()).repeat(repeats)
        partners += np.arange(len(partners))  # For each cell, its index into `columns`.
        row_starts = terms.starts[term_indices][row_pairs]
        row_starts += (premise[row_pairs, rows] - 1) * terms.shapes[term_indices, 1][row_pairs] - 1
        column_words = hypothesis[column_pairs, columns][partners]
        values = terms.values[row_starts.repeat(repeats) + column_words]
        bias = np.zeros(len(indices) * length**2, np.float32)
        bias[((row_pairs * length + rows) * length).repeat(repeats) + columns[partners]] = values
        bias[rows.repeat(repeats) + ((column_pairs * length + columns) * length)[partners]] = values
        return bias.reshape(-1, length, length)


Encoded = EncodedWords | EncodedSubwords
