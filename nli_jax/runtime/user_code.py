"""Runs the Python files and modules that a user names: configs, and models of their own."""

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
    """The folder comes last, so that a file in it cannot hide an installed package."""
    sys.path.append(entry := str(folder.resolve()))
    try:
        yield
    finally:
        sys.path.pop(len(sys.path) - 1 - sys.path[::-1].index(entry))


def run_file(path: Path) -> dict[str, Any]:
    """The names that the file defines. It may import the modules beside it."""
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
    except Exception as error:  # It is the user's code, so any error is theirs to mend.
        raise InputError(
            f"--import={name} failed with {type(error).__name__}: {error}. Give the path of a "
            "Python file, or a module that is installed or in this folder."
        ) from error
