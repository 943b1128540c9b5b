"""The pairs that training, evaluation and prediction are given, from any kind of source."""

import logging
import random
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nli_jax.data.formats.columns import parse_columns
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
    """A named set of any kind: its splits, and how to read one.

    `at_hand` says whether a split can be read without a download.
    """

    splits: Collection[str]
    read: Callable[[str, ReadOptions], Iterator[Pair]]
    at_hand: Callable[[str], bool] = lambda _: True


def parse_read_options(columns: str | None, labels: str | None, encoding: str = "") -> ReadOptions:
    return ReadOptions(
        parse_columns(columns or ""), parse_label_names(labels), check_encoding(encoding)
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
    read_options = parse_read_options(data.columns, data.labels, data.encoding)
    own = {
        s: (str(file.path), read_pairs(*file, read_options)) for s, file in user_files(data).items()
    }
    if own:  # The settings describe the user's files, not the named set beside them.
        read_options = ReadOptions(labels=read_options.labels)
    sources = {}
    if "train" not in own:
        source = _open_named(data.name)
        if "train" not in source.splits:
            raise InputError(f"{data.name} has no train split; it is for evaluate.")
        dev = dev_split(source.splits)
        for split in sorted(source.splits, key=lambda split: split != "train"):
            replaced = split in own or (split == dev and "dev" in own)
            if not replaced and (split in ("train", dev) or source.at_hand(split)):
                sources[split] = f"{data.name}:{split}", source.read(split, read_options)
    splits, left_out = {}, {}
    for split, (origin, pairs) in (sources | own).items():
        rows = list(pairs)
        hidden = split.startswith("test") and not gold_labels(rows)
        splits[split] = (
            rows if hidden else labelled(rows, origin, read_options.labels, data.dev_by_row)
        )
        left_out[split] = len(rows) - len(splits[split])
        if split not in own and not data.dev_by_row:
            require_whole(origin, rows)
    splits = with_dev(splits, _sentences_and_label, data.dev_by_row)
    if 0 < data.train_size < len(train := splits["train"]):
        # No seed changes the sample, and a smaller one is part of every larger one.
        order = random.Random(0).sample(range(len(train)), len(train))
        splits["train"] = [train[number] for number in sorted(order[: data.train_size])]
    return splits, left_out


def _sentences_and_label(pair: Pair) -> tuple[list[str], str | None]:
    """Describes a pair for `with_dev`. Case, spacing and punctuation do not make a sentence new."""
    return [" ".join(words_of(own.text)) for own in (pair.hypothesis, pair.premise)], pair.label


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
    """Streams a file, or `NAME[:SPLIT]`. With no split named at all, it is the one to score."""
    if found := _named_split(source, usual_split):
        return found[0].read(found[1], read_options)
    if not (path := Path(source).expanduser()).exists() and path != STANDARD_INPUT:
        raise InputError(f"{source} is neither a file nor one of: {_CHOICES}.")
    return read_pairs(path, read_options=read_options)


def require_whole(source: str, rows: Sequence[Pair]) -> None:
    """Refuses rows that were read under a published split's name, but are not that split."""
    if (name := source.partition(":")[0]) in NAMED_SETS and (found := _named_split(source)):
        count = sum(standard_label(row.written_label) is not None for row in rows)
        require_official(name, found[1], count)


def labelled(
    pairs: Sequence[Pair], source: str, names: LabelNames = (), as_before: bool = False
) -> list[Pair]:
    """Returns the pairs that have a label. `names` are what `--labels` said of them.

    Beside fewer than three classes, -1 may be the third, so it is refused unless `as_before`.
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
    is_settled = as_before or is_named("-1", names) or len(set(gold_labels(kept))) > 2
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
    return [pair.label for pair in pairs if pair.label is not None]


def label_set(train: Sequence[Pair], names: LabelNames = ()) -> list[str]:
    """Returns the classes to learn. `names` are what `data.labels` said of them."""
    require_classes(gold_labels(train), "The training data", to_learn=True)
    labels = sorted(set(translations(gold_labels(train)).values()))
    if len(labels) < 2:
        raise InputError(f"Training needs two labels or more, and the data has only {labels}.")
    refuse_misspelt(labels, names)
    return labels
