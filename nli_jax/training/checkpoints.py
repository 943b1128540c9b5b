"""Orbax checkpoints of the training state and of the loop's progress."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from nli_jax.training.step import TrainState
from parser_port.errors import InputError
from parser_port.storage import check_version

FORMAT_VERSION = 1
_KEPT = 2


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


def _by_name(state: TrainState) -> dict[str, Any]:
    """Plain names keep the files independent of Flax's and Optax's classes."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(state)
    }


class Checkpoints:
    def __init__(self, folder: Path):
        self._folder = folder

    @functools.cached_property
    def _manager(self) -> Any:
        """Opened on first use, because opening creates the folder."""
        options = ocp.CheckpointManagerOptions(
            max_to_keep=_KEPT, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        return ocp.CheckpointManager(self._folder.resolve(), options=options)

    def latest_step(self) -> int | None:
        return self._manager.latest_step() if self._folder.exists() else None

    def save(self, state: TrainState, progress: Progress) -> None:
        items = ocp.args.Composite(
            state=ocp.args.StandardSave(_by_name(jax.device_get(state))),
            progress=ocp.args.JsonSave(
                {"format_version": FORMAT_VERSION, **dataclasses.asdict(progress)}
            ),
        )
        self._manager.save(progress.step, args=items, force=True)

    def restore(self, abstract: TrainState) -> tuple[TrainState, Progress]:
        """The newest checkpoint, as host arrays in the structure of `abstract`."""
        step = self.latest_step()
        saved = dict(self._read(progress=ocp.args.JsonRestore())["progress"])
        check_version(self._folder / str(step), saved.pop("format_version", None), FORMAT_VERSION)
        target = {name: np.empty(a.shape, a.dtype) for name, a in _by_name(abstract).items()}
        arrays = self._read(state=ocp.args.StandardRestore(target))["state"]
        leaves = [arrays[name] for name in target]
        return jax.tree.unflatten(jax.tree.structure(abstract), leaves), Progress(**saved)

    def _read(self, **items: Any) -> Any:
        step = self.latest_step()
        try:
            return self._manager.restore(step, args=ocp.args.Composite(**items))
        except Exception as error:  # Orbax reports unreadable arrays as a bare Exception.
            raise InputError(
                f"The checkpoint {self._folder / str(step)} cannot be read "
                f"({str(error).splitlines()[0][:200]}). Remove it to resume from the one before."
            ) from error

    def close(self) -> None:
        if self._folder.exists():
            self._manager.close()
