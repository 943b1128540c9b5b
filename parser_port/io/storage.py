"""Atomic writes, and JSON files that carry a format version."""

import contextlib
import io
import json
import os
import shutil
import sys
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

from parser_port.errors import InputError


def _partial_path(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")


def _flush_to_disk(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextlib.contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yields a scratch path that replaces `path` only if the block ends without an error."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file to write.")
    if path.exists() and not path.is_file():
        yield path  # A pipe or device cannot be replaced, only written to.
        return
    path = path.resolve()
    partial = _partial_path(path)
    try:
        yield partial
        _flush_to_disk(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yields a scratch folder that becomes `path`, which must be absent or empty."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists; remove it or choose another folder.")
    path = path.resolve()
    partial = _partial_path(path)
    partial.mkdir()
    try:
        yield partial
        for file in partial.rglob("*"):
            if file.is_file():
                _flush_to_disk(file)
        partial.replace(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def move_files(source: Path, target: Path) -> None:
    """Moves a folder's files into another, whose other files stay."""
    for file in sorted(filter(Path.is_file, source.rglob("*"))):
        moved = target / file.relative_to(source)
        moved.parent.mkdir(parents=True, exist_ok=True)
        file.replace(moved)
    shutil.rmtree(source)


@contextlib.contextmanager
def text_output(path: Path | None) -> Iterator[TextIO]:
    """An atomically written UTF-8 file, or standard output if `path` is None or `-`."""
    if path is None or path == Path("-"):
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        yield sys.stdout
        return
    with atomic_file(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        yield file


def write_json(path: Path, content: Any, *, compact: bool = False) -> None:
    text = json.dumps(content, separators=(",", ":")) if compact else json.dumps(content, indent=2)
    with text_output(path) as file:
        file.write(text + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError:
        raise InputError(f"{path} is missing.") from None
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from None


def write_versioned(
    path: Path, version: int, content: Mapping[str, Any], *, compact: bool = False
) -> None:
    write_json(path, {"format_version": version, **content}, compact=compact)


def read_versioned(path: Path, version: int) -> dict[str, Any]:
    content = read_json(path)
    found = content.pop("format_version", None) if isinstance(content, dict) else None
    check_version(path, found, version)
    return content


def check_version(path: Path, found: object, version: int) -> None:
    if not isinstance(found, int):
        raise InputError(f"{path} has no format version, so nli-jax did not write it.")
    if found != version:
        raise InputError(
            f"{path} has format version {found}, and this release reads version {version}. "
            "Upgrade nli-jax."
        )
