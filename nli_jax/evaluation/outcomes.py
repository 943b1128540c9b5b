"""Which pairs a model got right, and that packed small for a record, without any text."""

import base64
import hashlib
import json
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from nli_jax.data.pairs import Pair


class Outcomes(NamedTuple):
    """Whether a model got each pair right.

    Pairs that share a hypothesis have the same number in `hypotheses`.
    """

    right: Bool[np.ndarray, " pairs"]
    hypotheses: Int[np.ndarray, " pairs"]


def hypothesis_numbers(pairs: Sequence[Pair]) -> Int[np.ndarray, " pairs"]:
    """Numbers each pair's hypothesis from 0, in the order of first appearance."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(pair.hypothesis.text, len(numbers)) for pair in pairs])


def _packed(array: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(array.tobytes())).decode()


def _unpacked(text: str, dtype: str) -> np.ndarray:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype)


def pack_hypotheses(pairs: Sequence[Pair]) -> str:
    """Which pairs share a hypothesis, as short text.

    A hypothesis is 0 where it is new and else its number, from 1, which compresses well.
    """
    numbers = hypothesis_numbers(pairs)
    codes = (numbers + 1).astype("<u4")
    codes[np.unique(numbers, return_index=True)[1]] = 0
    return _packed(codes)


def unpack_hypotheses(text: str) -> Int[np.ndarray, " pairs"]:
    codes = _unpacked(text, "<u4")
    return np.where(codes == 0, np.cumsum(codes == 0), codes) - 1


def pack_outcomes(
    right: Bool[np.ndarray, " pairs"], pairs: Sequence[Pair], gold: Sequence[str]
) -> dict[str, str]:
    """Two models can be compared pair by pair if their `pairs`, a digest, are equal."""
    texts = [[sentence.text for sentence in pair.sentences] for pair in pairs]
    return {
        "pairs": hashlib.sha256(json.dumps([texts, gold]).encode()).hexdigest()[:16],
        "right": _packed(np.packbits(right)),
        "hypotheses": pack_hypotheses(pairs),
    }


def unpack_outcomes(packed: Mapping[str, str]) -> Outcomes:
    hypotheses = unpack_hypotheses(packed["hypotheses"])
    right = np.unpackbits(_unpacked(packed["right"], "u1"), count=len(hypotheses))
    return Outcomes(right.astype(bool), hypotheses)
