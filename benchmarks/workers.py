"""Runs each trial in a process of its own, so that its memory and its threads are its own."""

import concurrent.futures
import importlib
import multiprocessing
import os
import pkgutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.timing import Trial
from nli_jax.process_settings import tune_for_installed_devices

T = TypeVar("T")
_trial: Trial  # A worker process has one.


def _start_cold(scratch: Path) -> None:
    """No compilation is served from an earlier process's cache."""
    tune_for_installed_devices()  # As our command does. The peer gains from malloc's part too.
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = tempfile.mkdtemp(dir=scratch)
    os.environ["TRITON_CACHE_DIR"] = tempfile.mkdtemp(dir=scratch)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Other workers need the GPU's memory.
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")


def _new_process(scratch: Path) -> concurrent.futures.Executor:
    context = multiprocessing.get_context("spawn")
    return concurrent.futures.ProcessPoolExecutor(1, context, _start_cold, (scratch,))


def call_apart(scratch: Path, function: Callable[..., T], *arguments: Any) -> T:
    """Keeps this process small and off the GPU. A child's peak memory starts at its parent's."""
    with _new_process(scratch) as process:
        return process.submit(function, *arguments).result()


def _import(module: str) -> None:
    importlib.import_module(module)


def _build(name: str, *arguments: Any) -> dict[str, Any]:
    global _trial
    _trial = pkgutil.resolve_name(name)(*arguments)
    return _trial.describe()


def _call(method: str) -> Any:
    return getattr(_trial, method)()


class Worker:
    """A process that starts by importing `module`. It sleeps whenever it has nothing to do."""

    def __init__(self, scratch: Path, module: str):
        self._process, self._tasks = _new_process(scratch), list[concurrent.futures.Future]()
        self._submit(_import, module)

    def _submit(self, function: Callable, *arguments: Any) -> concurrent.futures.Future:
        try:
            task = self._process.submit(function, *arguments)
        except concurrent.futures.BrokenExecutor as error:  # It was killed, perhaps for memory.
            task = concurrent.futures.Future()
            task.set_exception(error)
        self._tasks.append(task)
        return task

    def build(self, name: str, *arguments: Any) -> None:
        self.description = self._submit(_build, name, *arguments)

    def warm_up(self) -> None:
        self._submit(_call, "warm_up")

    def wait(self) -> None:
        concurrent.futures.wait(self._tasks)

    def measure(self) -> dict[str, Any]:
        """Ends the process, and raises the first error that it met."""
        with self._process:
            for task in self._tasks:
                task.result()
            return self._submit(_call, "measure").result() | self.description.result()
