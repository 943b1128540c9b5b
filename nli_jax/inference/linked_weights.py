"""Lets a cached model folder read its weights from a Transformers folder, without a copy."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from parser_port.io.storage import read_json, write_json
from parser_port.io.torch_files import read_torch_file
from parser_port.io.weights import Source, read_arrays

_LINK = "linked.json"


def read_tensors(files: Sequence[Path]) -> dict[str, np.ndarray]:
    """Reads every tensor of some safetensors or PyTorch files."""
    readers = (read_arrays if file.suffix == ".safetensors" else read_torch_file for file in files)
    return {n: a for file, read in zip(files, readers, strict=True) for n, a in read(file).items()}


def link_weights(folder: Path, files: Sequence[Path], sources: Mapping[str, Source]) -> None:
    """Records in a model folder which tensor of `files` fills each of the model's variables."""
    write_json(folder / _LINK, {"files": [str(f.absolute()) for f in files], "sources": sources})


def is_linked(folder: Path) -> bool:
    return (folder / _LINK).is_file()


def linked_files(folder: Path) -> list[Path]:
    return list(map(Path, read_json(folder / _LINK)["files"]))


def read_linked(folder: Path) -> dict[str, np.ndarray]:
    """Returns the float32 weights that a model folder links to, by the names of its variables."""
    tensors, sources = read_tensors(linked_files(folder)), read_json(folder / _LINK)["sources"]
    return {
        name: np.asarray(tensors[source].T if transposed else tensors[source], np.float32)
        for name, (source, transposed) in sources.items()
    }
