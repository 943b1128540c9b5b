"""Pairs to word pieces, for the BERT family."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from tokenizers import Tokenizer

from nli_jax.data.pairs import Pair
from nli_jax.models.inputs import PiecePairs
from parser_port.errors import InputError
from parser_port.padding import bucket_length, pad_stack
from parser_port.storage import read_json, write_json

logger = logging.getLogger(__name__)
_BUCKETS = (16, 32, 48, 64, 96, 128, 192, 256, 384, 512)


class _Example(NamedTuple):
    ids: np.ndarray
    segments: np.ndarray


def fit_lengths(first: int, second: int, room: int) -> tuple[int, int]:
    """Lengths after the longer side, or on a tie the second, loses pieces until both fit."""
    second = min(second, max(room // 2, room - first))
    return min(first, room - second), second


class PieceReader:
    needs_tokens = False

    def __init__(self, tokenizer: Tokenizer, max_pieces: int):
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self.tokenizer, self.max_pieces = tokenizer, max_pieces
        self._room = max_pieces - tokenizer.num_special_tokens_to_add(is_pair=True)
        if self._room < 2:
            raise InputError(f"data.max_pieces is {max_pieces}, which leaves no room for a pair.")

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / "tokenizer.json"
        try:
            tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # The library raises nothing more specific.
            raise InputError(f"{path} is missing or damaged: {error}") from None
        return cls(tokenizer, **read_json(folder / "pieces.json"))

    def save(self, folder: Path) -> None:
        self.tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
        write_json(folder / "pieces.json", {"max_pieces": self.max_pieces})

    def encode(self, pairs: Sequence[Pair]) -> list[_Example]:
        examples, cut = [], 0
        for pair in pairs:
            sides = [
                self.tokenizer.encode(s.text, add_special_tokens=False) for s in pair.sentences
            ]
            if sum(map(len, sides)) > self._room:
                cut += 1
                for side, length in zip(
                    sides, fit_lengths(len(sides[0]), len(sides[1]), self._room), strict=True
                ):
                    # Twice, to leave one spare piece: the library pairs up all that it cut off.
                    side.truncate(length + 1)
                    side.truncate(length)
            joined = self.tokenizer.post_process(sides[0], sides[1])
            examples.append(
                _Example(np.array(joined.ids, np.int32), np.array(joined.type_ids, np.int32))
            )
        if cut:
            logger.warning("Cut %d pair(s) to data.max_pieces, %d pieces.", cut, self.max_pieces)
        return examples

    def lengths(self, example: _Example) -> list[int]:
        return [bucket_length(len(example.ids), _BUCKETS)]

    def stack(
        self, examples: Sequence[_Example], rows: int, lengths: Sequence[int], training: bool
    ) -> PiecePairs:
        return PiecePairs(
            pad_stack([example.ids for example in examples], rows, *lengths),
            pad_stack([example.segments for example in examples], rows, *lengths),
            pad_stack([np.ones(len(example.ids), bool) for example in examples], rows, *lengths),
        )
