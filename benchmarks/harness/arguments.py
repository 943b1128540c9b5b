"""What the benchmarks' commands share: kinds of argument, and the versions that they record."""

import argparse
import contextlib
import importlib.metadata
import platform
from collections.abc import Callable, Collection


def names_among(known: Collection[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not one of {', '.join(known)}")
        return [name for name in known if name in text.split(",")]

    return names


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in (
        "jax",
        "flax",
        "libtpu",
        "tokamax",
        "torch",
        "transformers",
        "onnxruntime",
        "spacy",
    ):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return found
