"""The labelled pairs that training and evaluation use."""

import logging
from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from nli_jax.data import demonstration
from nli_jax.data.locations import DataFile
from nli_jax.data.named import (
    NAMED_SETS,
    SPLITS,
    dev_split,
    names_of,
    own_files,
    split_files,
    with_dev,
)
from nli_jax.data.pair_files import read_pairs
from nli_jax.data.pairs import Pair
from parser_port.errors import InputError
from parser_port.text_files import STANDARD_INPUT

logger = logging.getLogger(__name__)
Splits = dict[str, list[Pair]]


def _read_named(name: str, split: str, file: DataFile) -> list[Pair]:
    pairs = list(read_pairs(*file))
    found, official = sum(p.label is not None for p in pairs), NAMED_SETS[name].counts[split]
    if found != official:
        logger.warning(
            "%s is not the official %s:%s: it has %s labelled pairs, not %s. Scores are not "
            "comparable with published ones.",
            *(file.path, name, split, f"{found:,}", f"{official:,}"),
        )
    return pairs


def read_splits(data: ConfigDict) -> Splits:
    """The labelled pairs of each split that `data` names. A test split may have no labels."""
    own, splits = own_files(data), {}
    if data.name == demonstration.NAME and not data.train:
        splits, files = {split: demonstration.generate(split) for split in SPLITS}, own
    else:
        files = split_files(data, kind="pairs")
    for split, file in files.items():
        pairs = list(read_pairs(*file)) if split in own else _read_named(data.name, split, file)
        if split in ("train", dev_split(files)) or any(p.label is not None for p in pairs):
            pairs = labelled(pairs, str(file.member or file.path))
        splits[split] = pairs
    return with_dev(splits)


def read_source(source: str) -> list[Pair]:
    """The pairs of a file, or of `NAME[:SPLIT]`; the default split is test, if it has labels."""
    name, _, split = source.partition(":")
    names = [*names_of("pairs"), demonstration.NAME]
    if name not in names:
        path = Path(source).expanduser()
        if not path.exists() and path != STANDARD_INPUT:
            raise InputError(f"{source} is neither a file nor one of: {', '.join(names)}.")
        return list(read_pairs(path))
    splits = SPLITS if name == demonstration.NAME else tuple(NAMED_SETS[name].counts)
    split = split or ("test" if "test" in splits else dev_split(splits))
    if split not in splits:
        raise InputError(f"{name} has no split {split!r}; it has {', '.join(splits)}.")
    if name == demonstration.NAME:
        return demonstration.generate(split)
    return _read_named(name, split, NAMED_SETS[name].find(split))


def labelled(pairs: Sequence[Pair], source: str) -> list[Pair]:
    kept = [pair for pair in pairs if pair.label is not None]
    if not kept:
        cause = "Name the column of labels label or gold_label." if pairs else "It is empty."
        raise InputError(f"{source} has no labelled pairs. {cause}")
    if len(kept) < len(pairs):
        logger.warning("Left out %d unlabelled row(s) of %s.", len(pairs) - len(kept), source)
    return kept


def gold_labels(pairs: Sequence[Pair]) -> list[str]:
    return [pair.label for pair in pairs if pair.label is not None]


def label_set(train: Sequence[Pair]) -> list[str]:
    labels = sorted(set(gold_labels(train)))
    if len(labels) < 2:
        raise InputError(f"Training needs two labels or more, and the data has only {labels}.")
    return labels
