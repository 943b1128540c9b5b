"""Runs nli-jax commands as child processes, and forwards stop signals to them."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

_PROGRAM = (sys.executable, "-P", "-c", "from nli_jax.cli import main; main()")
_MEMORY_UNIT = 1 if sys.platform == "darwin" else 1024


class Exit(NamedTuple):
    """Holds a finished process's exit status, wall time and peak host memory."""

    status: int
    seconds: float
    peak_memory_gb: float


class Processes:
    """Starts child processes. `stop_signal` is the signal that stopped the sweep, or 0."""

    def __init__(self, *, parallel: bool):
        self.stop_signal = 0
        self._running: set[int] = set()
        # The same path, so that a child runs the code that its parent runs.
        self._environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        if parallel:  # Otherwise the first child would take most of a GPU's memory.
            self._environment.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

    @contextlib.contextmanager
    def forwarding_signals(self) -> Iterator[None]:
        """Stops the children on SIGINT or SIGTERM, for as long as the context is open."""
        numbers = (signal.SIGINT, signal.SIGTERM)
        before = {number: signal.signal(number, self._stop) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _stop(self, number: int, _frame: object = None) -> None:
        """Sends SIGTERM to all children. JAX's garbage-collection callback can swallow SIGINT."""
        self.stop_signal = number
        for process_id in self._running.copy():
            with contextlib.suppress(ProcessLookupError):
                os.kill(process_id, signal.SIGTERM)

    def run(self, arguments: Sequence[str], log: Path) -> Exit:
        """Runs nli-jax with these arguments until it exits, and appends its output to `log`."""
        started = time.monotonic()
        with log.open("ab") as output:
            process = subprocess.Popen(
                [*_PROGRAM, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=self._environment,
            )
        self._running.add(process.pid)
        if self.stop_signal:  # The signal came while the child was starting.
            os.kill(process.pid, signal.SIGTERM)
        _, status, usage = os.wait4(process.pid, 0)  # Popen.wait() would not tell the memory.
        self._running.discard(process.pid)
        process.returncode = os.waitstatus_to_exitcode(status)
        memory = usage.ru_maxrss * _MEMORY_UNIT / 1e9
        return Exit(process.returncode, round(time.monotonic() - started, 1), round(memory, 2))
