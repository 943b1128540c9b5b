"""Packs sentences end to end into the rows of a batch, for the tagger and the parser.

The LSTM resets its state at a padding token, so sentences separated by one get the same states as
they would alone. Packing leaves almost no padding, and needs only a few shapes.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import jax
import numpy as np

from parser_port.lexicon import Lexicon, Words
from parser_port.nn.batch_planning import BatchShape, doubling_lengths, plan_batches
from parser_port.nn.device_profile import DeviceProfile
from parser_port.nn.padding import FILLER

if TYPE_CHECKING:
    from jaxtyping import Shaped

T = TypeVar("T")
_ROW_LENGTH = 64  # The length of a row that several sentences share.
_MAX_BATCHED_LENGTH = 256  # A longer sentence has a batch to itself.
_DISPATCH_COST_FACTOR = 8  # Relative to a transformer: an LSTM rereads its weights for each token.


class Place(NamedTuple):
    """Locates a sentence, given by its index in the input, within a batch."""

    sentence: int
    row: int
    columns: slice


class SentenceBatch(NamedTuple):
    """Describes where the sentences lie in a [rows, length] batch that spans all local devices."""

    places: list[Place]
    rows: int
    length: int

    def joined(self, sentences: Sequence[Sequence[T]]) -> list[T]:
        """Concatenates the tokens or tags of this batch's sentences, in the order of `places`."""
        return list(itertools.chain(*(sentences[place.sentence] for place in self.places)))

    def padded(self, values: Shaped[np.ndarray, "tokens ..."]) -> np.ndarray:
        """Scatters per-token values, ordered as by `joined`, into zeros of [rows, length, ...]."""
        array, end = np.zeros((self.rows, self.length, *values.shape[1:]), values.dtype), 0
        for _, row, columns in self.places:
            start, end = end, end + columns.stop - columns.start
            array[row, columns] = values[start:end]
        return array

    def words(self, lexicon: Lexicon, sentences: Sequence[Sequence[str]]) -> Words:
        """Encodes this batch's sentences with `lexicon` and pads them to the batch's shape."""
        return jax.tree.map(self.padded, lexicon.encode(self.joined(sentences)))


def sentence_shapes(longest: int, device_profile: DeviceProfile) -> list[BatchShape]:
    """Returns all batch shapes for sentences of up to `longest` tokens (eight shapes for 256)."""
    small, medium, large = device_profile.batch_tokens
    lengths = doubling_lengths(max(longest, _ROW_LENGTH))
    sizes = [(max(2, small // n) if n <= _MAX_BATCHED_LENGTH else 1, n) for n in lengths]
    sizes += [(medium // _ROW_LENGTH, _ROW_LENGTH), (2 * large // _ROW_LENGTH, _ROW_LENGTH)]
    sizes += [(large // n, n) for n in lengths if _ROW_LENGTH < n <= _MAX_BATCHED_LENGTH]
    return [BatchShape(rows, (length,)) for rows, length in dict.fromkeys(sizes)]


def sentence_batches(
    sentences: Sequence[Sequence[str]], device_profile: DeviceProfile
) -> Iterator[SentenceBatch]:
    """Groups tokenised sentences into batches, each sentence appearing exactly once."""
    lengths = [len(tokens) for tokens in sentences]
    # A single pair is quicker in two short rows than in a long one.
    few = len(lengths) <= 2 * jax.local_device_count()
    rows = [[number] for number in range(len(lengths))] if few else _pack_rows(lengths)
    used = np.array([sum(lengths[number] + 1 for number in row) - 1 for row in rows], int)
    shapes = sentence_shapes(max(lengths, default=0), device_profile)
    lstm_cost = _DISPATCH_COST_FACTOR * device_profile.dispatch_cost
    lstm_profile = device_profile._replace(dispatch_cost=lstm_cost)
    for indices, shape in plan_batches(used[:, None], shapes, lstm_profile):
        places = []
        for row, index in enumerate(indices.tolist()):
            start = 0
            for number in rows[index] if index != FILLER else ():
                places.append(Place(number, row, slice(start, start + lengths[number])))
                start += lengths[number] + 1
        yield SentenceBatch(places, len(indices), *shape.lengths)


def _pack_rows(lengths: list[int]) -> list[list[int]]:
    """Returns each row's sentence indices, packed longest first into the fullest row that fits."""
    rows: list[list[int]] = []
    by_space: list[list[list[int]]] = [[] for _ in range(_ROW_LENGTH)]
    for number in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        space = next((s for s in range(lengths[number], _ROW_LENGTH) if by_space[s]), None)
        if space is None:
            rows.append(row := [])
            space = _ROW_LENGTH
        else:
            row = by_space[space].pop()
        row.append(number)
        if (left := space - lengths[number] - 1) >= 0:
            by_space[left].append(row)
    return rows
