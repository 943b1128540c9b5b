"""Reads the pairs for training, evaluation and prediction, from files or named data sets."""

import logging
import random
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nli_jax.data.formats.columns import ROLES, parse_columns
from nli_jax.data.formats.pair_files import DEFAULT_READ_OPTIONS, ReadOptions, read_pairs, to_pairs
from nli_jax.data.held_out import with_dev
from nli_jax.data.labels import (
    LabelNames,
    is_named,
    label_text,
    parse_label_names,
    refuse_misspelt,
    require_classes,
    standard_label,
    translations,
)
from nli_jax.data.pairs import Pair, words_of
from nli_jax.data.sets import demonstration, tfds_sets
from nli_jax.data.sets.named import (
    NAMED_SETS,
    SPLITS,
    dev_split,
    names_of,
    require_official,
    split_to_score,
    user_files,
)
from nli_jax.data.settings import DataSettings
from parser_port.errors import InputError
from parser_port.io.text_files import STANDARD_INPUT, check_encoding

logger = logging.getLogger(__name__)
Splits = dict[str, list[Pair]]
_NAMES = (*names_of("pairs"), demonstration.NAME)
_CHOICES = f"{', '.join(_NAMES)} or tfds:NAME"


class _Source(NamedTuple):
    """A published, TFDS or generated data set: its split names, and a function to read a split."""

    splits: Collection[str]
    read: Callable[[str, ReadOptions], Iterator[Pair]]
    is_local: Callable[[str], bool] = lambda _: True  # Whether a split needs no download.


def parse_read_options(
    columns: str | None, labels: str | None, encoding: str = "", roles: Collection[str] = ROLES
) -> ReadOptions:
    """Parses and checks the text of --columns, --labels and --encoding."""
    return ReadOptions(
        parse_columns(columns or "", roles), parse_label_names(labels), check_encoding(encoding)
    )


def _read_demonstration(split: str, read_options: ReadOptions) -> Iterator[Pair]:
    rows = (
        {"premise": pair.premise.text, "hypothesis": pair.hypothesis.text, "label": pair.label}
        for pair in demonstration.generate(split)
    )
    return to_pairs(((demonstration.NAME, row) for row in rows), read_options)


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

    def read(split: str, read_options: ReadOptions) -> Iterator[Pair]:
        return read_pairs(*named.find(split), read_options)

    def is_local(split: str) -> bool:
        found = named.local_file(split) is not None
        if not found and named.counts[split]:
            logger.warning("%s:%s was not found, and is left out.", name, split)
        return found

    return _Source(named.counts, read, is_local)


def read_splits(data: DataSettings) -> Splits:
    """Returns the pairs of each split that a config's `data` section names."""
    return read_counted_splits(data)[0]


def read_counted_splits(data: DataSettings) -> tuple[Splits, dict[str, int]]:
    """Returns each split's labelled pairs, and the number of unlabelled rows dropped from each.

    A test split with no labels at all is kept whole. `data.train` replaces the whole named set,
    while `data.dev` or `data.test` alone replaces only that split.
    """
    read_options = parse_read_options(data.columns, data.labels, data.encoding)
    files = user_files(data)
    from_files = {split: (str(f.path), read_pairs(*f, read_options)) for split, f in files.items()}
    if files:  # The settings describe the user's files, not the named set beside them.
        read_options = ReadOptions(labels=read_options.labels)
    sources = {}
    if "train" not in files:
        source = _open_named(data.name)
        if "train" not in source.splits:
            raise InputError(f"{data.name} has no train split; it is for evaluate.")
        dev = dev_split(source.splits)
        for split in sorted(source.splits, key=lambda split: split != "train"):
            replaced = split in files or (split == dev and "dev" in files)
            if not replaced and (split in ("train", dev) or source.is_local(split)):
                sources[split] = f"{data.name}:{split}", source.read(split, read_options)
    splits, left_out = {}, {}
    for split, (origin, pairs) in (sources | from_files).items():
        rows = list(pairs)
        if split.startswith("test") and not gold_labels(rows):
            splits[split] = rows
        else:
            splits[split] = labelled(rows, origin, read_options.labels, data.dev_by_row)
        left_out[split] = len(rows) - len(splits[split])
        if split not in files and not data.dev_by_row:
            require_official_size(origin, rows)
    splits = with_dev(splits, _sentences_and_label, data.dev_by_row)
    return splits | {"train": sampled(splits["train"], data.train_size)}, left_out


def sampled(train: list[Pair], size: int) -> list[Pair]:
    """Returns `size` of the pairs, or all if it is 0. A smaller sample is part of a larger one."""
    if not 0 < size < len(train):
        return train
    order = random.Random(0).sample(range(len(train)), len(train))  # The run's seed has no effect.
    return [train[number] for number in sorted(order[:size])]


def _sentences_and_label(pair: Pair) -> tuple[list[str], str | None]:
    """Returns a pair's sentences, without case, spacing or punctuation, and its label."""
    return [" ".join(words_of(side.text)) for side in (pair.hypothesis, pair.premise)], pair.label


def _named_split(source: str, usual_split: str = "") -> tuple[_Source, str] | None:
    """Returns the set and split that `NAME[:SPLIT]` stands for, or None if `source` is a file."""
    prefix = tfds_sets.PREFIX if source.startswith(tfds_sets.PREFIX) else ""
    name, _, split = source.removeprefix(prefix).partition(":")
    if Path(source).expanduser().is_file() or not (prefix or name in _NAMES):
        return None
    named = _open_named(prefix + name)
    split = split_to_score(split or usual_split, named.splits)
    if split not in named.splits:
        raise InputError(f"{name} has no split {split!r}; it has {', '.join(named.splits)}.")
    return named, split


def read_source(
    source: str, read_options: ReadOptions = DEFAULT_READ_OPTIONS, usual_split: str = ""
) -> Iterator[Pair]:
    """Streams pairs from a file or `NAME[:SPLIT]`. SPLIT defaults to `usual_split`, test or dev."""
    if found := _named_split(source, usual_split):
        return found[0].read(found[1], read_options)
    if not (path := Path(source).expanduser()).exists() and path != STANDARD_INPUT:
        raise InputError(f"{source} is neither a file nor one of: {_CHOICES}.")
    return read_pairs(path, read_options=read_options)


def require_official_size(source: str, rows: Sequence[Pair]) -> None:
    """Raises InputError if `source` names a published split whose size does not match `rows`."""
    if (name := source.partition(":")[0]) in NAMED_SETS and (found := _named_split(source)):
        count = sum(standard_label(row.written_label) is not None for row in rows)
        require_official(name, found[1], count)


def labelled(
    pairs: Sequence[Pair], source: str, names: LabelNames = (), old_rules: bool = False
) -> list[Pair]:
    """Returns the pairs that have a label, and warns about the rest. `names` is --labels.

    With fewer than three other classes, -1 may be a class rather than "no label". That raises
    InputError unless `names` says which, or `old_rules` is set (see `DataSettings.dev_by_row`).
    """
    kept = [pair for pair in pairs if pair.label is not None]
    marks = sorted({label_text(pair.written_label) for pair in pairs if pair.label is None})
    if not kept:
        cause = "It is empty."
        if any(marks):
            cause = f"All are {marks[-1]!r}, as in a test set whose labels are hidden. Try its dev."
        elif pairs:
            cause = (
                "They go in one column named label or gold_label. Name another with "
                "--columns=label=NAME (in training, data.columns)."
            )
        raise InputError(f"{source} has no labelled pairs. {cause}")
    is_settled = old_rules or is_named("-1", names) or len(set(gold_labels(kept))) > 2
    if "-1" in marks and not is_settled:
        raise InputError(
            f"In {source}, the label -1 may be a class, or mark a row without one. Say which with "
            "--labels=-1=NAME,... or --labels=-1=-,... (in training, data.labels)."
        )
    if left_out := len(pairs) - len(kept):
        written = " or ".join(map(repr, marks[:5]))
        logger.warning("Left out %d row(s) of %s, whose label is %s.", left_out, source, written)
    require_classes(gold_labels(kept), source)
    return kept


def gold_labels(pairs: Sequence[Pair]) -> list[str]:
    """Returns the labels of the pairs that have one."""
    return [pair.label for pair in pairs if pair.label is not None]


def label_set(train: Sequence[Pair], names: LabelNames = ()) -> list[str]:
    """Returns the training pairs' sorted classes, refusing typos that `names` does not allow."""
    require_classes(gold_labels(train), "The training data", to_learn=True)
    labels = sorted(set(translations(gold_labels(train)).values()))
    if len(labels) < 2:
        raise InputError(f"Training needs two labels or more, and the data has only {labels}.")
    refuse_misspelt(labels, names)
    return labels
