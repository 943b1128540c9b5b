"""Classifiers from the hub as model folders in the cache, converted once for each commit."""

import logging
import re
from pathlib import Path
from urllib.parse import quote

import filelock

from nli_jax.convert.any_source import convert
from nli_jax.convert.converted import Options
from nli_jax.convert.hub import HubName
from nli_jax.runtime.locations import cache_folder
from parser_port.errors import InputError
from parser_port.io.storage import read_json, write_json

logger = logging.getLogger(__name__)

_VERSION = 1  # Raise it when conversion changes, so that nothing stale is loaded.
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
    home = cache_folder() / f"models-v{_VERSION}" / name.repository.replace("/", "--")
    if _COMMIT.fullmatch(name.revision or "") and (home / str(name.revision)).is_dir():
        return home / str(name.revision)
    pointer = home / f"{quote(name.revision or 'main', safe='')}.json"
    known = read_json(pointer) if pointer.exists() else None
    if not _COMMIT.fullmatch(commit := _commit(name, known)):
        raise InputError(f"The hub gave {commit!r} as the commit of {name}.")
    if not (folder := home / commit).is_dir():
        home.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(home / ".lock"):  # A sweep's runs may all ask at once.
            if not folder.is_dir():
                logger.info("Converting %s, commit %.7s, into %s.", name.repository, commit, folder)
                convert(str(name._replace(revision=commit)), folder, Options())
    if commit != known:
        write_json(pointer, commit)
    return folder
