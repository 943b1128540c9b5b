"""Runs the training loop, for one seed or for several seeds at once."""

import collections
import contextlib
import logging
import time
from collections.abc import Sequence

import jax
import numpy as np

from nli_jax.runtime import devices
from nli_jax.runtime.progress import progress_bar
from nli_jax.training.data_loader import Dispatch
from nli_jax.training.profiler import Profiler
from nli_jax.training.setup import Setup
from nli_jax.training.step import DISPATCHES_IN_FLIGHT, Report, TrainState, joint_state
from nli_jax.training.stop_signals import StopSignals
from nli_jax.training.supervisor import Run, Supervisor, starting_state
from nli_jax.training.workdir.checkpoints import Progress
from parser_port.errors import InputError
from parser_port.nn.local_devices import replicate

logger = logging.getLogger(__name__)
# A save request reaches all hosts as stop signals do, and any of their numbers outranks it.
_SAVE_REQUEST = 1


def train(runs: Sequence[Run], setup: Setup) -> list[Progress | InputError]:
    """Trains runs that differ only in their seed, resuming each from its newest checkpoint.

    Returns each run's final progress, or its error. A run that fails does not stop the others.
    """
    starts = [starting_state(run, setup) for run in runs]
    with StopSignals() as signals, contextlib.ExitStack() as recorders:
        # Nothing is written before this point, so a mistake in the settings leaves no workdir.
        seeds, states = [], []
        for run in runs:
            state, progress = starts.pop(0)
            seed = Supervisor(run, setup, progress, logs_seed=len(runs) > 1)
            recorders.callback(seed.recorder.close)
            seed.begin(state)
            seeds.append(seed)
            states.append(setup.stacking.stacked(state))
            del state
        if not all(seed.finished for seed in seeds):
            _Loop(setup, seeds, states, signals).run()
        for seed in seeds:
            seed.attempt(seed.wait)
    if signals.stop_signal:
        saved = [seed for seed in seeds if not seed.error]
        for seed in saved:
            logger.info(
                "Saved step %d in %s. The same command resumes.", seed.saved_step, seed.workdir
            )
        if saved or len(runs) > 1:
            signals.exit()
    return [seed.error or seed.progress for seed in seeds]


class _Loop:
    """Sends dispatches to the devices, reads their losses, and pauses to evaluate and save.

    A seed that has finished stays in the compiled step. Without it the step would compile again,
    and the other seeds' arithmetic would round differently.
    """

    def __init__(
        self, setup: Setup, seeds: list[Supervisor], states: list[TrainState], signals: StopSignals
    ):
        self._setup, self._schedule = setup, setup.step_schedule
        self._seeds, self._signals = seeds, signals
        self._loader = setup.loader([setup.batches(s.task, s.settings.seed) for s in seeds])
        self._state: TrainState = replicate(joint_state(states))
        states.clear()  # Frees the host's copy.
        self._step = setup.step()
        self._profiler = Profiler(self._schedule.profiled, seeds[0].workdir.events)
        self._sent_steps = [seed.progress.step for seed in seeds]
        self._in_flight: collections.deque[tuple[list[list[int]], Report]] = collections.deque()
        self._save_requested = False
        self._clock = time.perf_counter()

    def _active(self) -> dict[int, Supervisor]:
        return {i: seed for i, seed in enumerate(self._seeds) if seed.is_active}

    def run(self) -> None:
        """Trains until every seed has finished or failed, or a stop signal arrives."""
        task, last_step = self._seeds[0].task, self._schedule.last_step
        logger.info(
            "Training on %s %s with %s in %s, in %s.",
            *(f"{task.size:,}", task.unit, devices.describe(), self._setup.objective.dtype),
            ", ".join(str(seed.workdir) for seed in self._seeds),
        )
        dispatches = self._loader.prefetch(self._sent_steps, last_step, self._schedule.next_pause)
        self._bar = progress_bar("train", "step", total=last_step, initial=min(self._sent_steps))
        with self._bar, contextlib.closing(dispatches), contextlib.closing(self._profiler):
            for dispatch in dispatches:
                self._send(dispatch)
                if self._due_to_save():
                    self._read_losses()
                    self._save(self._due_to_save())  # Reading may have changed who is due.
                    self._save_requested, self._clock = False, time.perf_counter()
                if self._signals.stop_signal or not self._active():
                    break
            self._read_losses()
            active = self._active().items()
            self._save({i: seed for i, seed in active if seed.saved_step < self._sent_steps[i]})

    def _send(self, dispatch: Dispatch) -> None:
        batches = dispatch.stacked_batches
        toggles_profiler = self._profiler.should_toggle(self._sent_steps[0])
        if toggles_profiler or not self._step.is_compiled(batches):
            self._read_losses()
            seconds = self._step.compile(self._state, batches)
            for seed in self._active().values():
                seed.progress.compile_seconds += seconds
            if toggles_profiler:
                self._profiler.toggle()
            self._clock = time.perf_counter()
        wants_save = any(seed.wants_save for seed in self._active().values())
        signal = self._signals.received or (_SAVE_REQUEST if wants_save else 0)
        with jax.profiler.StepTraceAnnotation("train", step_num=self._sent_steps[0] + 1):
            self._state, report = self._step(self._state, batches, signal)
        self._in_flight.append((dispatch.real_rows, report))
        self._sent_steps = [step + len(dispatch.real_rows) for step in self._sent_steps]
        self._read_losses(leave_in_flight=DISPATCHES_IN_FLIGHT)

    def _read_losses(self, leave_in_flight: int = 0) -> None:
        while len(self._in_flight) > leave_in_flight:
            real_rows, report = self._in_flight.popleft()
            losses, signal = np.asarray(report.losses).tolist(), int(report.signal)
            if signal == _SAVE_REQUEST:
                self._save_requested = True
            else:
                self._signals.agreed = self._signals.agreed or signal
            before, self._clock = self._clock, time.perf_counter()
            for i, seed in self._active().items():
                seed.progress.timed_seconds += self._clock - before
                for loss, rows in zip(losses, real_rows, strict=False):
                    seed.attempt(seed.record_step, loss[i], rows[i])
            self._update_bar(losses[len(real_rows) - 1], len(real_rows))

    def _update_bar(self, losses: list[float], steps: int) -> None:
        if active := self._active():
            recent = [seed.progress.unlogged_losses or [losses[i]] for i, seed in active.items()]
            speed = sum(seed.progress.rows_per_second for seed in active.values())
            loss = sum(map(sum, recent)) / sum(map(len, recent))
            text = f"loss {loss:.3f}, {speed:.0f} {self._seeds[0].task.unit}/s"
            self._bar.set_postfix_str(text, refresh=False)
        self._bar.update(steps)

    def _due_to_save(self) -> dict[int, Supervisor]:
        return {
            i: seed
            for i, seed in self._active().items()
            if self._save_requested or self._schedule.saves(self._sent_steps[i])
        }

    def _save(self, due: dict[int, Supervisor]) -> None:
        for seed in due.values():  # Waiting first keeps at most one copy of the state on the host.
            seed.attempt(seed.wait)
        # The next step overwrites the state, so the background writer gets a copy.
        copy = jax.tree.map(np.array, self._state) if due else None
        for i, seed in due.items():
            index = i if len(self._seeds) > 1 else ...
            state = jax.tree.map(lambda array, index=index: np.asarray(array[index]), copy)
            evaluate = self._schedule.evaluates(self._sent_steps[i])
            seed.attempt(seed.save, self._setup.stacking.by_layer(state), evaluate)
        shape = np.shape(self._state.rate_factor)
        factors = np.reshape([seed.rate_factor for seed in self._seeds], shape)
        self._state = self._state._replace(rate_factor=replicate(factors))
