"""Classifiers from the hub as model folders in the cache, converted once for each commit."""

import contextlib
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


def _commit(name: HubName, known: str | None) -> str:
    """The commit that a name stands for now.

    A branch may have moved, so the hub is asked. Without an answer, the `known` one serves.
    """
    if known is None:
        logger.warning("%s is not a folder here, so it is sought on the Hugging Face hub.", name)
    if _COMMIT.fullmatch(name.revision or ""):
        return str(name.revision)
    try:
        commit = name.newest_commit()
    except InputError:
        if known is None:  # The hub's own cache may have it.
            return name.fetch(["config.json"]).name
        logger.info(
            "The hub did not answer for %s, so the cached commit %.7s is used.", name, known
        )
        return known
    if known not in (None, commit):
        logger.warning("%s has changed on the hub. %s@%s is as it was.", name, name[0], known)
    return commit


def converted_folder(name: HubName) -> Path:
    """Returns the cached model folder for a name. One that is stale or damaged is made again."""
    home = cache_folder() / "models-v1" / name.repository.replace("/", "--")
    if _COMMIT.fullmatch(name.revision or "") and _is_sound(home / str(name.revision)):
        return home / str(name.revision)
    pointer = home / f"{quote(name.revision or 'main', safe='')}.json"
    known = str(_cached(pointer))
    if not _COMMIT.fullmatch(commit := _commit(name, known if _COMMIT.fullmatch(known) else None)):
        raise InputError(f"The hub gave {commit!r} as the commit of {name}.")
    if not _is_sound(folder := home / commit):
        home.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(home / ".lock"):  # A sweep's runs may all ask at once.
            if not _is_sound(folder):
                logger.info("Converting %s, commit %.7s, into %s.", name.repository, commit, folder)
                _convert_anew(name._replace(revision=commit), folder)
    if commit != known:
        write_json(pointer, commit)
    return folder


def _cached(path: Path) -> object:
    with contextlib.suppress(InputError):
        return read_json(path)
    return None


def _seal(folder: Path) -> list[object]:
    """Returns what a sound conversion is known by: our version of it, and its files' hash."""
    return [_VERSION, files_digest(folder.glob("*"))]


def _is_sound(folder: Path) -> bool:
    return folder.is_dir() and _cached(folder.with_suffix(".seal")) == _seal(folder)


def _convert_anew(name: HubName, folder: Path) -> None:
    """Replaces `folder`, which stays as it is if the conversion fails, as it may offline."""
    new = folder.with_suffix(".new")
    shutil.rmtree(new, ignore_errors=True)
    try:
        convert(str(name), new, Options())
    except InputError as error:
        if "damaged" not in str(error) and "cannot be used" not in str(error):
            raise
        downloaded = [file.name for file in name.fetch(["config.json"]).iterdir()]
        name.fetch(downloaded, again=True)  # The damage is in Hugging Face's own cache.
        convert(str(name), new, Options())
    shutil.rmtree(folder, ignore_errors=True)
    new.rename(folder)
    write_json(folder.with_suffix(".seal"), _seal(folder))
