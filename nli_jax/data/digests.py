"""What a score's data held, so that the score is not reused once that has changed."""

import functools
import hashlib
from collections.abc import Mapping
from pathlib import Path

from nli_jax.data.sets.named import NAMED_SETS, own_files, split_to_score
from nli_jax.data.settings import DataSettings
from nli_jax.runtime.locations import DataFile
from parser_port.io.text_files import open_bytes


def file_digest(path: Path, member: str | None = None) -> str | None:
    """A hash of a file's content, however it is packed. None if it is absent, or a pipe."""
    if not path.is_file():
        return None
    status = path.stat()
    return _digest(path, member, (status.st_ino, status.st_size, status.st_ctime_ns))


@functools.lru_cache(maxsize=256)
def _digest(path: Path, member: str | None, version: tuple[int, ...]) -> str:
    with open_bytes(path, member) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def source_digest(source: str) -> str | None:
    """A hash of a file or of `NAME[:SPLIT]`, if that is at hand."""
    name, _, split = source.partition(":")
    if (path := Path(source).expanduser()).is_file() or name not in NAMED_SETS:
        return file_digest(path)
    named = NAMED_SETS[name]
    split = split_to_score(split, named.counts)
    file = named.at_hand(split) if split in named.counts else None
    return file_digest(*file) if file else None


def split_digests(data: DataSettings) -> dict[str, str]:
    """A hash of each of a config's splits that is at hand."""
    files: dict[str, DataFile | None] = {**own_files(data)}
    if "train" not in files and (named := NAMED_SETS.get(data.name)):
        files = {split: named.at_hand(split) for split in named.counts} | files
    return {split: own for split, file in files.items() if file and (own := file_digest(*file))}


def is_current(results: Mapping, digests: Mapping[str, str]) -> bool:
    """Whether a run's results came from this data. The first release's do not say."""
    return digests.items() <= results.get("data_digests", digests).items()
