"""Hashes the contents of files, and caches the hashes of large files such as GloVe."""

import contextlib
import functools
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from nli_jax.runtime.locations import cache_folder
from parser_port.errors import InputError
from parser_port.io.storage import read_json, write_json
from parser_port.io.text_files import open_bytes

_LARGE_BYTES = 2**24


def text_digest(content: object) -> str:
    """Returns a short hash of any JSON-serialisable value."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path, member: str | None = None) -> str | None:
    """Returns a hash of a file's decompressed content, or None if `path` is not a regular file."""
    return _digest(_version(path), member, unpack=True) if path.is_file() else None


def files_digest(paths: Iterable[Path]) -> str | None:
    """Returns one hash of the names and bytes of the files among `paths`, or None if none exist."""
    found = sorted((p.name, _digest(_version(p), None, unpack=False)) for p in paths if p.is_file())
    return text_digest(found) if found else None


def _version(path: Path) -> tuple[str, int, int, int, int]:
    """Returns the path and the file metadata that changes when the file is written or replaced."""
    stat = path.stat()
    return str(path.absolute()), stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns


@functools.lru_cache(maxsize=256)
def _digest(version: tuple[str, int, int, int, int], member: str | None, *, unpack: bool) -> str:
    path, is_large = Path(version[0]), version[1] >= _LARGE_BYTES
    cached = cache_folder() / "digests" / f"{text_digest([version, member, unpack])}.json"
    with contextlib.suppress(InputError, OSError):
        if is_large:
            return read_json(cached)
    with open_bytes(path, member) if unpack else path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    with contextlib.suppress(OSError):
        if is_large:
            write_json(cached, digest)
    return digest
