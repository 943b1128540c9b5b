"""Imports optional libraries, and names the extra to install if one is missing."""

import importlib
from typing import Any

from parser_port.errors import InputError


def import_extra(module: str, extra: str) -> Any:
    """Returns a module. Raises InputError, naming the package's `extra`, if it is not installed."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f"This needs {module}, which is in the {extra} extra: pip install 'nli-jax[{extra}]'"
        ) from None
