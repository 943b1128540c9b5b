"""Runs each trial in a process of its own, so that its memory and its threads are its own."""

import concurrent.futures
import multiprocessing
import os
import pkgutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.timing import Trial

T = TypeVar("T")
_trial: Trial  # A worker process has one.


def _start_cold(scratch: Path) -> None:
    """No compilation is served from an earlier process's cache."""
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


def _build(name: str, *arguments: Any) -> dict[str, Any]:
    global _trial
    _trial = pkgutil.resolve_name(name)(*arguments)
    return _trial.describe()


def _call(method: str) -> Any:
    return getattr(_trial, method)()


class Worker:
    """Builds the trial that `name` names and warms it up, then sleeps until `measure`."""

    def __init__(self, scratch: Path, name: str, *arguments: Any):
        self._process = _new_process(scratch)
        self.description = self._process.submit(_build, name, *arguments)
        self._warm = self._process.submit(_call, "warm_up")

    def wait(self) -> None:
        concurrent.futures.wait([self._warm])

    def measure(self) -> dict[str, Any]:
        """Ends the process, and raises whatever the trial raised."""
        with self._process:
            self.description.result()
            self._warm.result()
            return self._process.submit(_call, "measure").result()
