"""Caches Transformers classifiers as model folders, converting each commit or folder once.

A cached folder has the tokenizer and the sizes. The weights stay in the checkpoint's own files.
"""

import logging
import re
import shutil
from pathlib import Path
from urllib.parse import quote

import filelock

from nli_jax.convert.classifier import link_classifier
from nli_jax.convert.hub import HubName
from nli_jax.convert.huggingface import Checkpoint
from nli_jax.inference.linked_weights import linked_files
from nli_jax.runtime.file_digests import files_digest, text_digest
from nli_jax.runtime.locations import cache_folder
from parser_port.errors import InputError
from parser_port.io.storage import read_json, write_json

logger = logging.getLogger(__name__)

_VERSION = 3  # Raise it when conversion changes, so that nothing stale is loaded.
_COMMIT = re.compile(r"[0-9a-f]{40}")


def _resolve_commit(name: HubName, cached: str | None) -> str:
    """Returns the commit that a hub name points to now, or the `cached` one if the hub is down."""
    if cached is None:
        logger.warning(
            "%s is not a local folder, so it is looked up on the Hugging Face hub.", name
        )
    if _COMMIT.fullmatch(name.revision or ""):
        return str(name.revision)
    try:
        commit = name.newest_commit()
    except InputError:
        if cached is None:  # Hugging Face's download cache may have it.
            return name.fetch(["config.json"]).name
        logger.info("The hub did not answer for %s. Using the cached commit %.7s.", name, cached)
        return cached
    if cached not in (None, commit):
        earlier = name._replace(revision=cached)
        logger.warning("%s has changed on the hub. For the earlier model, give %s.", name, earlier)
    return commit


def converted_folder(name: HubName) -> Path:
    """Returns a hub name's cached model folder, converting it if it is absent, stale or damaged."""
    root = cache_folder() / "models-v1" / name.repository.replace("/", "--")
    if _COMMIT.fullmatch(name.revision or "") and _is_intact(root / str(name.revision)):
        return root / str(name.revision)
    pointer = root / f"{quote(name.revision or 'main', safe='')}.json"
    cached = str(_read_or_none(pointer))
    commit = _resolve_commit(name, cached if _COMMIT.fullmatch(cached) else None)
    if not _COMMIT.fullmatch(commit):
        raise InputError(f"The hub gave {commit!r} as the commit of {name}.")
    folder = _intact(root / commit, name._replace(revision=commit))
    if commit != cached:
        write_json(pointer, commit)
    return folder


def converted_local_folder(source: Path) -> Path:
    """Returns a Transformers folder's cached model folder, converting it if a file has changed."""
    source = source.resolve()
    return _intact(cache_folder() / "models-v1" / "local" / text_digest(str(source)), source)


def _intact(folder: Path, source: HubName | Path) -> Path:
    """Returns `folder`, after converting `source` into it unless that was done and still holds."""
    if not _is_intact(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder.parent / ".lock"):  # A sweep's runs may all ask at once.
            if not _is_intact(folder):
                logger.info("Converting %s into %s.", source, folder)
                _convert_into(source, folder)
    return folder


def _read_or_none(path: Path) -> object:
    try:
        return read_json(path)
    except InputError:
        return None


def _seal(folder: Path) -> list[object]:
    """Returns what marks a conversion as intact: its version, and hashes of it and its source."""
    source = Checkpoint(str(linked_files(folder)[0].parent))
    return [_VERSION, files_digest(folder.glob("*")), files_digest(source.files())]


def _is_intact(folder: Path) -> bool:
    try:
        return read_json(folder.with_suffix(".seal")) == _seal(folder)
    except InputError:
        return False


def _convert_into(source: HubName | Path, folder: Path) -> None:
    """Converts a classifier into `folder`. A failure, as when offline, leaves that unchanged."""
    new = folder.with_suffix(".new")
    shutil.rmtree(new, ignore_errors=True)
    try:
        link_classifier(str(source), new)
    except InputError as error:
        is_damaged = "damaged" in str(error) or "cannot be used" in str(error)
        if isinstance(source, Path) or not is_damaged:
            raise
        # A file in Hugging Face's cache may be damaged, so all of them are downloaded again.
        downloaded = [file.name for file in source.fetch(["config.json"]).iterdir()]
        source.fetch(downloaded, force=True)
        link_classifier(str(source), new)
    shutil.rmtree(folder, ignore_errors=True)
    new.rename(folder)
    write_json(folder.with_suffix(".seal"), _seal(folder))
