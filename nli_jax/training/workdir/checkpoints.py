"""Checkpoints: a folder for each step, with Orbax's arrays and the loop's progress."""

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
_DATA_FILE_BYTES = 2**26  # So that a bucket gets several files, side by side.
_PROGRESS = "progress.json"


@dataclasses.dataclass
class Progress:
    """The loop's memory. Data position, random keys and learning rate follow from `step`."""

    data_digest: str
    step: int = 0
    scored_step: int = 0
    best_step: int = 0
    best_score: float | None = None
    scorings_without_gain: int = 0
    unlogged_losses: list[float] = dataclasses.field(default_factory=list)
    seconds: float = 0.0
    compile_seconds: float = 0.0
    timed_seconds: float = 0.0  # Of steps alone: no compilation, scoring or saving.
    timed_rows: int = 0

    @property
    def rows_per_second(self) -> float:
        return self.timed_rows / self.timed_seconds if self.timed_seconds else 0.0


class _DamagedError(Exception):
    pass


def _by_name(state: Any) -> dict[str, Any]:
    """A state's arrays under dotted names.

    Plain names keep the files independent of Flax's and Optax's classes.
    """
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(state)
    }


def _checksum(arrays: dict[str, np.ndarray], progress: dict[str, Any]) -> int:
    checksum = zlib.crc32(json.dumps(progress, sort_keys=True).encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(np.ascontiguousarray(arrays[name]).data, checksum)
    return checksum


def _orbax() -> Any:
    """A checkpointer for this host alone.

    All devices hold the whole state, so one host saves it and waits for no other.
    """
    import orbax.checkpoint as ocp

    index = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=index, active_processes={index})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _first_line(error: Exception) -> str:
    return (str(error).splitlines() or [type(error).__name__])[0][:200]


def _read_progress(path: Path) -> tuple[dict[str, Any], Any]:
    """The fields of `Progress`, and the checksum."""
    try:
        values = read_json(path / _PROGRESS)
        version = values.pop("format_version")
    except (InputError, OSError, LookupError, AttributeError, TypeError) as error:
        raise _DamagedError(_first_line(error)) from error
    if version != 1:
        check_version(path, version, FORMAT_VERSION)
    return values, values.pop("checksum", None)


def _require_readable(path: Path) -> None:
    """Stops the run if the system cannot read a checkpoint's files, which may well be sound."""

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
    """The newest `kept` stay, or with 0 all. Orbax's `CheckpointManager` can open the folder."""

    def __init__(self, folder: Path, kept: int = 0):
        self._folder, self._kept = folder, kept

    def steps(self) -> list[int]:
        found = (path.name for path in self._folder.glob("*"))
        return sorted(int(name) for name in found if name.isdecimal())

    def save(self, state: TrainState, progress: Progress) -> None:
        """Takes host arrays. An old checkpoint goes only once the new one is whole."""
        from orbax.checkpoint.args import PyTreeSave

        path, arrays = self._folder / str(progress.step), _by_name(state)
        values = dataclasses.asdict(progress)
        values["checksum"] = _checksum(arrays, values)
        if path.exists():  # A step has only one state, but it can be scored later.
            write_versioned(path / _PROGRESS, FORMAT_VERSION, values)
            return
        try:
            with atomic_folder(path) as partial, _orbax() as orbax:
                tree = unflatten_dict(arrays, sep=".")
                saving = PyTreeSave(tree, ocdbt_target_data_file_size=_DATA_FILE_BYTES)
                orbax.save(partial / "state", args=saving)
                write_versioned(partial / _PROGRESS, FORMAT_VERSION, values)
        except Exception as error:  # Orbax reports a full disk as a ValueError.
            raise InputError(
                f"The checkpoint {path} could not be written ({_first_line(error)}). The earlier "
                "ones are kept. If the disk is full, make room; the same command resumes."
            ) from error
        for step in self.steps()[: -self._kept]:
            self._remove(step)

    def restore(self, abstract: TrainState) -> tuple[TrainState, Progress] | None:
        """Returns the newest sound checkpoint, as host arrays in the structure of `abstract`.

        Newer ones that are damaged are renamed, out of the way of the run, and never deleted.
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
        self._set_aside(damaged, "starting anew")  # A first upload to a bucket was cut short.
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
        """The newest checkpoint's progress, without reading its arrays or checking their sum."""
        for step in reversed(self.steps()):
            with contextlib.suppress(_DamagedError, TypeError):
                return Progress(**_read_progress(self._folder / str(step))[0])
        return None

    def _read(self, path: Path, abstract: TrainState) -> tuple[TrainState, Progress]:
        from orbax.checkpoint.args import PyTreeRestore

        (values, checksum), target = _read_progress(path), _by_name(abstract)
        try:
            with _orbax() as orbax:  # Either version's tree gives the same names.
                arrays = _by_name(orbax.restore((path / "state").resolve(), args=PyTreeRestore()))
        except MemoryError:
            raise
        except Exception as error:  # Orbax reports unreadable arrays as a bare Exception.
            raise _DamagedError(_first_line(error)) from error
        # Seeds that shared a step once saved their counts as scalars, which Orbax widens.
        for name in arrays.keys() & target.keys():
            if np.isscalar(arrays[name]):
                arrays[name] = np.asarray(arrays[name], target[name].dtype)
        if checksum != _checksum(arrays, values):
            raise _DamagedError("its checksum is wrong")
        if jax.tree.map(np.shape, arrays) != {name: a.shape for name, a in target.items()}:
            raise _DamagedError("its arrays are another model's")
        leaves = [arrays[name] for name in target]
        return jax.tree.unflatten(jax.tree.structure(abstract), leaves), Progress(**values)

    def _remove(self, step: int) -> None:
        # Renamed first, so that a kill leaves no half of a checkpoint.
        doomed = self._folder / f".{step}.old.partial"
        shutil.rmtree((self._folder / str(step)).rename(doomed))
