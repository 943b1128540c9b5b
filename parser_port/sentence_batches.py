"""Lays sentences end to end in the rows of a batch, for the tagger and the parser.

An LSTM starts afresh after a padding token, so sentences with one between them get the states that
they would get alone. That leaves almost no padding, and needs only a few shapes.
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
_ROW = 64  # The length of a row that several sentences share.
_LONG = 256  # A longer sentence has a batch to itself.
_LSTM_CALL_COST = 8  # Beside a transformer's: an LSTM reads its weights again for every token.


class Place(NamedTuple):
    """Where in its batch a sentence lies."""

    sentence: int
    row: int
    columns: slice


class SentenceBatch(NamedTuple):
    """The sentences of one call, in a batch of all devices' `rows`."""

    places: list[Place]
    rows: int
    length: int

    def joined(self, sentences: Sequence[Sequence[T]]) -> list[T]:
        """Lists the tokens or tags of this batch's sentences, in the order of `places`."""
        return list(itertools.chain(*(sentences[place.sentence] for place in self.places)))

    def padded(self, values: Shaped[np.ndarray, "tokens ..."]) -> np.ndarray:
        """Puts a value for each token of `joined` in its place, with zeros between sentences."""
        array, end = np.zeros((self.rows, self.length, *values.shape[1:]), values.dtype), 0
        for _, row, columns in self.places:
            start, end = end, end + columns.stop - columns.start
            array[row, columns] = values[start:end]
        return array

    def words(self, lexicon: Lexicon, sentences: Sequence[Sequence[str]]) -> Words:
        return jax.tree.map(self.padded, lexicon.encode(self.joined(sentences)))


def sentence_shapes(longest: int, device_profile: DeviceProfile) -> list[BatchShape]:
    """Lists the shapes of all batches of sentences up to `longest`: eight up to 256 tokens."""
    (small, middling, large), lengths = (
        device_profile.batch_tokens,
        doubling_lengths(max(longest, _ROW)),
    )
    sizes = [(max(2, small // length) if length <= _LONG else 1, length) for length in lengths]
    sizes += [(middling // _ROW, _ROW), (2 * large // _ROW, _ROW)]
    sizes += [(large // length, length) for length in lengths if _ROW < length <= _LONG]
    return [BatchShape(rows, (length,)) for rows, length in dict.fromkeys(sizes)]


def sentence_batches(
    sentences: Sequence[Sequence[str]], device_profile: DeviceProfile
) -> Iterator[SentenceBatch]:
    """Places each sentence in one batch."""
    lengths = [len(tokens) for tokens in sentences]
    # A single pair is quicker in two short rows than in a long one.
    few = len(lengths) <= 2 * jax.local_device_count()
    rows = [[number] for number in range(len(lengths))] if few else _shared_rows(lengths)
    used = np.array([sum(lengths[number] + 1 for number in row) - 1 for row in rows], int)
    shapes = sentence_shapes(max(lengths, default=0), device_profile)
    device_profile = device_profile._replace(
        dispatch_cost=_LSTM_CALL_COST * device_profile.dispatch_cost
    )
    for indices, shape in plan_batches(used[:, None], shapes, device_profile):
        places = []
        for row, index in enumerate(indices.tolist()):
            start = 0
            for number in rows[index] if index != FILLER else ():
                places.append(Place(number, row, slice(start, start + lengths[number])))
                start += lengths[number] + 1
        yield SentenceBatch(places, len(indices), *shape.lengths)


def _shared_rows(lengths: list[int]) -> list[list[int]]:
    """Puts each sentence, longest first, into the fullest row that has space for it."""
    rows: list[list[int]] = []
    by_space: list[list[list[int]]] = [[] for _ in range(_ROW)]
    for number in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        space = next((s for s in range(lengths[number], _ROW) if by_space[s]), None)
        if space is None:
            rows.append(row := [])
            space = _ROW
        else:
            row = by_space[space].pop()
        row.append(number)
        if (left := space - lengths[number] - 1) >= 0:
            by_space[left].append(row)
    return rows
