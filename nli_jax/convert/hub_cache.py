"""Caches classifiers from the Hugging Face hub as model folders, converting each commit once."""

import logging
import re
import shutil
from pathlib import Path
from urllib.parse import quote

import filelock

from nli_jax.convert.any_source import convert
from nli_jax.convert.converted import Options
from nli_jax.convert.hub import HubName
from nli_jax.runtime.file_digests import files_digest
from nli_jax.runtime.locations import cache_folder
from parser_port.errors import InputError
from parser_port.io.storage import read_json, write_json

logger = logging.getLogger(__name__)

_VERSION = 2  # Raise it when conversion changes, so that nothing stale is loaded.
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
    if not _is_intact(folder := root / commit):
        root.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(root / ".lock"):  # A sweep's runs may all ask at once.
            if not _is_intact(folder):
                logger.info("Converting %s, commit %.7s, into %s.", name.repository, commit, folder)
                _convert_into(name._replace(revision=commit), folder)
    if commit != cached:
        write_json(pointer, commit)
    return folder


def _read_or_none(path: Path) -> object:
    try:
        return read_json(path)
    except InputError:
        return None


def _seal(folder: Path) -> list[object]:
    """Returns the record that marks a conversion as intact: its version and its files' hash."""
    return [_VERSION, files_digest(folder.glob("*"))]


def _is_intact(folder: Path) -> bool:
    return folder.is_dir() and _read_or_none(folder.with_suffix(".seal")) == _seal(folder)


def _convert_into(name: HubName, folder: Path) -> None:
    """Converts a hub model into `folder`. A failure, as when offline, leaves `folder` unchanged."""
    new = folder.with_suffix(".new")
    shutil.rmtree(new, ignore_errors=True)
    try:
        convert(str(name), new, Options())
    except InputError as error:
        if "damaged" not in str(error) and "cannot be used" not in str(error):
            raise
        # A file in Hugging Face's cache may be damaged, so all of them are downloaded again.
        downloaded = [file.name for file in name.fetch(["config.json"]).iterdir()]
        name.fetch(downloaded, force=True)
        convert(str(name), new, Options())
    shutil.rmtree(folder, ignore_errors=True)
    new.rename(folder)
    write_json(folder.with_suffix(".seal"), _seal(folder))
