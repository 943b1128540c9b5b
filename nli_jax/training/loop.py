"""The training loop. It keeps the devices stepping, for one seed or for several at once."""

import collections
import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from nli_jax.runtime import devices
from nli_jax.runtime.progress import progress_bar
from nli_jax.training.data_loader import Dispatch
from nli_jax.training.profiler import Profiler
from nli_jax.training.resumption import starting_state
from nli_jax.training.setup import Setup
from nli_jax.training.step import DISPATCHES_IN_FLIGHT, Report, TrainState, joint_state
from nli_jax.training.stop_signals import StopSignals
from nli_jax.training.supervisor import Run, Supervisor
from nli_jax.training.workdir.checkpoints import Progress
from parser_port.errors import InputError
from parser_port.nn.local_devices import replicate

logger = logging.getLogger(__name__)
_SAVE = 1  # Travels as a signal does, and gives way to any real one.


def train(runs: Sequence[Run], setup: Setup) -> list[Progress | InputError]:
    """Trains runs that differ only in their seed, each from its newest checkpoint to its limit.

    A run that fails gives its error, and the others go on.
    """
    starts = [starting_state(r.task, setup, r.settings.seed, r.workdir) for r in runs]
    with StopSignals() as signals, contextlib.ExitStack() as recorders:
        # Only now is anything written, so that a mistake in the settings claims no workdir.
        supervisors, states = [], {}
        for run in runs:
            state, progress = starts.pop(0)
            supervisors.append(own := Supervisor(run, setup, progress))
            own.name = f"Seed {run.settings.seed}. " * (len(runs) > 1)
            recorders.callback(own.recorder.close)
            own.begin(state)
            # A finished seed keeps its place, or the others' step would round differently.
            states[own] = setup.batches(run.task, run.settings.seed), setup.stacking.stacked(state)
            del state
        is_done = all(own.finished for own in supervisors)
        errors = {} if is_done else _Loop(setup, states, signals).run()
        states.clear()
        for own in supervisors:
            _attempt(own, errors, own.wait)
    if signals.granted:
        for own in (own for own in supervisors if own not in errors):
            logger.info(
                "Saved step %d in %s. The same command resumes.", own.saved_step, own.workdir
            )
        if not errors or len(runs) > 1:
            signals.exit()
    return [errors.get(own, own.progress) for own in supervisors]


def _attempt(own: Supervisor, errors: dict, action: Callable, *arguments: Any) -> None:
    try:
        if own not in errors:
            action(*arguments)
    except InputError as error:
        errors[own] = error


class _Loop:
    """Sends calls to the devices and reads their losses.

    A seed that has finished keeps its place in the step, so that nothing compiles again.
    """

    def __init__(self, setup: Setup, states: dict, signals: StopSignals):
        """It empties `states`, so that the host does not keep a copy."""
        self._setup, self._step_schedule, self._signals = setup, setup.step_schedule, signals
        self._seeds: list[Supervisor] = list(states)
        batches, own_states = zip(*map(states.pop, self._seeds), strict=True)
        self._loader = setup.loader(batches)
        self._state: TrainState = replicate(joint_state(own_states))
        self._step = setup.step()
        self._profiler = Profiler(self._step_schedule.profiled, self._seeds[0].workdir.events)
        self._sent = [own.progress.step for own in self._seeds]
        self._unread: collections.deque[tuple[list[list[int]], Report]] = collections.deque()
        self._errors: dict[Supervisor, InputError] = {}
        self._save_asked = False
        self._clock = time.perf_counter()

    def _active(self) -> list[tuple[int, Supervisor]]:
        going = ((n, own) for n, own in enumerate(self._seeds) if own not in self._errors)
        return [
            (n, own) for n, own in going if not own.finished or own.saved_step < own.progress.step
        ]

    def run(self) -> dict[Supervisor, InputError]:
        task, last_step = self._seeds[0].task, self._step_schedule.last_step
        logger.info(
            "Training on %s %s with %s in %s, in %s.",
            *(f"{task.size:,}", task.unit, devices.describe(), self._setup.objective.dtype),
            ", ".join(str(own.workdir) for own in self._seeds),
        )
        calls = self._loader.ahead(self._sent, last_step, self._step_schedule.next_pause)
        self._bar = progress_bar("train", "step", total=last_step, initial=min(self._sent))
        with self._bar, contextlib.closing(calls), contextlib.closing(self._profiler):
            for call in calls:
                self._send(call)
                self._pause_if_due()
                if self._signals.granted or not self._active():
                    break
            self._read(leave=0)
            self._save([(n, own) for n, own in self._active() if own.saved_step < self._sent[n]])
        return self._errors

    def _send(self, call: Dispatch) -> None:
        compiling = not self._step.is_compiled(call.stacked_batches)
        switching = self._profiler.changes_after(self._sent[0])
        if compiling or switching:
            self._read(leave=0)
            seconds = self._step.compile(self._state, call.stacked_batches)
            for _, own in self._active():
                own.progress.compile_seconds += seconds
            if switching:
                self._profiler.switch()
            self._clock = time.perf_counter()
        signal = self._signals.received or _SAVE * any(s.wants_saving for _, s in self._active())
        with jax.profiler.StepTraceAnnotation("train", step_num=self._sent[0] + 1):
            self._state, report = self._step(self._state, call.stacked_batches, signal)
        self._unread.append((call.real_rows, report))
        self._sent = [step + len(call.real_rows) for step in self._sent]
        self._read(leave=DISPATCHES_IN_FLIGHT)

    def _read(self, leave: int) -> None:
        while len(self._unread) > leave:
            real_rows, report = self._unread.popleft()
            losses, signal = np.asarray(report.losses).tolist(), int(report.signal)
            self._save_asked |= signal == _SAVE
            self._signals.agreed = self._signals.agreed or signal * (signal != _SAVE)
            before, self._clock = self._clock, time.perf_counter()
            for number, own in self._active():
                own.progress.timed_seconds += self._clock - before
                for loss, rows in zip(losses, real_rows, strict=False):
                    _attempt(own, self._errors, own.note, loss[number], rows[number])
            self._show(losses[len(real_rows) - 1], len(real_rows))

    def _show(self, losses: list[float], steps: int) -> None:
        if active := self._active():
            recent = [(own.progress.unlogged_losses or losses[n : n + 1]) for n, own in active]
            speed = sum(own.progress.rows_per_second for _, own in active)
            loss = sum(map(sum, recent)) / sum(map(len, recent))
            text = f"loss {loss:.3f}, {speed:.0f} {self._seeds[0].task.unit}/s"
            self._bar.set_postfix_str(text, refresh=False)
        self._bar.update(steps)

    def _pause_if_due(self) -> None:
        def due() -> list[tuple[int, Supervisor]]:
            saves = self._step_schedule.saves
            return [
                (n, own) for n, own in self._active() if self._save_asked or saves(self._sent[n])
            ]

        if due():
            self._read(leave=0)
            self._save(due())
            self._save_asked, self._clock = False, time.perf_counter()

    def _save(self, due: list[tuple[int, Supervisor]]) -> None:
        for _, own in due:  # So that the host holds one copy of the state at most.
            _attempt(own, self._errors, own.wait)
        # A copy, since the next step overwrites the original.
        copy = jax.tree.map(np.array, self._state) if due else None
        for number, own in due:
            place = number if len(self._seeds) > 1 else ...
            state = jax.tree.map(lambda array, place=place: np.asarray(array[place]), copy)
            state = self._setup.stacking.by_layer(state)
            _attempt(
                own, self._errors, own.save, state, self._step_schedule.scores(self._sent[number])
            )
        factors = np.reshape(
            [own.rate_factor for own in self._seeds], np.shape(self._state.rate_factor)
        )
        self._state = self._state._replace(rate_factor=replicate(factors))
