"""The training loop: steps, dev scoring, early stopping, the best model and checkpoints."""

import collections
import contextlib
import logging
import math
import time
from pathlib import Path
from typing import NoReturn

import jax
import numpy as np
from flax import nnx
from ml_collections import ConfigDict
from tqdm import tqdm

from nli_jax import devices, hosts
from nli_jax.progress import progress_bar
from nli_jax.training.checkpoints import Progress
from nli_jax.training.optimizers import make_optimizer, make_schedule
from nli_jax.training.recorder import Recorder
from nli_jax.training.resumption import starting_state
from nli_jax.training.step import Report, TrainState, assemble, make_step
from nli_jax.training.stop_signals import StopSignals
from nli_jax.training.task import Task
from nli_jax.training.workdir import Workdir
from parser_port.errors import InputError
from parser_port.storage import atomic_folder

logger = logging.getLogger(__name__)
_STEPS_AHEAD = 2  # The host prepares batches while the device still works on earlier ones.


def train(task: Task, config: ConfigDict, workdir: Workdir) -> Progress:
    """Trains from the newest checkpoint, or from the start, until a stopping limit."""
    loop = _Loop(task, config, workdir)
    with loop.signals as signals, contextlib.closing(loop.recorder):
        loop.run()
        hosts.on_leader(loop.recorder.wait)
    if signals.granted:
        logger.info("Saved step %d in %s. The same command resumes.", loop.progress.step, workdir)
        signals.exit()
    return loop.progress


class _Loop:
    def __init__(self, task: Task, config: ConfigDict, workdir: Workdir):
        self.task, self.workdir = task, workdir
        self.settings = settings = config.train
        self.plateau_factor = config.optimizer.plateau_factor
        # max_steps stops a run without bending its schedule, so that the run can go on later.
        scheduled_steps = settings.epochs * task.steps_per_epoch
        self.last_step = min(scheduled_steps, settings.max_steps or scheduled_steps)
        self.schedule = make_schedule(config.optimizer, scheduled_steps)
        optimizer = make_optimizer(config.optimizer, scheduled_steps)

        self.graph = nnx.graphdef(nnx.eval_shape(lambda: task.build(nnx.Rngs(0))))
        self.dtype = devices.training_dtype(settings.dtype)
        self.step = make_step(
            self.graph,
            task.losses,
            optimizer,
            config.seed,
            dtype=self.dtype,
            micro_batches=settings.micro_batches,
            rematerialize=settings.get("rematerialize", False),
            average_decay=settings.average_decay,
        )
        state, self.progress = starting_state(task, optimizer, config, workdir)
        self.state: TrainState = devices.replicate(state)
        self.saved_step = self.progress.step

        # Only now is anything written, so that a mistake in the settings claims no workdir.
        hosts.on_leader(lambda: self._begin_workdir(config))
        self.recorder = Recorder(workdir, self.progress, self._export)
        self.unread: collections.deque[Report] = collections.deque()
        self.signals = StopSignals()
        self.began = time.monotonic() - self.progress.seconds

    def _begin_workdir(self, config: ConfigDict) -> None:
        workdir = self.workdir
        workdir.record(config)
        if not workdir.model.exists():
            with atomic_folder(workdir.model) as folder:
                self.task.save_description(folder)
        if not self._finished() or self.progress.scored_step < self.progress.step:
            workdir.results.unlink(missing_ok=True)
        workdir.upload()

    def _export(self, state: TrainState, folder: Path) -> None:
        self.task.save_weights(assemble(self.graph, state), folder)

    def run(self) -> None:
        progress = self.progress
        if not self.workdir.results.exists():  # A kill may have come before the export.
            self.recorder.export_if_best(self.state, progress)
        if not self._finished():
            logger.info(
                "Training on %s %s with %s in %s, in %s.",
                *(f"{self.task.size:,}", self.task.unit, devices.describe()),
                *(self.dtype, self.workdir),
            )
            with progress_bar("train", "step", total=self.last_step, initial=progress.step) as bar:
                while not (self._finished() or self.signals.granted):
                    self._advance(bar)
            if self.saved_step < progress.step:
                self._read_reports(leave=0)
                self._save(scoring=False, counts_for_patience=False)
            if progress.step < self.last_step and self._finished():
                logger.info(
                    "Stopped early: dev has not improved since step %d.", progress.best_step
                )
        elif progress.scored_step < progress.step:  # A limit was lowered to before this step.
            self._save(scoring=True, counts_for_patience=False)

    def _finished(self) -> bool:
        patience = self.settings.patience or math.inf
        return (
            self.progress.step >= self.last_step or self.progress.scorings_without_gain >= patience
        )

    def _advance(self, bar: tqdm) -> None:
        progress, settings = self.progress, self.settings
        batch = self.task.batch(progress.step)
        self.state, report = self.step(self.state, progress.step, batch, self.signals.received)
        self.unread.append(report)
        progress.step += 1

        def due(interval: int) -> bool:
            return interval > 0 and progress.step % interval == 0

        regular_scoring = due(settings.eval_every or self.task.steps_per_epoch)
        scoring = regular_scoring or progress.step == self.last_step
        saving = scoring or due(settings.checkpoint_every)
        reporting = scoring or due(settings.log_every)
        self._read_reports(leave=0 if saving or reporting else _STEPS_AHEAD)
        self.recorder.check()
        self._show(bar)
        if reporting:
            self._log_training()
        if saving:
            self._save(scoring=scoring, counts_for_patience=regular_scoring)

    def _save(self, *, scoring: bool, counts_for_patience: bool) -> None:
        progress = self.progress
        self.recorder.wait()  # So that the host holds one copy of the state at most.
        copy = jax.tree.map(np.array, self.state)  # The next step overwrites the original.
        if not all(np.isfinite(array).all() for array in jax.tree.leaves(copy)):
            self._diverged(f"The weights or gradients are not finite after step {progress.step}")
        if scoring:
            self._score_dev(counts_for_patience=counts_for_patience)
        progress.seconds = time.monotonic() - self.began
        self.recorder.save(copy._replace(rate_factor=np.array(self.state.rate_factor)), progress)
        self.saved_step = progress.step

    def _read_reports(self, leave: int) -> None:
        while len(self.unread) > leave:
            loss, signal = map(float, self.unread.popleft())
            self.signals.agreed = self.signals.agreed or int(signal)
            if not math.isfinite(loss):
                step = self.progress.step - len(self.unread)
                self._diverged(f"The loss is not finite ({loss}) at step {step}")
            self.progress.unlogged_losses.append(loss)

    def _show(self, bar: tqdm) -> None:
        if (losses := self.progress.unlogged_losses) and not bar.disable:
            steps_a_second = (bar.n + 1 - bar.initial) / max(bar.format_dict["elapsed"], 1e-9)
            speed = steps_a_second * self.task.size / self.task.steps_per_epoch
            text = f"loss {np.mean(losses):.3f}, {speed:.0f} {self.task.unit}/s"
            bar.set_postfix_str(text, refresh=False)
        bar.update()

    def _log_training(self) -> None:
        progress = self.progress
        values = {
            "epoch": round(progress.step / self.task.steps_per_epoch, 4),
            "loss": float(np.mean(progress.unlogged_losses)),
            "learning_rate": float(
                self.schedule(progress.step - 1) * np.asarray(self.state.rate_factor)[0]
            ),
        }
        self.recorder.log(progress.step, "train", values)
        progress.unlogged_losses = []

    def _score_dev(self, *, counts_for_patience: bool) -> None:
        progress, model = self.progress, assemble(self.graph, self.state)
        scores = hosts.from_leader(self.task.score_dev(model))  # So that all decide alike.
        if not all(map(math.isfinite, scores.values())):
            self._diverged(f"The dev loss is not finite at step {progress.step}")
        self.recorder.log(progress.step, "dev", scores)
        progress.scored_step = progress.step
        score = scores[self.task.metric]
        if progress.best_score is None or score > progress.best_score:
            progress.best_score, progress.best_step = score, progress.step
            progress.scorings_without_gain = 0
        elif counts_for_patience:
            progress.scorings_without_gain += 1
            lowered = np.asarray(self.state.rate_factor) * np.float32(self.plateau_factor)
            self.state = self.state._replace(rate_factor=devices.replicate(lowered))
        logger.info(
            "Step %d: dev %s %.4f (best %.4f, at step %d).",
            *(progress.step, self.task.metric, score, progress.best_score, progress.best_step),
        )

    def _diverged(self, what: str) -> NoReturn:
        step = self.saved_step
        kept = f"The last good checkpoint, of step {step}, is kept in {self.workdir}"
        raise InputError(
            f"{what}, so training stopped. {kept if step else 'No checkpoint was saved yet'}. "
            "Try a lower optimizer.learning_rate in a new workdir."
        )
