"""Pairs to word pieces, for the BERT family."""

import dataclasses
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from tokenizers import Encoding, Tokenizer

from nli_jax.data.flat import RaggedArray
from nli_jax.data.pairs import Pair, Sentence, Truncations, reported_truncations
from nli_jax.inference.encoded import EncodedSubwords
from parser_port.errors import InputError
from parser_port.io.storage import read_json, write_json

_SAVED = ("max_pieces", "hypothesis_first", "cut_side", "longer_gains", "second_offset")
_PAIRS_AT_ONCE = 256


def fit_lengths(first: int, second: int, room: int) -> tuple[int, int]:
    """Lengths after the longer side, or on a tie the second, loses pieces until both fit."""
    second = min(second, max(room // 2, room - first))
    return min(first, room - second), second


def _owning_tokens(sentence: Sentence, pieces: Encoding) -> list[int]:
    """The token, from 1, that covers most of each piece's characters, or 0 if none covers any."""
    by_character, end = [0] * len(sentence.text), 0
    for number, token in enumerate(sentence.tokens or (), 1):
        forms = {token, unicodedata.normalize("NFD", token)}  # The text's accents may stand apart.
        places = [(sentence.text.find(form, end), len(form)) for form in forms]
        if found := [place for place in places if place[0] >= 0]:
            start, length = min(found)
            end = start + length
            by_character[start:end] = [number] * length
    covered = ([n for n in by_character[start:end] if n] for start, end in pieces.offsets)
    return [max(tokens, key=tokens.count, default=0) for tokens in covered]


@dataclasses.dataclass(frozen=True)
class SubwordFeaturizer:
    """Tokenises pairs and cuts them to `max_pieces`.

    `tokenizer_config` is what Transformers needs beside the tokenizer, for `export`. Where both
    sentences are cut, an odd piece goes to the first, as in BERT's code, or with `longer_gains` to
    the longer, as in Transformers. `second_offset` counts the special pieces before the second
    segment.
    """

    tokenizer: Tokenizer
    tokenizer_config: dict[str, Any]
    max_pieces: int
    hypothesis_first: bool = False
    premise_only: bool = False
    cut_side: Literal["left", "right"] = "right"
    longer_gains: bool = False
    second_offset: int = 2
    keeps_hypothesis: bool = False  # Then only the premise is cut.
    needs_tokens = False

    def __post_init__(self) -> None:
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        # This setting is not part of tokenizer.json.
        self.tokenizer.encode_special_tokens = bool(
            self.tokenizer_config.get("split_special_tokens")
        )
        if self._room < 2:
            raise InputError(
                f"data.max_pieces is {self.max_pieces}, which leaves no room for a pair."
            )

    @property
    def _room(self) -> int:
        return self.max_pieces - self.tokenizer.num_special_tokens_to_add(not self.premise_only)

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / "tokenizer.json"
        try:
            tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # The library raises nothing more specific.
            raise InputError(f"{path} is missing or damaged: {error}") from None
        config = read_json(folder / "tokenizer_config.json")
        return cls(tokenizer, config, **read_json(folder / "pieces.json"))

    def save(self, folder: Path) -> None:
        self.save_tokenizer(folder)
        write_json(folder / "pieces.json", {name: getattr(self, name) for name in _SAVED})

    def save_tokenizer(self, folder: Path) -> None:
        # Not the library's `save`, which reports a full disk as a bare Exception.
        (folder / "tokenizer.json").write_bytes(self.tokenizer.to_str().encode())
        write_json(folder / "tokenizer_config.json", self.tokenizer_config)

    def encode(self, pairs: Sequence[Pair], cuts: Truncations | None = None) -> EncodedSubwords:
        order = [0] if self.premise_only else [1, 0] if self.hypothesis_first else [0, 1]
        ids, second_starts, all_owners, cut = [], [], [], 0
        for pair, sides in zip(pairs, self._tokenized(pairs, order), strict=True):
            cut += self._shorten(sides)
            joined = self.tokenizer.post_process(sides[0], sides[1] if len(sides) == 2 else None)
            if pair.premise.tokens is not None:
                owners = np.zeros((2, len(joined)), np.int32)
                places = np.flatnonzero(np.logical_not(joined.special_tokens_mask))
                for role, side, own in zip(
                    order, sides, np.split(places, [len(sides[0])]), strict=False
                ):
                    owners[role, own] = _owning_tokens(pair.sentences[role], side)
                all_owners.append(owners)
            ids.append(np.array(joined.ids, np.int32))
            second_starts.append(len(sides[0]) + self.second_offset)
        with reported_truncations(cuts) as counts:
            counts[f"pair(s) to data.max_pieces, {self.max_pieces} pieces"] += cut
        owned = RaggedArray.of(all_owners) if len(all_owners) == len(pairs) else None
        return EncodedSubwords(RaggedArray.of(ids), np.array(second_starts), owned)

    def _tokenized(self, pairs: Sequence[Pair], order: list[int]) -> Iterator[list[Encoding]]:
        """Yields the pieces of each pair's sentences, tokenising many at once on all cores."""
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            some, tokenizer = pairs[start : start + _PAIRS_AT_ONCE], self.tokenizer
            needs_offsets = any(pair.premise.tokens is not None for pair in some)
            encode = tokenizer.encode_batch if needs_offsets else tokenizer.encode_batch_fast
            texts = [pair.sentences[role].text for pair in some for role in order]
            found = encode(texts, add_special_tokens=False)
            yield from (found[n : n + len(order)] for n in range(0, len(found), len(order)))

    def length_of(self, text: str) -> int:
        return len(self.tokenizer.encode(text, add_special_tokens=False))

    def tokens_left_beside(self, text: str) -> int:
        """The pieces that the other sentence may have."""
        return self._room - self.length_of(text)

    def _shorten(self, sides: list[Encoding]) -> bool:
        if sum(map(len, sides)) <= self._room:
            return False
        first, second = len(sides[0]), sum(map(len, sides[1:]))
        lengths = fit_lengths(first, second, self._room)
        if self.longer_gains and second >= first:
            lengths = fit_lengths(second, first, self._room)[::-1]
        if self.keeps_hypothesis:
            if (kept := first if self.hypothesis_first else second) >= self._room:
                raise InputError(
                    f"A hypothesis of {kept:,} pieces leaves no room for text in {self.max_pieces}."
                )
            lengths = (
                (kept, self._room - kept) if self.hypothesis_first else (self._room - kept, kept)
            )
        for side, length in zip(sides, lengths, strict=False):
            # Twice, to leave one spare piece: the library pairs up all that it cut off.
            side.truncate(length + 1, direction=self.cut_side)
            side.truncate(length, direction=self.cut_side)
        return True
