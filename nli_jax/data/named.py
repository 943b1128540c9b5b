"""The named data sets, and the files that a config's `data` fields stand for."""

from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from nli_jax.data.locations import DataFile, Release
from parser_port.errors import InputError

SPLITS = ("train", "dev", "test")


class NamedSet(NamedTuple):
    kind: str
    release: Release
    pattern: str

    def find(self, split: str) -> DataFile:
        return self.release.find(self.pattern.format(split=split))


NAMED_SETS = {
    "scitail": NamedSet(
        "pairs",
        Release("http://data.allenai.org.s3.amazonaws.com/downloads/SciTailV1.1.zip", ""),
        "SciTailV1.1/tsv_format/scitail_1.0_{split}.tsv",
    ),
    "ewt": NamedSet(
        "treebank",
        Release("https://github.com/UniversalDependencies/UD_English-EWT", "ud_english_ewt"),
        "en_ewt-ud-{split}.conllu",
    ),
}


def names_of(kind: str) -> list[str]:
    return [name for name, named in NAMED_SETS.items() if named.kind == kind]


def own_files(data: ConfigDict) -> dict[str, DataFile]:
    return {split: DataFile(Path(data[split]).expanduser()) for split in SPLITS if data[split]}


def split_files(data: ConfigDict, kind: str) -> dict[str, DataFile]:
    """`data.train` replaces the whole named set; `data.dev` or `data.test` alone, one split."""
    own = own_files(data)
    if "train" in own:
        if "dev" not in own:
            raise InputError("data.train needs data.dev too, since the best model is chosen on it.")
        return own
    if data.name not in names_of(kind):
        raise InputError(
            f"There is no data set {data.name!r} for this config. Set data.name to "
            f"{' or '.join(names_of(kind))}, or give files as data.train and data.dev."
        )
    return {split: own.get(split) or NAMED_SETS[data.name].find(split) for split in SPLITS}
