"""Runs each trial in a separate process, so that trials share no memory, threads or caches.

A row is one comparison, such as DA's training step. Its sides are nli-jax, the peers that do the
same work with another library, and sometimes a numerical check. Each side is one `Trial`.
"""

import contextlib
import dataclasses
import multiprocessing
import os
import pkgutil
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any

from benchmarks.harness.timing import Trial
from nli_jax.runtime import process_settings

NLI_JAX, CHECK = "ours", "check"  # These sides' keys in the JSON. Any other side is a peer.
Side = tuple[Any, ...]  # A trial's "module:Class", and then the arguments of its constructor.
Measurements = dict[str, dict[str, dict[str, Any]]]  # Figures by row, and then by side.
_trial: Trial  # Each worker process has one.


def _prepare_worker(scratch: Path) -> None:
    """Applies the nli-jax command's process settings, and gives every compiler an empty cache."""
    process_settings.ignore_absent_gpu()
    process_settings.tune_for_installed_devices()  # Its malloc settings speed up the peers too.
    process_settings.keep_to_this_host()
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = tempfile.mkdtemp(dir=scratch)
    os.environ["TRITON_CACHE_DIR"] = tempfile.mkdtemp(dir=scratch)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Other workers need the GPU's memory.


def _new_process(scratch: Path) -> futures.Executor:
    context = multiprocessing.get_context("spawn")
    return futures.ProcessPoolExecutor(1, context, _prepare_worker, (scratch,))


def _call_by_name(name: str, *arguments: Any) -> Any:
    return pkgutil.resolve_name(name)(*arguments)


def call_in_subprocess(scratch: Path, name: str, *arguments: Any) -> Any:
    """Returns the result of calling the function "module:name" in a new process.

    The caller stays off the device and stays small: a child's peak memory starts at its parent's.
    """
    with _new_process(scratch) as process:
        return process.submit(_call_by_name, name, *arguments).result()


def _build_trial(*side: Any) -> dict[str, Any]:
    global _trial
    _trial = _call_by_name(*side)
    return _trial.describe()


def _call_trial(method: str) -> Any:
    return getattr(_trial, method)()


class Worker:
    """A process that builds and warms up one trial, and then runs the trial's methods on request.

    A failure stops the worker and is recorded, not raised, so that the other rows still run.
    """

    def __init__(self, scratch: Path, side: Side):
        self._process, self._error = _new_process(scratch), ""
        siblings = set(multiprocessing.active_children())
        self._calls = [self._process.submit(_build_trial, *side)]  # This starts the process.
        self._children = set(multiprocessing.active_children()) - siblings
        self.call("warm_up")

    def close(self) -> None:
        """Kills the worker's process, whatever it is doing."""
        for child in self._children:
            child.kill()
        self._process.shutdown(cancel_futures=True)

    def _fail(self, error: Exception) -> None:
        if isinstance(error, TimeoutError):
            self._error = "it did not finish in the time that was left"
        else:
            traceback.print_exception(error, file=sys.stderr)
            self._error = f"{type(error).__name__}: {error}".splitlines()[0]
        self.close()

    def call(self, method: str) -> None:
        """Queues a call of the named method of the trial, and returns without waiting."""
        try:
            if not self._error:
                self._calls.append(self._process.submit(_call_trial, method))
        except futures.BrokenExecutor as error:  # The process was killed, perhaps for memory.
            self._fail(error)

    def wait(self, deadline: float | None, calls: int | None = None) -> Any:
        """Waits for the first `calls` calls, or all. Returns the last result; None on failure."""
        try:
            for call in [] if self._error else self._calls[:calls]:
                result = call.result(deadline and deadline - time.monotonic())
        except Exception as error:
            self._fail(error)
        return None if self._error else result

    def finish(self, deadline: float | None) -> dict[str, Any]:
        """Ends the process, and returns the trial's figures or else an `error`."""
        self.call("measure")
        figures = self.wait(deadline)
        if not self._error and not (deadline and time.monotonic() > deadline):
            self._process.shutdown()  # A clean exit frees the device and its locks.
        return {"error": self._error} if self._error else figures


@dataclasses.dataclass
class Harness:
    """Runs the sides of benchmark rows, and collects their figures in `measurements`.

    At most `jobs` sides compile at once. A row is timed for `rounds` rounds, or until it has taken
    `seconds`. A side that is unfinished at `deadline`, a `time.monotonic()` value, fails.
    """

    scratch: Path
    rounds: int
    seconds: float
    jobs: int
    deadline: float | None = None
    measurements: Measurements = dataclasses.field(default_factory=dict)
    descriptions: dict[str, Any] = dataclasses.field(default_factory=dict)

    def run(self, rows: Mapping[str, Mapping[str, Side]]) -> Iterator[str]:
        """Compiles the rows together, times them one by one, and yields each finished row's name.

        A peer's constructor also gets the description that the row's nli-jax trial returned.
        """
        ready_by = self.deadline and self.deadline - self.seconds * len(rows)
        workers: dict[str, dict[str, Worker]] = {name: {} for name in rows}
        compiling: list[Worker] = []

        def start(name: str, side: str, *description: Any) -> None:
            if len(compiling) >= self.jobs:
                compiling.pop().wait(ready_by)
            workers[name][side] = worker = Worker(self.scratch, (*rows[name][side], *description))
            cleanup.callback(worker.close)
            compiling.append(worker)

        with contextlib.ExitStack() as cleanup:
            for name, sides in rows.items():
                print(f"Running {name}.", file=sys.stderr)
                for side in (NLI_JAX, CHECK):
                    if side in sides:
                        start(name, side)
            for name, sides in rows.items():
                if NLI_JAX in sides:
                    self.descriptions[name] = workers[name][NLI_JAX].wait(ready_by, calls=1)
                for side in sides:
                    if side not in workers[name] and self.descriptions[name] is not None:
                        start(name, side, self.descriptions[name])
            for worker in compiling:
                worker.wait(ready_by)
            for name, started in workers.items():
                self.take_turns(list(started.values()))
                for side, worker in started.items():
                    self.measurements.setdefault(name, {})[side] = worker.finish(self.deadline)
                yield name

    def take_turns(self, workers: Sequence[Worker]) -> None:
        """Times one round of each worker in turn, so that a noisy minute slows all of them."""
        start = time.monotonic()
        for _ in range(self.rounds):
            for worker in workers:
                worker.call("round")
                worker.wait(self.deadline)
            if time.monotonic() - start > self.seconds:
                return
