"""A run's folder, and the rule that it belongs to one config."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
from ml_collections import ConfigDict

from nli_jax.config import ADDED_FIELDS, flatten, settings_digest
from nli_jax.runtime import hosts
from nli_jax.runtime.buckets import SEALS, Mirror, is_remote
from nli_jax.runtime.workdir_paths import WorkdirPaths
from nli_jax.training.start_digests import MODEL_CODE, changed_fields, start_digests
from nli_jax.training.workdir.checkpoints import Checkpoints, Progress
from nli_jax.training.workdir.lease import lease
from nli_jax.training.workdir.start import Start, read_start, write_start
from parser_port.errors import InputError
from parser_port.folder import WEIGHTS
from parser_port.io.storage import atomic_folder, move_files, read_versioned, write_versioned

FORMAT_VERSION = 1
_MAY_CHANGE = (
    "train.epochs",
    "train.max_steps",
    "train.patience",
    "train.log_every",
    "train.checkpoint_every",
    "train.checkpoint_minutes",
    "train.keep_checkpoints",
    "train.steps_per_call",
    "train.profile_steps",
)
# These say how to read the data. The pairs that result must stay the same, which is checked later.
READ_OPTION_FIELDS = ("data.columns", "data.encoding", "data.labels")
# A run that filled its device before it saved anything may start again with less.
_MAY_CHANGE_UNTIL_SAVED = ("train.batch_size", "train.micro_batches", "train.rematerialize")


def default_workdir(config_name: str, config: ConfigDict) -> Path:
    return Path("runs", f"{config_name}-{settings_digest(config.to_dict())[:8]}")


class Workdir(WorkdirPaths):
    """A workdir in use: its lock, its config, and its way to a bucket.

    Its paths are always local. For a bucket they are a copy's, which `upload` keeps in step.
    """

    def __init__(self, location: str | os.PathLike[str]):
        self._location = location
        self._mirror = Mirror(location) if is_remote(location) else None
        super().__init__(self._mirror.local if self._mirror else Path(location).expanduser())
        self._confirm_lock: Callable[[], None] = lambda: None

    def __str__(self) -> str:
        return str(self._location)

    @contextlib.contextmanager
    def claim(self, config: Mapping[str, Any]) -> Iterator[None]:
        """Keeps other runs out, once it is known that the folder is free or this config's."""
        with contextlib.ExitStack() as held:

            def enter() -> None:
                held.enter_context(self._lock())
                if self._mirror:
                    self._mirror.pull()
                self._check(config)
                self._remove_unfinished_writes()

            hosts.on_process_zero(enter)
            yield

    def inspect(self, config: Mapping[str, Any]) -> tuple[Path | None, Progress | None]:
        """Checks as `claim` does, but writes nothing. Gives a local model, and the progress."""
        if self._mirror:
            self._mirror.pull(names=(self.config.name, self.start.name, self.metrics.name, *SEALS))
        else:
            self._require_writable()
        self._check(config)
        begun = self.model if self._has_begun() and not self._mirror else None
        return begun, Checkpoints(self.checkpoints).newest_progress()

    def _require_writable(self) -> None:
        nearest = next(filter(Path.exists, (self.path, *self.path.absolute().parents)))
        if not nearest.is_dir():
            raise InputError(f"The workdir {self} cannot be made: {nearest} is a file.")
        if not os.access(nearest, os.W_OK):
            raise InputError(f"The workdir {self} cannot be written: {nearest} is read-only.")

    def _has_begun(self) -> bool:
        """Whether there is a checkpoint. Before one, the model folder may be of other data."""
        return self.model.exists() and self._has_checkpoints()

    def describe_model(self, save: Callable[[Path], None]) -> None:
        """Has `save` write the model folder but for its weights, unless the run has begun."""
        if self._has_begun():
            return
        (self.model / WEIGHTS).unlink(missing_ok=True)
        with atomic_folder(scratch := self.scratch(self.model)) as folder:
            save(folder)
        move_files(scratch, self.model)

    def begun_model(self) -> Path | None:
        """The model folder that an earlier run's checkpoints belong to."""
        if not hosts.on_process_zero(self._has_begun):
            return None
        if self._mirror and not hosts.is_process_zero():
            self._mirror.pull(self.model.name)
        return self.model

    def _has_checkpoints(self) -> bool:
        return bool(Checkpoints(self.checkpoints).steps())

    def holds_dev_by_row(self) -> bool:
        """Says whether the run here has begun, with the data rules of `DataSettings.dev_by_row`."""
        return self._has_checkpoints() and read_start(self).dev_by_row

    def upload(self) -> None:
        if self._mirror:
            self._mirror.push(before_each_write=self._confirm_lock)

    @contextlib.contextmanager
    def _lock(self) -> Iterator[None]:
        refusal = f"Another run is using the workdir {self}."
        if self._mirror:
            with lease(self._mirror.remote / self.lock.name, refusal) as self._confirm_lock:
                yield
            return
        self._require_writable()
        created = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.lock)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(refusal) from None
        try:
            yield
        finally:
            lock.release()
            if created and not self.config.exists():  # A run that never began leaves nothing.
                with contextlib.suppress(OSError):
                    Path(lock.lock_file).unlink(missing_ok=True)
                    self.path.rmdir()

    def _remove_unfinished_writes(self) -> None:
        if not self.config.exists():  # Until then the folder may be anybody's.
            return
        for folder in (self.path, self.checkpoints, self.model, self.predictions):
            for path in folder.glob(".*.partial"):
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def save_config(self, config: Mapping[str, Any]) -> None:
        """Writes the config, and the hashes of what the run starts from unless they are known."""
        write_versioned(self.config, FORMAT_VERSION, config)
        begun = self._has_checkpoints()
        if not (begun and self.start.exists()):
            write_start(self, Start(start_digests(config, download=not begun), dev_by_row=begun))

    def reads_data_otherwise(self, config: Mapping[str, Any]) -> bool:
        """Says whether `config` changes one of the saved config's `READ_OPTION_FIELDS`."""
        if not self.config.exists():
            return False
        saved, wanted = flatten(read_versioned(self.config, FORMAT_VERSION)), flatten(config)
        return any(saved.get(field, "") != wanted.get(field, "") for field in READ_OPTION_FIELDS)

    def _check(self, config: Mapping[str, Any]) -> None:
        if not self.config.exists():
            for path in (
                self.metrics,
                self.checkpoints,
                self.model,
                self.predictions,
                self.results,
            ):
                if path.exists():
                    raise InputError(
                        f"{self} holds {path.name} but no {self.config.name}, so it is not a run "
                        "that can resume, and its files are left alone. Choose another workdir."
                    )
            return
        added = flatten(ADDED_FIELDS)
        saved = added | flatten(read_versioned(self.config, FORMAT_VERSION))
        wanted = added | flatten(config)
        has_saved = (self.model / WEIGHTS).exists() or self._has_checkpoints()
        began_from = read_start(self).digests if self._has_checkpoints() else {}
        # A run that is under way does not wait for the network to compare its sources.
        sources = start_digests(config, download=self.results.exists()) if began_from else {}
        moved = [field for field, digest in sources.items() if began_from.get(field) == digest]
        may_change = [*_MAY_CHANGE, *READ_OPTION_FIELDS, *moved]
        may_change += () if has_saved else _MAY_CHANGE_UNTIL_SAVED
        differences = [
            f"  {field}: {saved.get(field, 'absent')!r} there, {wanted.get(field, 'absent')!r} now"
            for field in sorted(saved.keys() | wanted.keys())
            if saved.get(field) != wanted.get(field) and field not in may_change
        ]
        if differences:
            lines = [f"The workdir {self} holds a run with a different config:", *differences]
            raise InputError("\n".join([*lines, "Use those settings, or another workdir."]))
        for field in changed_fields(began_from, sources):
            what = (
                f"The code of the model {wanted['model.name']}"
                if field == MODEL_CODE
                else f"What {field} names, {wanted[field]},"
            )
            raise InputError(
                f"{what} has changed since the run in {self} began. Start anew with another "
                "--workdir (in a sweep, --runs), or restore it to resume."
            )
