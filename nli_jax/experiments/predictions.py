"""A split's predictions, gold labels and hypothesis groups, packed small and without any text."""

import functools
import string
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nli_jax.data.labels import NLI_LABELS
from nli_jax.data.pairs import Pair
from nli_jax.data.sets.named import NAMED_SETS, user_files
from nli_jax.data.settings import DataSettings
from nli_jax.data.splits import gold_labels, read_source, read_splits
from nli_jax.evaluation.metrics import Ways, compare_labels
from nli_jax.evaluation.outcomes import Outcomes, pack_hypotheses, unpack_hypotheses
from parser_port.errors import InputError

_DIGITS = string.digits + string.ascii_letters


def pack_labels(labels: Sequence[str], names: Sequence[str]) -> str:
    if len(names) > len(_DIGITS):
        raise InputError(f"a record holds at most {len(_DIGITS)} classes")
    return "".join(_DIGITS[names.index(label)] for label in labels)


def pack_gold(pairs: Sequence[Pair]) -> dict[str, Any]:
    gold = gold_labels(pairs)
    names = sorted(set(gold))
    return {
        "gold_labels": names,
        "gold": pack_labels(gold, names),
        "hypotheses": pack_hypotheses(pairs),
    }


def unpack(scores: Mapping[str, Any], labels: Sequence[str]) -> Outcomes:
    """Returns which pairs of a record's split were predicted rightly."""
    targets = scores["gold_labels"]

    def right(ways: Ways) -> np.ndarray:
        names = compare_labels(labels, targets, ways)
        said = [names.predicted[labels[_DIGITS.index(digit)]] for digit in scores["predictions"]]
        gold = [names.gold[targets[_DIGITS.index(digit)]] for digit in scores["gold"]]
        return np.array([ours == theirs for ours, theirs in zip(said, gold, strict=True)])

    found = right(2 if "merged" in scores else None)
    # Format version 1 need not say that it merged classes, but then its accuracy is higher.
    if scores.get("accuracy", 0) > found.mean() + 1e-6 and {*labels, *targets} <= NLI_LABELS:
        found = right(2)
    return Outcomes(found, unpack_hypotheses(scores["hypotheses"]))


@functools.cache
def read_packed_gold(data: DataSettings, split: str) -> dict[str, Any]:
    """`pack_gold` of one split of a run's data, if it can be read without a download."""
    own = user_files(data)
    if "train" not in own and (named := NAMED_SETS.get(data.name)):
        for needed in {"train", split} - own.keys() if own else {split}:
            if needed in named.counts and not named.at_hand(needed):
                raise InputError(f"{data.name}:{needed} is not in NLI_JAX_DATA or the cache")
    # Only the whole reader knows a held-out dev split, but it would read all of SNLI's train too.
    whole = own or data.name not in NAMED_SETS or data.labels or data.columns
    pairs = read_splits(data)[split] if whole else read_source(f"{data.name}:{split}")
    return pack_gold([pair for pair in pairs if pair.label is not None])
