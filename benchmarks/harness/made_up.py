"""Makes up sentence pairs with a real dataset's lengths, without data or a tokenizer."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nli_jax.data.flat import RaggedArray
from nli_jax.data.pairs import Pair, Sentence, Truncations
from nli_jax.inference.encoded import EncodedSubwords

# Tokens in premises and in hypotheses at these quantiles of SciTail's train and MNLI's dev split.
_QUANTILES = (0, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1)
LENGTHS = {
    "scitail": (
        (1, 4, 7, 8, 11, 13, 15, 18, 21, 24, 28, 33, 38, 49, 57),
        (4, 5, 7, 8, 9, 10, 11, 12, 14, 15, 17, 20, 22, 28, 37),
    ),
    "mnli": (
        (1, 3, 5, 7, 10, 13, 16, 19, 22, 27, 32, 40, 48, 74, 133),
        (1, 4, 5, 6, 8, 9, 10, 11, 12, 13, 14, 17, 19, 26, 37),
    ),
}
_TYPICAL_QUANTILES = (0.48, 0.66)  # SciTail's lengths in this range all pad to one shape.
_WORDS = 21_000  # The vocabulary size of SciTail's train split.
_SPLIT_EVERY = 9  # Every ninth word has two subwords: BERT's tokenizer adds 9 to 13% to these sets.
_START, _SEPARATOR, _FIRST_WORD = 1, 2, 3


def made_up_pairs(lengths: str, count: int, typical: bool = False) -> list[Pair]:
    """Returns pairs whose words are random numbers, with the lengths of "scitail" or "mnli".

    With `typical`, every sentence has about the median length.
    """
    random = np.random.default_rng(0)

    def sentences(quantiles: Sequence[int]) -> list[Sentence]:
        shares = (random.permutation(count) + 0.5) / count
        if typical:
            shares = np.interp(shares, (0, 1), _TYPICAL_QUANTILES)
        ends = np.rint(np.interp(shares, _QUANTILES, quantiles)).astype(int).cumsum()
        # Half by Zipf's law and half evenly, so that a small sample has common and rare words.
        draws, common = random.random(ends[-1]), random.random(ends[-1]) < 0.5
        words = np.where(common, _WORDS**draws, _WORDS * draws).astype(int).astype(str)
        return [Sentence("", tuple(part.tolist())) for part in np.split(words, ends[:-1])]

    labels = random.choice(["entailment", "neutral"], count).tolist()
    return list(map(Pair, *map(sentences, LENGTHS[lengths]), labels))


@dataclasses.dataclass(frozen=True)
class MadeUpSubwords:
    """A featurizer that stands in for BERT's tokenizer on made-up pairs."""

    vocabulary_size: int
    max_pieces: int
    needs_tokens = True

    def encode(self, pairs: Sequence[Pair], cuts: Truncations | None = None) -> EncodedSubwords:
        ids, second_starts, owners = zip(*map(self._encode, pairs), strict=True)
        return EncodedSubwords(RaggedArray.of(ids), np.array(second_starts), RaggedArray.of(owners))

    def _encode(self, pair: Pair) -> tuple[np.ndarray, int, np.ndarray]:
        """Returns a pair's subword ids, the hypothesis's offset, and each subword's word number."""
        words = [np.array(sentence.tokens, np.int32) for sentence in pair.sentences]
        first, second = (np.arange(len(w)).repeat(1 + (w % _SPLIT_EVERY == 0)) for w in words)
        first = first[: self.max_pieces - 3 - len(second)]
        word_ids = [_FIRST_WORD + w % (self.vocabulary_size - _FIRST_WORD) for w in words]
        ids = np.hstack([_START, word_ids[0][first], _SEPARATOR, word_ids[1][second], _SEPARATOR])
        owners, second_start = np.zeros((2, len(ids)), np.int32), len(first) + 2
        owners[0, 1 : second_start - 1], owners[1, second_start:-1] = first + 1, second + 1
        return ids.astype(np.int32), second_start, owners

    def save(self, folder: Path) -> None:
        raise TypeError("A benchmark's model is not saved.")
