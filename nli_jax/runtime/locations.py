"""Locates the data folder, the cache folder and the files of published data sets."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from nli_jax.runtime.downloads import download
from nli_jax.runtime.workdir_paths import NAMES
from parser_port.errors import InputError


class DataFile(NamedTuple):
    """The location of a data file: its path, and its name in the archive if the path is a zip."""

    path: Path
    member: str | None = None


def data_folder() -> Path | None:
    """Returns the folder that NLI_JAX_DATA names, or None if the variable is not set."""
    chosen = os.environ.get("NLI_JAX_DATA")
    return Path(chosen).expanduser() if chosen else None


def cache_folder() -> Path:
    """Returns the folder that NLI_JAX_CACHE names, by default ~/.cache/nli-jax."""
    if chosen := os.environ.get("NLI_JAX_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nli-jax"


def plain_or_gzipped(path: Path) -> Path | None:
    """Returns whichever of `path` and `path`.gz is a file, preferring `path`, or else None."""
    return next(filter(Path.is_file, (path, path.with_name(f"{path.name}.gz"))), None)


class Release(NamedTuple):
    """A published file or zip at `address`, which users may have unpacked into `folder`.

    If it is not `downloadable`, `address` only tells the user where to get it. `mirrors` are tried
    after `address`, and must match the same checksum.
    """

    address: str
    sha256: str | None = None
    folder: str = ""
    downloadable: bool = True
    mirrors: tuple[str, ...] = ()

    @property
    def _file_name(self) -> str:
        return self.address.rpartition("/")[2]

    def _inside(self, folder: Path, name: str) -> DataFile:
        return DataFile(folder / self._file_name, name if self.address.endswith(".zip") else None)

    def in_data_folder(self, name: str) -> DataFile | None:
        """Returns the file `name` from NLI_JAX_DATA (plain, gzipped or in the zip), or None."""
        if (data := data_folder()) is None:
            return None
        if found := plain_or_gzipped(data / self.folder / name) or plain_or_gzipped(data / name):
            return DataFile(found)
        packed = self._inside(data, name)
        return packed if self.downloadable and packed.path.is_file() else None

    def downloaded(self, name: str) -> DataFile | None:
        """Returns the file `name` from an earlier download of the release, or None."""
        file = self._inside(cache_folder() / "downloads", name)
        return file if self.downloadable and file.path.is_file() else None

    def find(self, name: str) -> DataFile:
        """Returns the file `name` from NLI_JAX_DATA, an earlier download, or a new download."""
        if found := self.in_data_folder(name) or self.downloaded(name):
            return found
        data = data_folder()
        place = f"in NLI_JAX_DATA ({data})" if data else "in a folder, and set NLI_JAX_DATA to it"
        if not self.downloadable:
            raise InputError(f"{name} was not found. Get it from {self.address}, put it {place}.")
        file = self._inside(cache_folder() / "downloads", name)
        errors = []
        for address in (self.address, *self.mirrors):
            try:
                download(address, self.sha256, file.path)
                return file
            except InputError as error:
                errors.append(error)
        raise InputError(
            f"{self._file_name} could not be downloaded: {errors[0]}. Run the command again, or "
            f"get the file from {self.address} and put it {place}."
        ) from errors[0]


def portable(value: Any) -> Any:
    """Shortens an absolute path to a hub name or a base name. Other values are left unchanged."""
    if not isinstance(value, str) or not value.startswith(("/", "~/")):
        return value
    if cached := re.search(r"/models--([^/]+)/snapshots/", value):
        return cached[1].replace("--", "/")
    path = Path(value)
    return path.parent.name if path.name == NAMES.model.name else path.name
