"""Manages one seed's run: resuming, logging, dev evaluation, early stopping and checkpoints."""

import dataclasses
import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import jax
import numpy as np
from flax import nnx

from nli_jax.runtime import hosts
from nli_jax.training.settings import Settings
from nli_jax.training.setup import Setup
from nli_jax.training.step import TrainState, assemble
from nli_jax.training.tasks.task import Task
from nli_jax.training.workdir.checkpoints import Checkpoints, Progress
from nli_jax.training.workdir.folder import Workdir
from nli_jax.training.workdir.recorder import Recorder
from nli_jax.training.workdir.results import discard_results
from parser_port.errors import InputError

logger = logging.getLogger(__name__)


class Run(NamedTuple):
    """Holds the task, settings and workdir of one seed's training run."""

    task: Task
    settings: Settings
    workdir: Workdir


def require_same_data(progress: Progress, task: Task, workdir: Workdir) -> None:
    """Raises InputError if the train or dev data differs from the data of the checkpoint."""
    if progress.data_digest != task.data_digest:
        raise InputError(
            f"The training or dev data has changed since the run in {workdir} began. "
            "Put the data back, or start anew with another --workdir."
        )


def starting_state(run: Run, setup: Setup) -> tuple[TrainState, Progress]:
    """Returns the state and progress of the newest checkpoint, or those of a new run.

    Process 0 restores or creates the state and broadcasts it, so all hosts have the same bits.
    """
    state = abstract = setup.abstract_state

    def restore_or_create() -> dict[str, Any]:
        nonlocal state
        if restored := Checkpoints(run.workdir.checkpoints).restore(abstract):
            state, progress = restored
            require_same_data(progress, run.task, run.workdir)
            logger.info("Resuming from step %d.", progress.step)
        else:
            state = setup.initial_state(run.task.initial_model(nnx.Rngs(run.settings.seed)))
            progress = Progress(run.task.data_digest)
        return dataclasses.asdict(progress)

    def broadcast(leaf: Any) -> np.ndarray:
        local = np.asarray(leaf) if hosts.is_process_zero() else np.zeros(leaf.shape, leaf.dtype)
        return hosts.broadcast(local)

    progress = Progress(**hosts.on_process_zero(restore_or_create))
    return jax.tree.map(broadcast, state), progress


class Supervisor:
    """Tracks one seed's progress, and evaluates and saves the states that the loop hands it.

    A state must be host arrays, with layers unstacked, that nothing else will change.
    """

    def __init__(self, run: Run, setup: Setup, progress: Progress, logs_seed: bool):
        self.task, self.settings, self.workdir = run
        self.progress, self._setup, self._schedule = progress, setup, setup.step_schedule
        self.saved_step, self._saved_at = progress.step, time.monotonic()
        self.error: InputError | None = None
        self._began = time.monotonic() - progress.seconds
        self._log_prefix = f"Seed {run.settings.seed}. " if logs_seed else ""
        hosts.on_process_zero(self._prepare_workdir)
        max_to_keep = run.settings.train.keep_checkpoints
        self.recorder = Recorder(run.workdir, progress, self._export, max_to_keep)

    def _prepare_workdir(self) -> None:
        workdir, config = self.workdir, self.settings.saved
        if workdir.changes_read_options(config):
            discard_results(workdir)
        workdir.save_config(config)
        workdir.save_model_description(self.task.save_description)
        if not self.finished or self.progress.scored_step < self.progress.step:
            discard_results(workdir)
        workdir.upload()

    def _export(self, state: TrainState, folder: Path) -> None:
        self.task.save_weights(assemble(self._setup.graph, state), folder)

    def begin(self, state: TrainState) -> None:
        """Takes the starting state, and completes any export or evaluation that is still owed."""
        self.rate_factor = np.array(state.rate_factor)
        if not self.workdir.results.exists():  # A kill may have come before the export.
            self.recorder.export_if_best(state, self.progress)
        if self.finished and self.progress.scored_step < self.progress.step:
            self.save(state, evaluate=True)  # The step limit was lowered since the last run.

    def attempt(self, action: Callable, *arguments: Any) -> None:
        """Calls `action` unless this seed has failed, and stores any InputError in `error`."""
        try:
            if not self.error:
                action(*arguments)
        except InputError as error:
            self.error = error

    @property
    def finished(self) -> bool:
        is_out_of_patience = self.progress.scorings_without_gain >= self._schedule.patience
        return is_out_of_patience or self.progress.step >= self._schedule.last_step

    @property
    def is_active(self) -> bool:
        """Says whether this seed has not failed, and still has steps to run or to save."""
        return not self.error and (not self.finished or self.saved_step < self.progress.step)

    @property
    def wants_save(self) -> bool:
        """Says whether a timed save is due, or a write has failed and must be reported."""
        seconds = self._schedule.seconds_between_saves
        return self.recorder.has_failed or time.monotonic() - self._saved_at >= seconds

    def record_step(self, loss: float, rows: int) -> None:
        """Records one step's loss and number of non-padding rows, and logs them if that is due."""
        progress = self.progress
        progress.step += 1
        if not math.isfinite(loss):
            self._raise_diverged(f"The loss is not finite ({loss}) at step {progress.step}")
        progress.timed_rows += rows
        progress.unlogged_losses.append(loss)
        if self._schedule.logs(progress.step):
            rate = self._setup.learning_rate(progress.step - 1) * self.rate_factor[0]
            values = {
                "epoch": round(progress.step / self._schedule.steps_per_epoch, 4),
                "loss": float(np.mean(progress.unlogged_losses)),
                "learning_rate": float(rate),
            }
            self.recorder.log(progress.step, "train", values)
            progress.unlogged_losses = []

    def wait(self) -> None:
        """Waits until the last checkpoint is written. A failed write raises on every host."""
        hosts.on_process_zero(self.recorder.wait)

    def save(self, state: TrainState, evaluate: bool) -> None:
        """Evaluates `state` on dev if `evaluate` is set, and starts writing its checkpoint."""
        progress = self.progress
        if not all(np.isfinite(array).all() for array in jax.tree.leaves(state)):
            self._raise_diverged(
                f"The weights or gradients are not finite after step {progress.step}"
            )
        if evaluate:
            self._evaluate_on_dev(state)
        progress.seconds = time.monotonic() - self._began
        self.recorder.save(state._replace(rate_factor=self.rate_factor), progress)
        self.saved_step, self._saved_at = progress.step, time.monotonic()

    def _evaluate_on_dev(self, state: TrainState) -> None:
        progress, metric = self.progress, self.task.metric
        # All hosts use the scores of process 0, so that they make the same decisions.
        scores = hosts.from_process_zero(self.task.score_dev(assemble(self._setup.graph, state)))
        if not all(map(math.isfinite, scores.values())):
            self._raise_diverged(f"The dev loss is not finite at step {progress.step}")
        self.recorder.log(progress.step, "dev", scores)
        progress.scored_step = progress.step
        if progress.best_score is None or scores[metric] > progress.best_score:
            progress.best_score, progress.best_step = scores[metric], progress.step
            progress.scorings_without_gain = 0
        elif self._schedule.is_periodic_evaluation(progress.step):
            progress.scorings_without_gain += 1
            self.rate_factor = self.rate_factor * np.float32(self.settings.optimizer.plateau_factor)
        logger.info(
            "%sStep %d: dev %s %.4f (best %.4f, at step %d).",
            *(self._log_prefix, progress.step, metric, scores[metric]),
            *(progress.best_score, progress.best_step),
        )
        if self.finished and progress.step < self._schedule.last_step:
            logger.info(
                "%sStopped early: dev has not improved since step %d.",
                *(self._log_prefix, progress.best_step),
            )

    def _raise_diverged(self, what: str) -> NoReturn:
        step = self.saved_step
        kept = f"The last good checkpoint, of step {step}, is kept in {self.workdir}"
        raise InputError(
            f"{what}, so training stopped. {kept if step else 'No checkpoint was saved yet'}. "
            "Try a lower optimizer.learning_rate in a new workdir."
        )
