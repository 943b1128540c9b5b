"""Follows one seed's run: its log, dev scores, early stop, best model and checkpoints."""

import logging
import math
import time
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import jax
import numpy as np

from nli_jax.runtime import hosts
from nli_jax.training.settings import Settings
from nli_jax.training.setup import Setup
from nli_jax.training.step import TrainState, assemble
from nli_jax.training.tasks.task import Task
from nli_jax.training.workdir.checkpoints import Progress
from nli_jax.training.workdir.folder import Workdir
from nli_jax.training.workdir.recorder import Recorder
from nli_jax.training.workdir.results import discard_results
from parser_port.errors import InputError

logger = logging.getLogger(__name__)


class Run(NamedTuple):
    task: Task
    settings: Settings
    workdir: Workdir


class Supervisor:
    """The states that it is given are host arrays, by layer, which nothing else will change."""

    def __init__(self, run: Run, setup: Setup, progress: Progress):
        self.task, self.workdir, self.progress = run.task, run.workdir, progress
        self._setup, self._step_schedule = setup, setup.step_schedule
        self.saved_step, self._saved_at = progress.step, time.monotonic()
        self._began = time.monotonic() - progress.seconds
        self.name = ""  # Tells its messages from those of other seeds.
        hosts.on_process_zero(lambda: self._begin_workdir(run.settings.saved))
        self.recorder = Recorder(run.workdir, progress, self._export, setup.kept_checkpoints)

    def _begin_workdir(self, config: dict[str, Any]) -> None:
        workdir = self.workdir
        if workdir.reads_data_otherwise(config):
            discard_results(workdir)
        workdir.save_config(config)
        workdir.describe_model(self.task.save_description)
        if not self.finished or self.progress.scored_step < self.progress.step:
            discard_results(workdir)
        workdir.upload()

    def _export(self, state: TrainState, folder: Path) -> None:
        self.task.save_weights(assemble(self._setup.graph, state), folder)

    def begin(self, state: TrainState) -> None:
        self.rate_factor = np.array(state.rate_factor)
        if not self.workdir.results.exists():  # A kill may have come before the export.
            self.recorder.export_if_best(state, self.progress)
        if self.finished and self.progress.scored_step < self.progress.step:
            self.save(state, scoring=True)  # A limit was lowered to before this step.

    @property
    def finished(self) -> bool:
        progress, patience = self.progress, self._step_schedule.patience
        return (
            progress.step >= self._step_schedule.last_step
            or progress.scorings_without_gain >= patience
        )

    @property
    def wants_saving(self) -> bool:
        """Whether a save is due by the clock, or a write has failed and must be reported."""
        seconds = self._step_schedule.seconds_between_saves
        return self.recorder.has_failed or time.monotonic() - self._saved_at >= seconds

    def note(self, loss: float, rows: int) -> None:
        """Counts one more step, with its loss and number of real rows, and logs it if due."""
        progress = self.progress
        progress.step += 1
        if not math.isfinite(loss):
            self._diverged(f"The loss is not finite ({loss}) at step {progress.step}")
        progress.timed_rows += rows
        progress.unlogged_losses.append(loss)
        if self._step_schedule.logs(progress.step):
            values = {
                "epoch": round(progress.step / self._step_schedule.steps_per_epoch, 4),
                "loss": float(np.mean(progress.unlogged_losses)),
                "learning_rate": float(
                    self._setup.schedule(progress.step - 1) * self.rate_factor[0]
                ),
            }
            self.recorder.log(progress.step, "train", values)
            progress.unlogged_losses = []

    def wait(self) -> None:
        """Waits until the last save is written. Every host gets its error."""
        hosts.on_process_zero(self.recorder.wait)

    def save(self, state: TrainState, scoring: bool) -> None:
        progress = self.progress
        if not all(np.isfinite(array).all() for array in jax.tree.leaves(state)):
            self._diverged(f"The weights or gradients are not finite after step {progress.step}")
        if scoring:
            self._score_dev(state)
        progress.seconds = time.monotonic() - self._began
        self.recorder.save(state._replace(rate_factor=self.rate_factor), progress)
        self.saved_step, self._saved_at = progress.step, time.monotonic()

    def _score_dev(self, state: TrainState) -> None:
        progress, metric = self.progress, self.task.metric
        # The leader's scores, so that all hosts decide alike.
        scores = hosts.from_process_zero(self.task.score_dev(assemble(self._setup.graph, state)))
        if not all(map(math.isfinite, scores.values())):
            self._diverged(f"The dev loss is not finite at step {progress.step}")
        self.recorder.log(progress.step, "dev", scores)
        progress.scored_step = progress.step
        if progress.best_score is None or scores[metric] > progress.best_score:
            progress.best_score, progress.best_step = scores[metric], progress.step
            progress.scorings_without_gain = 0
        elif self._step_schedule.scores_regularly(progress.step):
            progress.scorings_without_gain += 1
            self.rate_factor = self.rate_factor * np.float32(self._setup.plateau_factor)
        logger.info(
            "%sStep %d: dev %s %.4f (best %.4f, at step %d).",
            *(self.name, progress.step, metric, scores[metric]),
            *(progress.best_score, progress.best_step),
        )
        if self.finished and progress.step < self._step_schedule.last_step:
            logger.info(
                "%sStopped early: dev has not improved since step %d.",
                *(self.name, progress.best_step),
            )

    def _diverged(self, what: str) -> NoReturn:
        step = self.saved_step
        kept = f"The last good checkpoint, of step {step}, is kept in {self.workdir}"
        raise InputError(
            f"{what}, so training stopped. {kept if step else 'No checkpoint was saved yet'}. "
            "Try a lower optimizer.learning_rate in a new workdir."
        )
