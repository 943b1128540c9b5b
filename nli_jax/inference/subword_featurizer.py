"""Turns pairs into subword ids, for BERT and the other transformers."""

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

_SAVED_FIELDS = ("max_pieces", "hypothesis_first", "cut_side", "longer_gains", "second_offset")
_PAIRS_AT_ONCE = 256


def fit_lengths(first: int, second: int, token_budget: int) -> tuple[int, int]:
    """Shortens the longer of two lengths (on a tie, the second) until their sum fits the budget."""
    second = min(second, max(token_budget // 2, token_budget - first))
    return min(first, token_budget - second), second


def _word_numbers(sentence: Sentence, subwords: Encoding) -> list[int]:
    """Returns for each subword the word that covers most of it, counted from 1, or 0 for none."""
    by_character, end = [0] * len(sentence.text), 0
    for number, word in enumerate(sentence.tokens or (), 1):
        forms = {word, unicodedata.normalize("NFD", word)}  # The text may have decomposed accents.
        matches = [(sentence.text.find(form, end), len(form)) for form in forms]
        if found := [match for match in matches if match[0] >= 0]:
            start, length = min(found)
            end = start + length
            by_character[start:end] = [number] * length
    covered = ([n for n in by_character[start:end] if n] for start, end in subwords.offsets)
    return [max(words, key=words.count, default=0) for words in covered]


@dataclasses.dataclass(frozen=True)
class SubwordFeaturizer:
    """Splits pairs into subword tokens, and truncates each pair to `max_pieces` of them.

    `tokenizer_config` holds Transformers' `tokenizer_config.json`, for `export`. If both sentences
    are truncated and the budget is odd, the spare token goes to the first, as in BERT's code, or
    with `longer_gains` to the longer, as in Transformers. `second_offset` is the number of special
    tokens before the second segment.
    """

    tokenizer: Tokenizer
    tokenizer_config: dict[str, Any]
    max_pieces: int
    hypothesis_first: bool = False
    premise_only: bool = False
    cut_side: Literal["left", "right"] = "right"
    longer_gains: bool = False
    second_offset: int = 2
    keeps_hypothesis: bool = False  # If true, only the premise is truncated.
    needs_tokens = False

    def __post_init__(self) -> None:
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        # This setting is not part of tokenizer.json.
        splits_special_tokens = self.tokenizer_config.get("split_special_tokens")
        self.tokenizer.encode_special_tokens = bool(splits_special_tokens)
        if self._token_budget < 2:
            raise InputError(f"data.max_pieces={self.max_pieces} leaves no room for a pair.")

    @property
    def _token_budget(self) -> int:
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
        write_json(folder / "pieces.json", {name: getattr(self, name) for name in _SAVED_FIELDS})

    def save_tokenizer(self, folder: Path) -> None:
        # Not the library's `save`, which reports a full disk as a bare Exception.
        (folder / "tokenizer.json").write_bytes(self.tokenizer.to_str().encode())
        write_json(folder / "tokenizer_config.json", self.tokenizer_config)

    def encode(
        self, pairs: Sequence[Pair], truncations: Truncations | None = None
    ) -> EncodedSubwords:
        """Returns the pairs' subword ids, aligned with the parser's words if pairs have those."""
        order = [0] if self.premise_only else [1, 0] if self.hypothesis_first else [0, 1]
        ids, second_starts, alignments, truncated = [], [], [], 0
        for pair, sides in zip(pairs, self._tokenized(pairs, order), strict=True):
            truncated += self._truncate(sides)
            joined = self.tokenizer.post_process(sides[0], sides[1] if len(sides) == 2 else None)
            if pair.premise.tokens is not None:
                alignment = np.zeros((2, len(joined)), np.int32)
                text_positions = np.flatnonzero(np.logical_not(joined.special_tokens_mask))
                by_side = np.split(text_positions, [len(sides[0])])
                for role, side, positions in zip(order, sides, by_side, strict=False):
                    alignment[role, positions] = _word_numbers(pair.sentences[role], side)
                alignments.append(alignment)
            ids.append(np.array(joined.ids, np.int32))
            second_starts.append(len(sides[0]) + self.second_offset)
        with reported_truncations(truncations) as counts:
            counts[f"pair(s) to data.max_pieces, {self.max_pieces} pieces"] += truncated
        owners = RaggedArray.of(alignments) if len(alignments) == len(pairs) else None
        return EncodedSubwords(RaggedArray.of(ids), np.array(second_starts), owners)

    def _tokenized(self, pairs: Sequence[Pair], order: list[int]) -> Iterator[list[Encoding]]:
        """Yields the subwords of each pair's sentences, tokenising many at once on all cores."""
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            chunk, tokenizer = pairs[start : start + _PAIRS_AT_ONCE], self.tokenizer
            needs_offsets = any(pair.premise.tokens is not None for pair in chunk)
            encode = tokenizer.encode_batch if needs_offsets else tokenizer.encode_batch_fast
            texts = [pair.sentences[role].text for pair in chunk for role in order]
            encodings = encode(texts, add_special_tokens=False)
            yield from (encodings[n : n + len(order)] for n in range(0, len(texts), len(order)))

    def length_of(self, text: str) -> int:
        return len(self.tokenizer.encode(text, add_special_tokens=False))

    def tokens_left_beside(self, text: str) -> int:
        """Returns how many subwords the other sentence of a pair with `text` may have."""
        return self._token_budget - self.length_of(text)

    def _truncate(self, sides: list[Encoding]) -> bool:
        """Truncates a pair's sentences in place, and returns whether they were too long."""
        first, second, budget = len(sides[0]), sum(map(len, sides[1:])), self._token_budget
        if first + second <= budget:
            return False
        lengths = fit_lengths(first, second, budget)
        if self.longer_gains and second >= first:
            lengths = fit_lengths(second, first, budget)[::-1]
        if self.keeps_hypothesis:
            kept = first if self.hypothesis_first else second
            if kept >= budget:
                raise InputError(
                    f"A hypothesis of {kept:,} subword tokens leaves no room for the text, since "
                    f"the model reads at most {self.max_pieces}."
                )
            lengths = (kept, budget - kept) if self.hypothesis_first else (budget - kept, kept)
        for side, length in zip(sides, lengths, strict=False):
            # The library keeps what it truncates, and `post_process` pairs up all those leftovers.
            # Truncating twice leaves it a single leftover token.
            side.truncate(length + 1, direction=self.cut_side)
            side.truncate(length, direction=self.cut_side)
        return True
