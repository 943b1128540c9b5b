"""A biaffine dependency parser and its tagger in Flax. The public names are those in `__all__`."""

import importlib
from typing import TYPE_CHECKING, Any

from parser_port.errors import InputError

if TYPE_CHECKING:
    from parser_port.folder import load
    from parser_port.parser import Parse, Parser

__all__ = ["InputError", "Parse", "Parser", "load"]

# Imported on first use, so that `--help` does not wait for JAX.
_MODULES = {"load": "folder", "Parse": "parser", "Parser": "parser"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
