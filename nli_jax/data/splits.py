"""The pairs that training, evaluation and prediction are given, from any kind of source."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nli_jax.data.formats.columns import parse_columns
from nli_jax.data.formats.pair_files import AS_IT_IS, Reading, read_pairs, to_pairs
from nli_jax.data.labels import NLI_LABELS, parse_label_names, require_classes, translations
from nli_jax.data.pairs import Pair
from nli_jax.data.sets import demonstration, tfds_sets
from nli_jax.data.sets.named import (
    NAMED_SETS,
    SPLITS,
    dev_split,
    names_of,
    own_files,
    split_to_score,
    with_dev,
)
from nli_jax.data.settings import DataSettings
from parser_port.errors import InputError
from parser_port.io.text_files import STANDARD_INPUT, check_encoding

logger = logging.getLogger(__name__)
Splits = dict[str, list[Pair]]
_NAMES = (*names_of("pairs"), demonstration.NAME)
_CHOICES = f"{', '.join(_NAMES)} or tfds:NAME"


class _Source(NamedTuple):
    """A named set of any kind: its splits, and how to read one.

    `at_hand` says whether a split can be read without a download.
    """

    splits: Collection[str]
    read: Callable[[str, Reading], Iterator[Pair]]
    at_hand: Callable[[str], bool] = lambda _: True


def parse_reading(columns: str | None, labels: str | None, encoding: str = "") -> Reading:
    return Reading(
        parse_columns(columns or ""), parse_label_names(labels), check_encoding(encoding)
    )


def _read_demonstration(split: str, reading: Reading) -> Iterator[Pair]:
    rows = (
        {"premise": pair.premise.text, "hypothesis": pair.hypothesis.text, "label": pair.label}
        for pair in demonstration.generate(split)
    )
    return to_pairs(((demonstration.NAME, row) for row in rows), reading)


def _open_named(name: str) -> _Source:
    if name.startswith(tfds_sets.PREFIX):
        prepared = tfds_sets.TfdsSet(name.removeprefix(tfds_sets.PREFIX))
        return _Source(prepared.splits, prepared.read)
    if name == demonstration.NAME:
        return _Source(SPLITS, _read_demonstration)
    if name not in _NAMES:
        raise InputError(
            f"There is no data set {name!r}. Set data.name to {_CHOICES}, or give data.train."
        )
    named = NAMED_SETS[name]

    def read(split: str, reading: Reading) -> Iterator[Pair]:
        file, found = named.find(split), 0
        for pair in read_pairs(*file, reading):
            found += pair.label is not None
            yield pair
        if found != (official := named.counts[split]) and official:
            logger.warning(
                "%s is not the official %s:%s: it has %s labelled pairs, not %s. Scores are not "
                "comparable with published ones.",
                *(file.path, name, split, f"{found:,}", f"{official:,}"),
            )

    def at_hand(split: str) -> bool:
        found = named.at_hand(split) is not None
        if not found and named.counts[split]:
            logger.warning("%s:%s was not found, and is left out.", name, split)
        return found

    return _Source(named.counts, read, at_hand)


def read_splits(data: DataSettings) -> Splits:
    return read_counted_splits(data)[0]


def read_counted_splits(data: DataSettings) -> tuple[Splits, dict[str, int]]:
    """Each split's labelled pairs, and how many rows were left out. A test may have no labels.

    `data.train` replaces the whole named set; `data.dev` or `data.test` alone, one split.
    """
    reading = parse_reading(data.columns, data.labels, data.encoding)
    own = {s: (str(file.path), read_pairs(*file, reading)) for s, file in own_files(data).items()}
    if own:  # The settings describe the user's files, not the named set beside them.
        reading = Reading(labels=reading.labels)
    sources = {}
    if "train" not in own:
        source = _open_named(data.name)
        if "train" not in source.splits:
            raise InputError(f"{data.name} has no train split; it is for evaluate.")
        dev = dev_split(source.splits)
        for split in sorted(source.splits, key=lambda split: split != "train"):
            replaced = split in own or (split == dev and "dev" in own)
            if not replaced and (split in ("train", dev) or source.at_hand(split)):
                sources[split] = f"{data.name}:{split}", source.read(split, reading)
    splits, left_out = {}, {}
    for split, (origin, pairs) in (sources | own).items():
        rows = list(pairs)
        hidden = split.startswith("test") and not gold_labels(rows)
        splits[split] = rows if hidden else labelled(rows, origin)
        left_out[split] = len(rows) - len(splits[split])
    return with_dev(splits), left_out


def read_source(source: str, reading: Reading = AS_IT_IS, usual_split: str = "") -> Iterator[Pair]:
    """Streams a file, or `NAME[:SPLIT]`. With no split named at all, it is the one to score."""
    prefix = tfds_sets.PREFIX if source.startswith(tfds_sets.PREFIX) else ""
    name, _, split = source.removeprefix(prefix).partition(":")
    path = Path(source).expanduser()
    if path.is_file() or not (prefix or name in _NAMES):
        if not path.exists() and path != STANDARD_INPUT:
            raise InputError(f"{source} is neither a file nor one of: {_CHOICES}.")
        return read_pairs(path, reading=reading)
    named = _open_named(prefix + name)
    split = split_to_score(split or usual_split, named.splits)
    if split not in named.splits:
        raise InputError(f"{name} has no split {split!r}; it has {', '.join(named.splits)}.")
    return named.read(split, reading)


def labelled(pairs: Sequence[Pair], source: str) -> list[Pair]:
    kept = [pair for pair in pairs if pair.label is not None]
    marks = sorted({pair.placeholder for pair in pairs if pair.placeholder is not None})
    written = f", whose label is {' or '.join(map(repr, marks[:5]))}" if marks else ""
    cure = " If -1 is a class, name it with --labels=-1=NAME,..." * ("-1" in marks)
    if not kept and marks:
        raise InputError(
            f"All labels of {source} are hidden or empty ({marks[0]!r}), as in many test sets. "
            f"Try its dev split.{cure}"
        )
    if not kept:
        cause = "Labels go in a column named label or gold_label." if pairs else "It is empty."
        raise InputError(f"{source} has no labelled pairs. {cause}")
    if left_out := len(pairs) - len(kept):
        logger.warning("Left out %d unlabelled row(s) of %s%s.%s", left_out, source, written, cure)
    require_classes(gold_labels(kept), source)
    return kept


def gold_labels(pairs: Sequence[Pair]) -> list[str]:
    return [pair.label for pair in pairs if pair.label is not None]


def label_set(train: Sequence[Pair]) -> list[str]:
    require_classes(gold_labels(train), "The training data", to_learn=True)
    labels = sorted(set(translations(gold_labels(train)).values()))
    if len(labels) < 2:
        raise InputError(f"Training needs two labels or more, and the data has only {labels}.")
    if 0 < len(others := set(labels) - NLI_LABELS) < len(labels):
        logger.warning(
            "Beside NLI's labels, these are classes too: %s.", ", ".join(sorted(others)[:5])
        )
    return labels
