"""Writes files and folders atomically, and reads and writes JSON that has a format version."""

import contextlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from parser_port.errors import InputError


def partial_path(folder: Path, name: str) -> Path:
    """Returns a new hidden name in `folder`, for a file that is still being written."""
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f".{name}.{uuid.uuid4().hex[:8]}.partial"


def _flush_to_disk(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextlib.contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which replaces `path` (keeping its mode) if the block succeeds."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file to write.")
    path = path.resolve()
    partial = partial_path(path.parent, path.name)
    try:
        replaced = path.stat() if path.exists() else None
        if replaced:
            partial.touch(0o600)  # The old file may be private, so never expose the new content.
        yield partial
        _flush_to_disk(partial)
        if replaced:
            with contextlib.suppress(OSError, AttributeError):  # Not permitted, or Windows.
                os.chown(partial, replaced.st_uid if os.getuid() == 0 else -1, replaced.st_gid)
            partial.chmod(replaced.st_mode)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yields a temporary folder, which becomes `path` if the block succeeds.

    `path` must be absent or empty. An empty folder is filled, not replaced: it may be a mount
    point.
    """
    exists = path.exists()
    if exists and (not path.is_dir() or any(map(_is_content, path.iterdir()))):
        raise InputError(f"{path} already exists; remove it or choose another folder.")
    path = path.resolve()
    partial = partial_path(path if exists else path.parent, path.name)
    partial.mkdir()
    try:
        yield partial
        for file in filter(Path.is_file, partial.rglob("*")):
            _flush_to_disk(file)
        if exists:
            for entry in list(partial.iterdir()):
                entry.replace(path / entry.name)
        else:
            partial.replace(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _is_content(entry: Path) -> bool:
    return entry.name != "lost+found" and not entry.match(".*.partial")


def move_files(source: Path, target: Path) -> None:
    """Moves all files from `source` into `target`, whose other files stay, and removes `source`."""
    for file in sorted(filter(Path.is_file, source.rglob("*"))):
        moved = target / file.relative_to(source)
        moved.parent.mkdir(parents=True, exist_ok=True)
        file.replace(moved)
    shutil.rmtree(source)


def json_text(content: Any, *, compact: bool = False) -> str:
    text = json.dumps(content, separators=(",", ":")) if compact else json.dumps(content, indent=2)
    return text + "\n"


def write_json(path: Path, content: Any, *, compact: bool = False) -> None:
    with atomic_file(path) as partial:
        partial.write_bytes(json_text(content, compact=compact).encode())


def read_json(path: Path) -> Any:
    """Reads a JSON file. Raises InputError if the file is missing or damaged."""
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError:
        raise InputError(f"{path} is missing.") from None
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from None


def refuse_lfs_pointer(path: Path) -> None:
    """Raises InputError if the file is the stub that a clone without Git LFS leaves behind."""
    if path.stat().st_size < 1024 and path.read_bytes().startswith(b"version https://git-lfs"):
        raise InputError(
            f"{path} is a Git LFS pointer, and not the file itself. Run `git lfs install` and "
            "`git lfs pull` in its repository, or name the model by its name on the hub."
        )


def write_versioned(
    path: Path, version: int, content: Mapping[str, Any], *, compact: bool = False
) -> None:
    """Writes a JSON object atomically, with `version` under the key `format_version`."""
    write_json(path, {"format_version": version, **content}, compact=compact)


def read_versioned(path: Path, version: int) -> dict[str, Any]:
    """Reads a JSON object, and checks and removes its `format_version`."""
    content = read_json(path)
    found = content.pop("format_version", None) if isinstance(content, dict) else None
    check_version(path, found, version)
    return content


def check_version(path: Path, found: object, version: int) -> None:
    """Raises InputError unless the format version `found` in a file equals `version`."""
    if not isinstance(found, int):
        raise InputError(f"{path} has no format version, so nli-jax did not write it.")
    if found != version:
        raise InputError(
            f"{path} has format version {found}, and this release reads version {version}. "
            "Upgrade nli-jax."
        )
