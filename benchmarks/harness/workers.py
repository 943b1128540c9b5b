"""Runs each trial in a process of its own, so that its memory and its threads are its own."""

import multiprocessing
import os
import pkgutil
import sys
import tempfile
import time
import traceback
from collections.abc import Sequence
from concurrent import futures
from pathlib import Path
from typing import Any, Self

from benchmarks.harness.timing import Trial
from nli_jax.runtime.process_settings import (
    ignore_absent_gpu,
    keep_to_this_host,
    tune_for_installed_devices,
)

_trial: Trial  # A worker process has one.


def _start_cold(scratch: Path) -> None:
    """No compilation is served from an earlier process's cache."""
    ignore_absent_gpu()
    tune_for_installed_devices()  # As our command does. The peer gains from malloc's part too.
    keep_to_this_host()
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = tempfile.mkdtemp(dir=scratch)
    os.environ["TRITON_CACHE_DIR"] = tempfile.mkdtemp(dir=scratch)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Other workers need the GPU's memory.


def _new_process(scratch: Path) -> futures.Executor:
    context = multiprocessing.get_context("spawn")
    return futures.ProcessPoolExecutor(1, context, _start_cold, (scratch,))


def _apply(name: str, *arguments: Any) -> Any:
    return pkgutil.resolve_name(name)(*arguments)


def call_apart(scratch: Path, name: str, *arguments: Any) -> Any:
    """Keeps this process small and off the device. A child's peak memory starts at its parent's."""
    with _new_process(scratch) as process:
        return process.submit(_apply, name, *arguments).result()


def _build(name: str, *arguments: Any) -> dict[str, Any]:
    global _trial
    _trial = _apply(name, *arguments)
    return _trial.describe()


def _call(method: str) -> Any:
    return getattr(_trial, method)()


class Worker:
    """A process that sleeps whenever it has nothing to do. After a failure it does no more."""

    def __init__(self, scratch: Path):
        self._process, self._tasks = _new_process(scratch), list[futures.Future]()
        self._error = ""
        before = set(multiprocessing.active_children())
        self._submit(os.getpid)  # The first task starts the process.
        self._children = set(multiprocessing.active_children()) - before

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for child in self._children:
            child.kill()
        self._process.shutdown(cancel_futures=True)

    def _submit(self, *call: Any) -> None:
        try:
            if not self._error:
                self._tasks.append(self._process.submit(*call))
        except futures.BrokenExecutor as error:  # It was killed, perhaps for memory.
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        """One side's failure should not cost the other rows' minutes."""
        if isinstance(error, TimeoutError):
            self._error = "it did not finish in the time that was left"
        else:
            traceback.print_exception(error, file=sys.stderr)
            self._error = f"{type(error).__name__}: {error}".splitlines()[0]
        self.__exit__()

    def build(self, name: str, *arguments: Any) -> None:
        """Its result is the trial's description."""
        self._submit(_build, name, *arguments)

    def call(self, method: str) -> None:
        self._submit(_call, method)

    def wait(self, deadline: float | None = None) -> Any:
        """The last call's result, or None after a failure."""
        result = None
        while self._tasks and not self._error:
            try:
                result = self._tasks.pop(0).result(deadline and deadline - time.monotonic())
            except Exception as error:
                self._fail(error)
        return None if self._error else result

    def finish(self, deadline: float | None = None) -> dict[str, Any]:
        """Ends the process, and gives its measurements or its `error`."""
        self.call("measure")
        measured = self.wait(deadline)
        if not self._error and not (deadline and time.monotonic() > deadline):
            self._process.shutdown()  # Unhurried, so that it frees the device and its locks.
        return {"error": self._error} if self._error else measured


def alternate(
    sides: Sequence[Worker], rounds: int, seconds: float, deadline: float | None = None
) -> None:
    """One round of each side in turn, so that a noisy minute hits all. Ends after `seconds`."""
    began = time.monotonic()
    for _ in range(rounds):
        for worker in sides:
            worker.call("round")
            worker.wait(deadline)
        if time.monotonic() - began > seconds:
            return
