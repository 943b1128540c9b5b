"""Lists the published data sets, and finds the files that a config's `data` fields refer to."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from nli_jax.data.settings import DataSettings
from nli_jax.runtime.locations import DataFile, Release, data_folder
from parser_port.errors import InputError

SPLITS = ("train", "dev", "test")


class NamedSet(NamedTuple):
    """A published data set of pairs or trees, with the file name of each split.

    `counts` has each split's official number of labelled examples. A split whose count is 0 is not
    in the release, so only the user can supply it.
    """

    name: str
    kind: str
    release: Release
    files: Mapping[str, str]
    counts: dict[str, int]

    def local_file(self, split: str) -> DataFile | None:
        """Returns a split's file if it is already on this machine, or None.

        It tries the official file in NLI_JAX_DATA, then the only file there with the split in its
        name in the set's folder, then an earlier download.
        """
        file, data, published = self.files[split], data_folder(), self.counts[split] > 0
        official = self.release.in_data_folder(file)
        if official and (published or not official.member):
            return official
        folders = {data / self.name, data / Path(file).parts[0]} if data else set()
        found = [path for f in folders for path in f.glob(f"*{split}*") if path.is_file()]
        if len(found) == 1:
            return DataFile(found[0])
        return self.release.downloaded(file) if published else None

    def find(self, split: str) -> DataFile:
        """Returns a split's file, downloading the release if necessary."""
        if found := self.local_file(split):
            return found
        if not self.counts[split]:
            raise InputError(
                f"{self.name}:{split} has no download. Put {self.files[split]} in NLI_JAX_DATA."
            )
        return self.release.find(self.files[split])


def _named(
    name: str, release: Release, pattern: str, kind: str = "pairs", **counts: int
) -> NamedSet:
    return NamedSet(name, kind, release, {split: pattern.format(split) for split in counts}, counts)


_MNLI = _named(
    "mnli",
    Release(
        "https://cims.nyu.edu/~sbowman/multinli/multinli_1.0.zip",
        "049f507b9e36b1fcb756cfd5aeb3b7a0cfcb84bf023793652987f7e7e0957822",
    ),
    "multinli_1.0/multinli_1.0_{}.jsonl",
    train=392_702,
    dev_matched=9_815,
    dev_mismatched=9_832,
    test_matched=0,
    test_mismatched=0,
)
_MNLI_TESTS = {s: f"multinli_0.9_{s}_unlabeled.jsonl" for s in _MNLI.files if s.startswith("test")}
NAMED_SETS = {
    named.name: named
    for named in (
        _named(
            "scitail",
            Release(
                "https://ai2-public-datasets.s3.amazonaws.com/scitail/SciTailV1.1.zip",
                "3fccd37350a94ca280b75998568df85fc2fc62843a3198d644fcbf858e6943d5",
                mirrors=("http://data.allenai.org.s3.amazonaws.com/downloads/SciTailV1.1.zip",),
            ),
            "SciTailV1.1/tsv_format/scitail_1.0_{}.tsv",
            train=23_596,
            dev=1_304,
            test=2_126,
        ),
        _named(
            "snli",
            Release(
                "https://nlp.stanford.edu/projects/snli/snli_1.0.zip",
                "afb3d70a5af5d8de0d9d81e2637e0fb8c22d1235c2749d83125ca43dab0dbd3e",
            ),
            "snli_1.0/snli_1.0_{}.jsonl",
            train=549_367,
            dev=9_842,
            test=9_824,
        ),
        _MNLI._replace(files={**_MNLI.files, **_MNLI_TESTS}),
        _named(
            "hans",
            Release(
                "https://raw.githubusercontent.com/tommccoy1/hans/master/heuristics_evaluation_set.txt",
                "c55b62feef9913070e88f38938dc2492018c945ac81f70139346472494124e79",
                folder="hans",
            ),
            "heuristics_evaluation_set.txt",
            test=30_000,
        ),
        _named(
            "rte5",
            Release(
                "NIST's Text Analysis Conference (TAC 2009)", folder="rte5", downloadable=False
            ),
            "RTE5_{}.xml",
            dev=600,
            test=600,
        ),
        _named(
            "ewt",
            Release(
                "https://github.com/UniversalDependencies/UD_English-EWT",
                folder="ud_english_ewt",
                downloadable=False,
            ),
            "en_ewt-ud-{}.conllu",
            kind="treebank",
            train=12_544,
            dev=2_001,
            test=2_077,
        ),
    )
}


def names_of(kind: str) -> list[str]:
    """Returns the names of the data sets of one kind, "pairs" or "treebank"."""
    return [name for name, named in NAMED_SETS.items() if named.kind == kind]


def official_count(names: str, split: str) -> int:
    """Returns a split's published size, summed over comma-separated `names`, or 0 if unknown."""
    sets = [NAMED_SETS.get(name.strip()) for name in names.split(",")]
    counts = [named.counts.get(split, 0) if named else 0 for named in sets]
    return sum(counts) if all(counts) else 0


def require_official(name: str, split: str, found: int) -> None:
    """Raises InputError unless `found` is the published number of labelled examples in a split.

    Scores on another file would pass for scores on the published split. A training split may be
    smaller, since reports then call it a subset. A treebank may differ by 1%, as its releases do.
    """
    official = official_count(name, split)
    margin = official // 100 if official and NAMED_SETS[name].kind == "treebank" else 0
    if official and abs(found - official) > margin and (split != "train" or found > official):
        raise InputError(
            f"{NAMED_SETS[name].find(split).path} has {found:,} labelled examples, and the "
            f"official {name}:{split} has {official:,}. Replace it with the published file, or "
            "give it by its path: --data=FILE (in training, data.train, data.dev and data.test)."
        )


def user_files(data: DataSettings) -> dict[str, DataFile]:
    """Returns the files that data.train, data.dev and data.test name, by split."""
    named = zip(SPLITS, (data.train, data.dev, data.test), strict=True)
    return {split: DataFile(Path(name).expanduser()) for split, name in named if name}


def treebank_files(data: DataSettings) -> dict[str, DataFile]:
    """Returns each split's CoNLL-U file.

    `data.train` replaces the whole named treebank, and `data.dev` or `data.test` only that split.
    """
    files = user_files(data)
    if "train" in files:
        return files
    if data.name not in (names := names_of("treebank")):
        raise InputError(
            f"There is no treebank {data.name!r}. Use {' or '.join(names)}, or give data.train."
        )
    return {split: files.get(split) or NAMED_SETS[data.name].find(split) for split in SPLITS}


def training_treebank(source: str) -> DataFile:
    """Returns the training split of a named treebank, or else the file at the path `source`."""
    if source in names_of("treebank"):
        return NAMED_SETS[source].find("train")
    return DataFile(Path(source).expanduser())


def dev_split(splits: Collection[str]) -> str:
    """Returns the name of the split on which the best model is chosen: dev or dev_matched."""
    return "dev_matched" if "dev_matched" in splits and "dev" not in splits else "dev"


def split_to_score(written: str, splits: Collection[str]) -> str:
    """Returns the split that the user wrote after `NAME:`, or by default test, or else dev."""
    default = "test" if "test" in splits else dev_split(splits)
    return written.replace("validation", "dev") or default
