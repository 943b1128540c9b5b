"""Where data is looked for and where caches go."""

import os
from pathlib import Path
from typing import NamedTuple

from parser_port.errors import InputError


class DataFile(NamedTuple):
    """A file, or a member of a zip archive."""

    path: Path
    member: str | None = None


class Release(NamedTuple):
    """A published set of files: `address` has them, and they unpack into `folder`."""

    address: str
    folder: str

    def find(self, name: str) -> DataFile:
        """Looks in NLI_JAX_DATA for the file, plain or gzipped, or for the release's zip."""
        root = os.environ.get("NLI_JAX_DATA")
        archive = self.address.rpartition("/")[2]
        if root:
            data = Path(root).expanduser()
            for path in (data / self.folder / name, data / name):
                for candidate in (path, path.with_name(f"{path.name}.gz")):
                    if candidate.is_file():
                        return DataFile(candidate)
            if archive.endswith(".zip") and (data / archive).is_file():
                return DataFile(data / archive, name)
        where = (
            f"NLI_JAX_DATA ({root})" if root else "a folder, and set NLI_JAX_DATA to that folder"
        )
        wanted = archive if archive.endswith(".zip") else Path(name).name
        raise InputError(
            f"{Path(name).name} was not found. Get {wanted} from {self.address}, put it in {where}."
        )


def cache_folder() -> Path:
    if chosen := os.environ.get("NLI_JAX_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nli-jax"
