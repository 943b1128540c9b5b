import os
from concurrent import futures

import pytest

from benchmarks.harness import ceiling, timing, workers


class _InlineExecutor(futures.Executor):
    """Stands in for a worker process: it runs each call at once, on the trial that it holds."""

    trial = None

    def submit(self, function, *arguments):
        future, workers._trial = futures.Future(), self.trial
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        self.trial, workers._trial = workers._trial, None
        return future


@pytest.fixture
def in_process(monkeypatch):
    """Runs trials in the test's process, which has JAX loaded, and keeps their rounds short."""
    monkeypatch.setattr(workers, "_new_process", lambda _: _InlineExecutor())
    monkeypatch.setattr(timing, "_ROUND_SECONDS", 1e-9)
    monkeypatch.setattr(ceiling, "_CPU_SIZE", 64)
    monkeypatch.setattr(os, "sched_setaffinity", lambda *_: None, raising=False)
