"""A split's predictions, gold labels and hypothesis groups, packed small and without any text."""

import base64
import functools
import string
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from nli_jax.data.pairs import Pair
from nli_jax.data.sets.named import NAMED_SETS, own_files
from nli_jax.data.settings import DataSettings
from nli_jax.data.splits import gold_labels, read_source, read_splits
from nli_jax.evaluation.metrics import compare_labels
from parser_port.errors import InputError

_DIGITS = string.digits + string.ascii_letters


class Outcomes(NamedTuple):
    right: Bool[np.ndarray, " pairs"]
    hypotheses: Int[np.ndarray, " pairs"]


def pack_labels(labels: Sequence[str], names: Sequence[str]) -> str:
    if len(names) > len(_DIGITS):
        raise InputError(f"a record holds at most {len(_DIGITS)} classes")
    return "".join(_DIGITS[names.index(label)] for label in labels)


def pack_answers(pairs: Sequence[Pair]) -> dict[str, Any]:
    """A hypothesis is 0 where it is new and else its number, from 1, which compresses well."""
    numbers: dict[str, int] = {}
    codes = []
    for pair in pairs:
        codes.append(numbers.get(pair.hypothesis.text, 0))
        numbers.setdefault(pair.hypothesis.text, len(numbers) + 1)
    gold = gold_labels(pairs)
    names = sorted(set(gold))
    return {
        "gold_labels": names,
        "gold": pack_labels(gold, names),
        "hypotheses": base64.b64encode(zlib.compress(np.array(codes, "<u4").tobytes())).decode(),
    }


def unpack(scores: Mapping[str, Any], labels: Sequence[str]) -> Outcomes:
    names = compare_labels(labels, targets := scores["gold_labels"])
    said = [names.predicted[labels[_DIGITS.index(digit)]] for digit in scores["predictions"]]
    gold = [names.gold[targets[_DIGITS.index(digit)]] for digit in scores["gold"]]
    codes = np.frombuffer(zlib.decompress(base64.b64decode(scores["hypotheses"])), "<u4")
    right = np.array([ours == theirs for ours, theirs in zip(said, gold, strict=True)])
    return Outcomes(right, np.where(codes == 0, np.cumsum(codes == 0), codes) - 1)


@functools.cache
def read_answers(data: DataSettings, split: str) -> dict[str, Any]:
    """`pack_answers` of one split of a run's data, if it can be read without a download."""
    own = own_files(data)
    if "train" not in own and (named := NAMED_SETS.get(data.name)):
        for needed in {"train", split} - own.keys() if own else {split}:
            if needed in named.counts and not named.at_hand(needed):
                raise InputError(f"{data.name}:{needed} is not in NLI_JAX_DATA or the cache")
    # Only the whole reader knows a held-out dev split, but it would read all of SNLI's train too.
    whole = own or data.name not in NAMED_SETS or data.labels or data.columns
    pairs = read_splits(data)[split] if whole else read_source(f"{data.name}:{split}")
    return pack_answers([pair for pair in pairs if pair.label is not None])
