"""The state that a run starts from: its newest checkpoint's, or else a new one."""

import dataclasses
import logging
from typing import Any

import jax
import numpy as np
from flax import nnx

from nli_jax.runtime import hosts
from nli_jax.training.setup import Setup
from nli_jax.training.step import TrainState
from nli_jax.training.tasks.task import Task
from nli_jax.training.workdir.checkpoints import Checkpoints, Progress
from nli_jax.training.workdir.folder import Workdir
from parser_port.errors import InputError

logger = logging.getLogger(__name__)


def require_same_data(progress: Progress, task: Task, workdir: Workdir) -> None:
    if progress.data_digest != task.data_digest:
        raise InputError(
            f"The training or dev data has changed since the run in {workdir} began. "
            "Put the data back, or start anew with another --workdir."
        )


def starting_state(
    task: Task, setup: Setup, seed: int, workdir: Workdir
) -> tuple[TrainState, Progress]:
    """The leader makes or reads it and sends it to the other hosts, so all have the same bits."""
    state = abstract = setup.abstract_state

    def begin() -> dict[str, Any]:
        nonlocal state
        if restored := Checkpoints(workdir.checkpoints).restore(abstract):
            state, progress = restored
            require_same_data(progress, task, workdir)
            logger.info("Resuming from step %d.", progress.step)
        else:
            state = setup.initial_state(task.initial_model(nnx.Rngs(seed)))
            progress = Progress(task.data_digest)
        return dataclasses.asdict(progress)

    def share(leaf: Any) -> np.ndarray:
        own = np.asarray(leaf) if hosts.is_process_zero() else np.zeros(leaf.shape, leaf.dtype)
        return hosts.broadcast(own)

    progress = Progress(**hosts.on_process_zero(begin))
    return jax.tree.map(share, state), progress
