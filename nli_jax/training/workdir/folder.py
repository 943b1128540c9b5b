"""Locks a run's folder, checks that it belongs to the config, and syncs it with a bucket."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
from ml_collections import ConfigDict

from nli_jax.config import ADDED_FIELDS, FORMER_DEFAULTS, flatten, settings_digest
from nli_jax.runtime import hosts
from nli_jax.runtime.buckets import COMPLETION_MARKERS, Mirror, is_remote
from nli_jax.runtime.workdir_paths import WorkdirPaths
from nli_jax.training.start_digests import MODEL_CODE, changed_fields, start_digests
from nli_jax.training.workdir.checkpoints import Checkpoints, Progress
from nli_jax.training.workdir.former_defaults import as_released, new_defaults
from nli_jax.training.workdir.lease import lease
from nli_jax.training.workdir.start import Start, read_start, write_start
from parser_port.errors import InputError
from parser_port.folder import WEIGHTS
from parser_port.io.storage import atomic_folder, move_files, read_versioned, write_versioned

FORMAT_VERSION = 1
# A resumed run may change these fields.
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
_READ_OPTION_FIELDS = ("data.columns", "data.encoding", "data.labels")
# A run that ran out of memory before its first save may restart with other values for these.
_MAY_CHANGE_UNTIL_SAVED = ("train.batch_size", "train.micro_batches", "train.rematerialize")


def default_workdir(config_name: str, config: ConfigDict) -> Path:
    """Returns `runs/NAME-HASH`, where the hash identifies the config's settings."""
    return Path("runs", f"{config_name}-{settings_digest(config.to_dict())[:8]}")


def workdir_to_resume(config_name: str, config: ConfigDict) -> Path:
    """Returns the default workdir, or that of a run begun under the config's former defaults."""
    present, values = default_workdir(config_name, config), config.to_dict()
    earlier = default_workdir(config_name, ConfigDict(as_released(values, new_defaults(values))))
    is_resumed = not present.exists() and Workdir(earlier).skipped_defaults(values)
    return earlier if is_resumed else present


class Workdir(WorkdirPaths):
    """Manages a run's folder, which may be local or in a bucket.

    Its paths are always local. For a bucket they point into a copy, which `upload` pushes back.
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
        """Locks the workdir. Raises InputError if it is in use or holds another config's run."""
        with contextlib.ExitStack() as held:

            def enter() -> None:
                held.enter_context(self._lock())
                if self._mirror:
                    self._mirror.pull()
                self._require_same_run(config)
                self._remove_unfinished_writes()

            hosts.on_process_zero(enter)
            yield

    def inspect(self, config: Mapping[str, Any]) -> tuple[Path | None, Progress | None]:
        """Checks the workdir against `config` as `claim` does, but without locking or writing.

        Returns the local model folder to resume with and the newest progress. Either may be None.
        """
        if self._mirror:
            self._mirror.pull(
                names=(self.config.name, self.start.name, self.metrics.name, *COMPLETION_MARKERS)
            )
        else:
            self._require_writable()
        self._require_same_run(config)
        model = self.model if self._is_resumable() and not self._mirror else None
        return model, Checkpoints(self.checkpoints).newest_progress()

    def _require_writable(self) -> None:
        nearest = next(filter(Path.exists, (self.path, *self.path.absolute().parents)))
        if not nearest.is_dir():
            raise InputError(f"The workdir {self} cannot be made: {nearest} is a file.")
        if not os.access(nearest, os.W_OK):
            raise InputError(f"The workdir {self} cannot be written: {nearest} is read-only.")

    def _is_resumable(self) -> bool:
        """Says whether there is a checkpoint, without which the model folder may be stale."""
        return self.model.exists() and self._has_checkpoints()

    def save_model_description(self, save: Callable[[Path], None]) -> None:
        """Calls `save` to write the model folder without weights, unless the run is resuming."""
        if self._is_resumable():
            return
        (self.model / WEIGHTS).unlink(missing_ok=True)
        with atomic_folder(scratch := self.scratch(self.model)) as folder:
            save(folder)
        move_files(scratch, self.model)

    def resumed_model_folder(self) -> Path | None:
        """Returns the model folder that existing checkpoints belong to, or None in a new run."""
        if not hosts.on_process_zero(self._is_resumable):
            return None
        if self._mirror and not hosts.is_process_zero():
            self._mirror.pull(self.model.name)
        return self.model

    def _has_checkpoints(self) -> bool:
        return bool(Checkpoints(self.checkpoints).steps())

    def uses_dev_by_row(self) -> bool:
        """Says whether the run here began under the old data rules, `DataSettings.dev_by_row`."""
        return self._has_checkpoints() and read_start(self).dev_by_row

    def skipped_defaults(self, config: Mapping[str, Any]) -> list[str]:
        """Returns the fields whose new default in `config` came after the run here began."""
        return self._fields_it_predates(config) if self._has_checkpoints() else []

    def upload(self) -> None:
        """Pushes the local copy to the bucket. Does nothing for a local workdir."""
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
        if not self.config.exists():  # Without a config, the files may not be a run's.
            return
        for folder in (self.path, self.checkpoints, self.model, self.predictions):
            for path in folder.glob(".*.partial"):
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def save_config(self, config: Mapping[str, Any]) -> None:
        """Writes `config.json`, and `start.json` unless a resumed run already has that file."""
        write_versioned(self.config, FORMAT_VERSION, config)
        is_resuming = self._has_checkpoints()
        if not (is_resuming and self.start.exists()):
            digests = start_digests(config, download=not is_resuming)
            write_start(self, Start(digests, dev_by_row=is_resuming))

    def _fields_it_predates(self, config: Mapping[str, Any]) -> list[str]:
        """Returns the fields that have a new default in `config`, which the run here never had."""
        if not self.config.exists():
            return []
        saved = flatten(read_versioned(self.config, FORMAT_VERSION))
        # `dev_by_row` marks an earlier release's run. A later run with a former default chose it.
        unchosen = FORMER_DEFAULTS.items() if read_start(self).dev_by_row else ()
        return [f for f in new_defaults(config) if f not in saved or (f, saved[f]) in unchosen]

    def changes_read_options(self, config: Mapping[str, Any]) -> bool:
        """Says whether `config` has other data columns, encoding or labels than the saved one."""
        if not self.config.exists():
            return False
        saved, wanted = flatten(read_versioned(self.config, FORMAT_VERSION)), flatten(config)
        return any(saved.get(field, "") != wanted.get(field, "") for field in _READ_OPTION_FIELDS)

    def _require_same_run(self, config: Mapping[str, Any]) -> None:
        """Raises InputError unless the workdir is unused, or holds a run that `config` resumes."""
        if not self.config.exists():
            outputs = self.metrics, self.checkpoints, self.model, self.predictions, self.results
            for path in outputs:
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
        saved_digests = read_start(self).digests if self._has_checkpoints() else {}
        # An unfinished run resumes without waiting for the network to compare its sources.
        digests = start_digests(config, download=self.results.exists()) if saved_digests else {}
        moved = [field for field, digest in digests.items() if saved_digests.get(field) == digest]
        may_change = [*_MAY_CHANGE, *_READ_OPTION_FIELDS, *moved]
        may_change += () if has_saved else _MAY_CHANGE_UNTIL_SAVED
        if self._has_checkpoints() or not has_saved:  # Else a restart would replace its model.
            may_change += self._fields_it_predates(config)
        differences = [
            f"  {field}: {saved.get(field, 'absent')!r} there, {wanted.get(field, 'absent')!r} now"
            for field in sorted(saved.keys() | wanted.keys())
            if saved.get(field) != wanted.get(field) and field not in may_change
        ]
        if differences:
            lines = [f"The workdir {self} holds a run with a different config:", *differences]
            raise InputError("\n".join([*lines, "Use those settings, or another workdir."]))
        for field in changed_fields(saved_digests, digests):
            what = (
                f"The code of the model {wanted['model.name']}"
                if field == MODEL_CODE
                else f"What {field} names, {wanted[field]},"
            )
            raise InputError(
                f"{what} has changed since the run in {self} began. Start anew with another "
                "--workdir (in a sweep, --runs), or restore it to resume."
            )
