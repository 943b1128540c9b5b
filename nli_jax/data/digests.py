"""Hashes the data behind a score, so that the score is not reused after the data changes."""

from collections.abc import Mapping
from pathlib import Path

from nli_jax.data.sets import glue, tfds_sets
from nli_jax.data.sets.named import NAMED_SETS, SPLITS, split_to_score, user_files
from nli_jax.data.sets.task_sets import task_folders
from nli_jax.data.settings import DataSettings
from nli_jax.runtime.file_digests import file_digest, files_digest


def source_digest(source: str) -> str | None:
    """Returns the hash of a file or `NAME[:SPLIT]`, or None if the data is not on this machine."""
    name, _, split = source.partition(":")
    if source.startswith(tfds_sets.PREFIX):
        return files_digest(tfds_sets.prepared_files(split.partition(":")[0]))
    if (path := Path(source).expanduser()).is_file() or name not in NAMED_SETS:
        return file_digest(path)
    named = NAMED_SETS[name]
    split = split_to_score(split, named.counts)
    file = named.local_file(split) if split in named.counts else None
    return file_digest(*file) if file else None


def split_digests(data: DataSettings) -> dict[str, str]:
    """Returns a hash for each of a config's splits that is on this machine."""
    found = {split: file_digest(*file) for split, file in user_files(data).items()}
    if "train" not in found:
        found = _named_digests(data.name) | found
    return {split: digest for split, digest in found.items() if digest}


def _named_digests(name: str) -> dict[str, str | None]:
    if name in NAMED_SETS:
        return {split: source_digest(f"{name}:{split}") for split in NAMED_SETS[name].counts}
    if name.startswith(tfds_sets.PREFIX):
        return {tfds_sets.PREFIX: source_digest(name)}
    found: dict[str, str | None] = {}
    for task, given in task_folders(name).items():
        if folder := given or (glue.find_folder(task) if task in glue.LAYOUTS else None):
            found[f"{task}:"] = files_digest(f for s in SPLITS for f in folder.glob(f"{s}*.*"))
        elif task in NAMED_SETS:
            found |= {f"{task}:{split}": digest for split, digest in _named_digests(task).items()}
    return found


def is_current(results: Mapping, digests: Mapping[str, str]) -> bool:
    """Returns whether a run's results were computed on the data that has these `digests`.

    Results from earlier releases may lack all hashes, or the hashes of tasks and TFDS sets (whose
    keys have a colon). A hash that is missing for that reason counts as unchanged.
    """
    saved = results.get("data_digests", digests)
    return all(saved.get(key, new if ":" in key else None) == new for key, new in digests.items())
