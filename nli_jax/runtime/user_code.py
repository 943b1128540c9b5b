"""Runs the Python files and modules that a user names, which define configs and custom models."""

import contextlib
import importlib
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from parser_port.errors import InputError


@contextlib.contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Puts `folder` last on `sys.path` for a block, so that it cannot hide installed packages."""
    sys.path.append(entry := str(folder.resolve()))
    try:
        yield
    finally:
        sys.path.pop(len(sys.path) - 1 - sys.path[::-1].index(entry))


def run_file(path: Path) -> dict[str, Any]:
    """Runs a Python file, which may import the modules beside it, and returns its globals."""
    with _importing_from(path.parent):
        return runpy.run_path(str(path))


def import_code(name: str) -> None:
    """Runs a file, or imports a module that is installed or in the current folder."""
    path = Path(name).expanduser()
    if name.endswith(".py") and not path.is_file():
        raise InputError(f"--import: there is no file {name} here. Give its path.")
    try:
        if path.is_file():
            run_file(path)
        else:
            with _importing_from(Path.cwd()):
                importlib.import_module(name)
    except Exception as error:  # Any error in the user's code is reported as their mistake.
        raise InputError(
            f"--import={name} failed with {type(error).__name__}: {error}. Give the path of a "
            "Python file, or a module that is installed or in this folder."
        ) from error
