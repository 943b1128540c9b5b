"""Where data is looked for and where caches go."""

import os
from pathlib import Path
from typing import NamedTuple

from parser_port.errors import InputError


class DataFile(NamedTuple):
    """A file, or a member of a zip archive."""

    path: Path
    member: str | None = None


def data_folder() -> Path | None:
    chosen = os.environ.get("NLI_JAX_DATA")
    return Path(chosen).expanduser() if chosen else None


def plain_or_gzipped(path: Path) -> Path | None:
    return next(filter(Path.is_file, (path, path.with_name(f"{path.name}.gz"))), None)


class Release(NamedTuple):
    """A published set of files: `address` has them, and they unpack into `folder`."""

    address: str
    folder: str = ""

    def find(self, name: str) -> DataFile:
        """Looks in NLI_JAX_DATA for the file, plain or gzipped, or for the release's zip."""
        data, archive = data_folder(), self.address.rpartition("/")[2]
        if data:
            for path in (data / self.folder / name, data / name):
                if found := plain_or_gzipped(path):
                    return DataFile(found)
            if archive.endswith(".zip") and (data / archive).is_file():
                return DataFile(data / archive, name)
        wanted = archive if archive.endswith(".zip") else name
        where = (
            f"NLI_JAX_DATA ({data})" if data else "a folder, and set NLI_JAX_DATA to that folder"
        )
        raise InputError(
            f"{Path(name).name} was not found. Get {wanted} from {self.address}, put it in {where}."
        )


def cache_folder() -> Path:
    if chosen := os.environ.get("NLI_JAX_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nli-jax"
