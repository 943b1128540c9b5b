"""The labelled pairs that training and evaluation use."""

import logging
from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from nli_jax.data import demonstration
from nli_jax.data.named import NAMED_SETS, SPLITS, names_of, own_files, split_files
from nli_jax.data.pair_files import read_pairs
from nli_jax.data.pairs import Pair
from parser_port.errors import InputError
from parser_port.text_files import STANDARD_INPUT

logger = logging.getLogger(__name__)


def read_splits(data: ConfigDict) -> dict[str, list[Pair]]:
    """The splits that a config's `data` fields name, unlabelled rows included."""
    if data.name == demonstration.NAME and not data.train:
        generated, files = (
            {split: demonstration.generate(split) for split in SPLITS},
            own_files(data),
        )
    else:
        generated, files = {}, split_files(data, kind="pairs")
    return generated | {split: list(read_pairs(*file)) for split, file in files.items()}


def read_source(source: str) -> list[Pair]:
    """The pairs of a file, or of `NAME[:SPLIT]`; the default split is test."""
    name, _, split = source.partition(":")
    names = [*names_of("pairs"), demonstration.NAME]
    if name not in names:
        path = Path(source).expanduser()
        if not path.exists() and path != STANDARD_INPUT:
            raise InputError(f"{source} is neither a file nor one of: {', '.join(names)}.")
        return list(read_pairs(path))
    split = split or "test"
    if split not in SPLITS:
        raise InputError(f"{name} has no split {split!r}; it has {', '.join(SPLITS)}.")
    if name == demonstration.NAME:
        return demonstration.generate(split)
    return list(read_pairs(*NAMED_SETS[name].find(split)))


def labelled(pairs: Sequence[Pair], source: str) -> list[Pair]:
    kept = [pair for pair in pairs if pair.label is not None]
    if not kept:
        cause = "Name the column of labels label or gold_label." if pairs else "It is empty."
        raise InputError(f"{source} has no labelled pairs. {cause}")
    if len(kept) < len(pairs):
        logger.warning("Left out %d unlabelled row(s) of %s.", len(pairs) - len(kept), source)
    return kept
