"""Saves and restores checkpoints. Each is a folder with Orbax's arrays and `progress.json`."""

import contextlib
import dataclasses
import itertools
import json
import logging
import os
import shutil
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from nli_jax.training.step import TrainState
from parser_port.errors import InputError
from parser_port.io.storage import atomic_folder, check_version, read_json, write_versioned

logger = logging.getLogger(__name__)
FORMAT_VERSION = 2  # Version 1 has one level of dotted names in place of the tree, and no timing.
_DATA_FILE_BYTES = 2**26  # Several smaller files can be uploaded to a bucket in parallel.
_PROGRESS = "progress.json"


@dataclasses.dataclass
class Progress:
    """Holds the loop's counters. Data position, random keys and schedule follow from `step`."""

    data_digest: str
    step: int = 0
    scored_step: int = 0  # The step of the last dev evaluation.
    best_step: int = 0
    best_score: float | None = None
    scorings_without_gain: int = 0
    unlogged_losses: list[float] = dataclasses.field(default_factory=list)
    seconds: float = 0.0
    compile_seconds: float = 0.0
    timed_seconds: float = 0.0  # Time in steps, without compilation, evaluation or saving.
    timed_rows: int = 0

    @property
    def rows_per_second(self) -> float:
        return self.timed_rows / self.timed_seconds if self.timed_seconds else 0.0


class _DamagedError(Exception):
    """Says why a checkpoint's content is unusable."""


def _by_name(state: Any) -> dict[str, Any]:
    """Flattens `state` to dotted names, which do not depend on Flax's or Optax's classes."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(state)
    }


def _checksum(arrays: dict[str, np.ndarray], progress: dict[str, Any]) -> int:
    checksum = zlib.crc32(json.dumps(progress, sort_keys=True).encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(np.ascontiguousarray(arrays[name]).data, checksum)
    return checksum


def _local_checkpointer() -> Any:
    """Returns a checkpointer that waits for no other host, as each host has the whole state."""
    import orbax.checkpoint as ocp

    index = jax.process_index()
    local = ocp.options.MultiprocessingOptions(primary_host=index, active_processes={index})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=local)
    return ocp.Checkpointer(handler, multiprocessing_options=local)


def _first_line(error: Exception) -> str:
    return (str(error).splitlines() or [type(error).__name__])[0][:200]


def _read_progress(path: Path) -> tuple[dict[str, Any], Any]:
    """Returns the fields of `Progress` and the checksum from the checkpoint at `path`."""
    try:
        values = read_json(path / _PROGRESS)
        version = values.pop("format_version")
    except (InputError, OSError, LookupError, AttributeError, TypeError) as error:
        raise _DamagedError(_first_line(error)) from error
    if version != 1:
        check_version(path, version, FORMAT_VERSION)
    return values, values.pop("checksum", None)


def _require_readable(path: Path) -> None:
    """Raises InputError if reading the checkpoint gives an I/O error, as it may still be intact."""

    def fail(error: OSError) -> None:
        raise error

    try:
        for folder, _, names in os.walk(path, onerror=fail):
            for name in names:
                with Path(folder, name).open("rb") as file:
                    while file.read(_DATA_FILE_BYTES):
                        pass
    except OSError as error:
        raise InputError(
            f"The checkpoint {path} cannot be read now ({error}), and is left as it is. Run the "
            "command again, or move that folder away to resume from the checkpoint before it."
        ) from error


class Checkpoints:
    """Manages a folder of checkpoints, keeping the newest `max_to_keep`, or all if that is 0.

    Orbax's `CheckpointManager` can open the folder.
    """

    def __init__(self, folder: Path, max_to_keep: int = 0):
        self._folder, self._max_to_keep = folder, max_to_keep

    def steps(self) -> list[int]:
        found = (path.name for path in self._folder.glob("*"))
        return sorted(int(name) for name in found if name.isdecimal())

    def save(self, state: TrainState, progress: Progress) -> None:
        """Writes `state`, which is host arrays, and only then deletes the oldest checkpoints."""
        from orbax.checkpoint.args import PyTreeSave

        path, arrays = self._folder / str(progress.step), _by_name(state)
        values = dataclasses.asdict(progress)
        values["checksum"] = _checksum(arrays, values)
        if path.exists():  # A step has only one state, but it can be evaluated later.
            write_versioned(path / _PROGRESS, FORMAT_VERSION, values)
            return
        try:
            with atomic_folder(path) as partial, _local_checkpointer() as checkpointer:
                tree = unflatten_dict(arrays, sep=".")
                saving = PyTreeSave(tree, ocdbt_target_data_file_size=_DATA_FILE_BYTES)
                checkpointer.save(partial / "state", args=saving)
                write_versioned(partial / _PROGRESS, FORMAT_VERSION, values)
        except Exception as error:  # Orbax reports a full disk as a ValueError.
            raise InputError(
                f"The checkpoint {path} could not be written ({_first_line(error)}). The earlier "
                "ones are kept. If the disk is full, free some space; the same command resumes."
            ) from error
        # CheckpointManager's retention does not fit. It prunes only in its own save, whose items
        # are folders, so progress.json would miss the atomic commit. It also deletes in place, so a
        # kill could leave half a checkpoint under a step's name. Renaming first prevents that.
        for step in self.steps()[: -self._max_to_keep]:
            shutil.rmtree((self._folder / str(step)).rename(self._folder / f".{step}.old.partial"))

    def restore(self, abstract: TrainState) -> tuple[TrainState, Progress] | None:
        """Returns the newest intact checkpoint as host arrays shaped like `abstract`, or None.

        Newer checkpoints that are damaged are renamed to `STEP.unreadable-N`, and never deleted.
        """
        damaged = {}
        for step in reversed(self.steps()):
            try:
                restored = self._read(self._folder / str(step), abstract)
            except _DamagedError as error:
                _require_readable(self._folder / str(step))
                damaged[step] = str(error)
                continue
            self._set_aside(damaged, f"using step {step}'s")
            return restored
        if any((self._folder / str(step) / _PROGRESS).exists() for step in damaged):
            reasons = "; ".join(f"step {step}: {why}" for step, why in damaged.items())
            raise InputError(
                f"No checkpoint in {self._folder} can be read ({reasons}). The best model so far "
                "is untouched. Remove that folder to train from the start."
            )
        self._set_aside(damaged, "starting anew")  # The first upload was interrupted.
        return None

    def _set_aside(self, damaged: dict[int, str], instead: str) -> None:
        for step, why in damaged.items():
            names = (self._folder / f"{step}.unreadable-{n}" for n in itertools.count(1))
            kept = (self._folder / str(step)).rename(next(n for n in names if not n.exists()))
            logger.warning(
                "The checkpoint of step %d is damaged (%s); %s. It is kept as %s.",
                *(step, why, instead, kept.name),
            )

    def newest_progress(self) -> Progress | None:
        """Returns the newest checkpoint's progress, without reading or verifying its arrays."""
        for step in reversed(self.steps()):
            with contextlib.suppress(_DamagedError, TypeError):
                return Progress(**_read_progress(self._folder / str(step))[0])
        return None

    def _read(self, path: Path, abstract: TrainState) -> tuple[TrainState, Progress]:
        from orbax.checkpoint.args import PyTreeRestore

        (values, checksum), target = _read_progress(path), _by_name(abstract)
        try:
            with _local_checkpointer() as checkpointer:
                tree = checkpointer.restore((path / "state").resolve(), args=PyTreeRestore())
        except MemoryError:
            raise
        except Exception as error:  # Orbax reports unreadable arrays as a bare Exception.
            raise _DamagedError(_first_line(error)) from error
        arrays = _by_name(tree)  # Both format versions give the same names.
        # An earlier release saved some counters as scalars, which Orbax restores in a wider dtype.
        for name in arrays.keys() & target.keys():
            if np.isscalar(arrays[name]):
                arrays[name] = np.asarray(arrays[name], target[name].dtype)
        if checksum != _checksum(arrays, values):
            raise _DamagedError("its checksum is wrong")
        if jax.tree.map(np.shape, arrays) != {name: a.shape for name, a in target.items()}:
            raise _DamagedError("its arrays are another model's")
        leaves = [arrays[name] for name in target]
        return jax.tree.unflatten(jax.tree.structure(abstract), leaves), Progress(**values)
