"""The named data sets, and the files that a config's `data` fields stand for."""

import logging
import random
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple, TypeVar

from ml_collections import ConfigDict

from nli_jax.data.locations import DataFile, Release, data_folder
from parser_port.errors import InputError

logger = logging.getLogger(__name__)
T = TypeVar("T")
SPLITS = ("train", "dev", "test")


class NamedSet(NamedTuple):
    """`counts` has the official number of labelled examples in each split."""

    name: str
    kind: str
    release: Release
    pattern: str
    counts: dict[str, int]
    dev: str = "dev"

    def find(self, split: str) -> DataFile:
        """The official file or else, in a folder named for the set, the one named for the split."""
        try:
            return self.release.find(self.pattern.format(split=split))
        except InputError:
            if (data := data_folder()) is None:
                raise
            folders = {data / self.name, data / Path(self.pattern).parts[0]}
            found = [p for folder in folders for p in folder.glob(f"*{split}*") if p.is_file()]
            if len(found) != 1:
                raise
            return DataFile(found[0])


NAMED_SETS = {
    named.name: named
    for named in (
        NamedSet(
            "scitail",
            "pairs",
            Release("http://data.allenai.org.s3.amazonaws.com/downloads/SciTailV1.1.zip"),
            "SciTailV1.1/tsv_format/scitail_1.0_{split}.tsv",
            {"train": 23_596, "dev": 1_304, "test": 2_126},
        ),
        NamedSet(
            "snli",
            "pairs",
            Release("https://nlp.stanford.edu/projects/snli/snli_1.0.zip"),
            "snli_1.0/snli_1.0_{split}.jsonl",
            {"train": 549_367, "dev": 9_842, "test": 9_824},
        ),
        NamedSet(
            "mnli",
            "pairs",
            Release("https://cims.nyu.edu/~sbowman/multinli/multinli_1.0.zip"),
            "multinli_1.0/multinli_1.0_{split}.jsonl",
            {"train": 392_702, "dev_matched": 9_815, "dev_mismatched": 9_832},
            dev="dev_matched",
        ),
        NamedSet(
            "ewt",
            "treebank",
            Release("https://github.com/UniversalDependencies/UD_English-EWT", "ud_english_ewt"),
            "en_ewt-ud-{split}.conllu",
            {"train": 12_544, "dev": 2_001, "test": 2_077},
        ),
    )
}


def names_of(kind: str) -> list[str]:
    return [name for name, named in NAMED_SETS.items() if named.kind == kind]


def own_files(data: ConfigDict) -> dict[str, DataFile]:
    return {split: DataFile(Path(data[split]).expanduser()) for split in SPLITS if data[split]}


def split_files(data: ConfigDict, kind: str) -> dict[str, DataFile]:
    """`data.train` replaces the whole named set; `data.dev` or `data.test` alone, one split."""
    own = own_files(data)
    if "train" in own:
        return own
    if data.name not in names_of(kind):
        raise InputError(
            f"There is no data set {data.name!r} for this config. Set data.name to "
            f"{' or '.join(names_of(kind))}, or give files as data.train and data.dev."
        )
    named, files = NAMED_SETS[data.name], {}
    for split in named.counts:
        if split in own or (split == named.dev and "dev" in own):
            continue
        try:
            files[split] = named.find(split)
        except InputError as error:
            if split in ("train", named.dev):
                raise
            logger.warning("%s:%s is left out. %s", named.name, split, error)
    return files | own


def dev_split(splits: Collection[str]) -> str:
    """The split on which the best model is chosen."""
    return "dev" if "dev" in splits else "dev_matched"


def with_dev(splits: dict[str, list[T]]) -> dict[str, list[T]]:
    """Holds out a fixed tenth of train where there is no dev split to choose the model on."""
    if dev_split(splits) in splits:
        return splits
    train = splits["train"]
    if len(train) < 2:
        raise InputError("data.train is too small to hold out a dev split; give data.dev.")
    held = set(random.Random(0).sample(range(len(train)), max(1, len(train) // 10)))
    logger.warning("There is no data.dev, so %d training examples are held out.", len(held))
    kept = [example for number, example in enumerate(train) if number not in held]
    return splits | {"train": kept, "dev": [train[number] for number in sorted(held)]}
