"""Reads AllenNLP's `model.tar.gz`, packed or unpacked, without extracting anything to disk."""

import dataclasses
import io
import json
import tarfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from parser_port.errors import InputError
from parser_port.io.storage import refuse_lfs_pointer
from parser_port.io.torch_files import read_torch_file
from parser_port.lexicon import PADDING, UNKNOWN, Index


@dataclasses.dataclass
class Archive:
    """Holds an AllenNLP model's config, weights and vocabularies (which it calls namespaces)."""

    path: Path
    config: dict[str, Any]
    tensors: dict[str, np.ndarray]
    namespaces: dict[str, list[str]]

    def entries(self, namespace: str) -> list[str]:
        """Returns the lines of a namespace's vocabulary file."""
        if namespace not in self.namespaces:
            raise InputError(f"{self.path} has no vocabulary/{namespace}.txt.")
        return self.namespaces[namespace]

    def index(self, namespace: str) -> Index:
        """Returns a vocabulary as an `Index`, adding as id 0 the padding that its file omits."""
        if UNKNOWN not in self.entries(namespace):
            raise InputError(f"vocabulary/{namespace}.txt in {self.path} has no {UNKNOWN}.")
        return Index([PADDING, *self.entries(namespace)])


def read_archive(path: Path) -> Archive:
    """Reads an AllenNLP tar file or folder. Raises InputError if it is incomplete or damaged."""
    files = _read_folder(path) if path.is_dir() else _read_tar(path)
    for name in ("config.json", "weights.th"):
        if name not in files:
            raise InputError(f"{path} is not an AllenNLP archive: it has no {name}.")
    try:
        config = json.loads(files["config.json"])
        namespaces = {
            PurePosixPath(name).stem: _entries(content.decode())
            for name, content in files.items()
            if name.startswith("vocabulary/")
        }
    except ValueError as error:
        raise InputError(f"The config or vocabulary in {path} is damaged: {error}") from None
    if not isinstance(config, dict) or not isinstance(config.get("model"), dict):
        raise InputError(f"config.json in {path} describes no model.")
    tensors = read_torch_file(io.BytesIO(files["weights.th"]), f"weights.th in {path}")
    return Archive(path, config, tensors, namespaces)


def _entries(text: str) -> list[str]:
    lines = text.removesuffix("\n").split("\n")
    return [line.removesuffix("\r").replace("@@NEWLINE@@", "\n") for line in lines]


def _is_needed(name: PurePosixPath) -> bool:
    return str(name) in ("config.json", "weights.th") or (
        str(name.parent) == "vocabulary" and name.suffix == ".txt" and name.name[0] != "."
    )


def _read_folder(path: Path) -> dict[str, bytes]:
    names = [file.relative_to(path).as_posix() for file in [*path.glob("*"), *path.glob("*/*")]]
    return {name: (path / name).read_bytes() for name in names if _is_needed(PurePosixPath(name))}


def _read_tar(path: Path) -> dict[str, bytes]:
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    refuse_lfs_pointer(path)
    files = {}
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                name = PurePosixPath(member.name)
                if name.is_absolute() or ".." in name.parts or member.issym() or member.islnk():
                    raise InputError(f"{path} has a link, or a member outside its folder: {name}.")
                if _is_needed(name) and (file := archive.extractfile(member)):
                    files[str(name)] = file.read()
            # Reading to the end makes gzip compare its checksum.
            while archive.fileobj and archive.fileobj.read(2**20):
                pass
    except (tarfile.TarError, EOFError, zlib.error, OSError) as error:
        reason = str(error).splitlines()[0].rstrip(":")
        raise InputError(
            f"{path} is not a tar archive, or is damaged or cut short: {reason}"
        ) from None
    return files
