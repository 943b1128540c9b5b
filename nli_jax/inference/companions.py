"""Ties a model's weights to the vocabulary, vectors and parser that they were trained with."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from parser_port.errors import InputError
from parser_port.io.storage import read_json

_KEY = "companions"
_FILES = (
    *("words.json", "vectors.json", "vectors.npy", "tokenizer.json"),
    *("parser/parser.json", "parser/weights.safetensors"),
)
_SAMPLE_BYTES = 2**20


def _digest(path: Path) -> str:
    """A quick hash of a file.

    JSON may be laid out anew. A table is too large to read at each load: its ends stand in.
    """
    if path.suffix == ".json":
        content = json.dumps(read_json(path), sort_keys=True).encode()
    else:
        with path.open("rb") as file:
            content = file.read(_SAMPLE_BYTES)
            file.seek(max(0, path.stat().st_size - _SAMPLE_BYTES))
            content += file.read()
    return hashlib.sha256(content).hexdigest()[:16]


def describe_companions(folder: Path) -> dict[str, str]:
    """The metadata for the weights of `folder`."""
    present = [name for name in _FILES if (folder / name).is_file()]
    return {_KEY: json.dumps({name: _digest(folder / name) for name in present})}


def require_companions(folder: Path, metadata: Mapping[str, str]) -> None:
    for name, digest in json.loads(metadata.get(_KEY, "{}")).items():
        if name in _FILES and _digest(folder / name) != digest:
            raise mismatch(folder / name)


def mismatch(path: Path) -> InputError:
    return InputError(
        f"{path} is not the one that this model's weights were trained with. Copy the whole "
        "model folder again."
    )
