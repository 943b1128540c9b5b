"""Reads and writes folders in cloud storage (`gs://`, `s3://`, `az://`) through local copies."""

import atexit
import contextlib
import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from nli_jax.runtime.workdir_paths import NAMES
from parser_port.errors import InputError

# A bucket cannot rename a folder atomically. So these marker files are uploaded last and removed
# first, and a folder that has one is complete.
COMPLETION_MARKERS = ("model.json", "parser.json", "progress.json", NAMES.results.name)
_SCHEMES = ("gs://", "s3://", "az://")
_CHUNK_BYTES = 2**24
_UPLOADS_AT_ONCE = 8


def is_remote(location: object) -> bool:
    return bool(re.match(r"[A-Za-z][\w+.-]+://", str(location)))


def remote_path(location: object) -> Any:
    """Returns a bucket URL as an `etils.epath.Path`, or raises InputError for an unknown scheme."""
    # Where TensorFlow is installed, epath would go through it, and it has no s3:// or az://.
    os.environ.setdefault("EPATH_USE_TF", "false")
    from etils import epath

    if not str(location).startswith(_SCHEMES):
        raise InputError(f"{location} is neither a folder nor in {', '.join(_SCHEMES)}.")
    return epath.Path(str(location))


@contextlib.contextmanager
def storage_errors(location: object) -> Iterator[None]:
    """Turns the errors of any storage library into an `InputError` that names the location."""
    try:
        yield
    except InputError:
        raise
    except ImportError as error:
        raise InputError(
            f"{location} needs a package that is not installed ({error}). "
            "For gs://, pip install 'nli-jax[gcs]'."
        ) from None
    except Exception as error:
        raise InputError(f"{location} could not be read or written: {error}") from error


def _files(folder: Any) -> Iterator[Any]:
    for child in folder.iterdir() if folder.exists() else ():
        # A bucket's listing can hold a placeholder for the folder itself, named or unnamed.
        is_placeholder = child == folder or (child.name == folder.name and not child.exists())
        if not is_placeholder and not child.name.startswith("."):
            yield from _files(child) if child.is_dir() else [child]


def _copy(source: Any, target: Any) -> None:
    partial = target.with_name(f".{target.name}.partial")  # A failed upload may leave a fragment.
    with source.open("rb") as reader, partial.open("wb") as writer:
        shutil.copyfileobj(reader, writer, _CHUNK_BYTES)
    partial.replace(target)


def _seals_last(name: Path) -> tuple[bool, int]:
    return (True, -len(name.parts)) if name.name in COMPLETION_MARKERS else (False, 0)


class Mirror:
    """A temporary local copy of a bucket's folder, which is deleted when the process exits."""

    def __init__(self, location: object):
        self.remote = remote_path(location)
        self.local = Path(tempfile.mkdtemp(prefix="nli-jax-"))
        atexit.register(shutil.rmtree, self.local, ignore_errors=True)
        self._uploaded: dict[Path, tuple[int, ...]] = {}

    def _stamp(self, name: Path) -> tuple[int, ...]:
        status = (self.local / name).stat()
        return status.st_ino, status.st_mtime_ns, status.st_size

    def pull(self, folder: str = "", names: Collection[str] = ()) -> None:
        """Downloads the files under `folder`, or only the files that have one of these `names`."""
        with storage_errors(self.remote):
            for file in (f for f in _files(self.remote / folder) if not names or f.name in names):
                name = Path(*file.parts[len(self.remote.parts) :])
                (self.local / name).parent.mkdir(parents=True, exist_ok=True)
                _copy(file, self.local / name)
                self._uploaded[name] = self._stamp(name)

    def push(self, before_each_write: Callable[[], None]) -> None:
        """Uploads changed files and deletes removed ones. `before_each_write` may raise to stop."""
        present = (file.relative_to(self.local) for file in _files(self.local))
        stamps = {name: self._stamp(name) for name in present}
        changed = [name for name, stamp in stamps.items() if stamp != self._uploaded.get(name)]

        def upload(name: Path) -> None:
            before_each_write()
            _copy(self.local / name, self.remote / name)
            self._uploaded[name] = stamps[name]

        def stage(name: Path) -> tuple[bool, bool, int]:
            # The config goes first, since it is what marks the folder as a workdir.
            return name != NAMES.config, *_seals_last(name)

        with storage_errors(self.remote), ThreadPoolExecutor(_UPLOADS_AT_ONCE) as pool:
            for _, names in itertools.groupby(sorted(changed, key=stage), stage):
                list(pool.map(upload, names))
            for name in sorted(self._uploaded.keys() - stamps, key=_seals_last, reverse=True):
                before_each_write()
                (self.remote / name).unlink(missing_ok=True)
                del self._uploaded[name]


def download_model(location: object) -> Path:
    """Downloads a model folder, or only the model of a workdir, and returns the local copy."""
    mirror = Mirror(location)
    with storage_errors(location):
        mirror.pull(NAMES.model.name if (mirror.remote / NAMES.model.name).exists() else "")
    if not any(mirror.local.iterdir()):
        raise InputError(f"There is no model at {location}.")
    return mirror.local
