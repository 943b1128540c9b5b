import functools
import math

import pytest

from benchmarks.harness import timing
from benchmarks.harness.ceiling import Ceiling
from benchmarks.harness.workers import Harness


class Logging(timing.Trial):
    """Appends its name to `log` in each round. Without a log, it fails while it is built."""

    def __init__(self, name, log, description=None):
        super().__init__()
        self.round, self._description = functools.partial(log.append, name), description

    def describe(self):
        return {"batches": [1, 2]}

    def measure(self):
        return {"given": self._description}


def side(name, log):
    return f"{__name__}:Logging", name, log


def test_timing_separates_compilation_from_steps(monkeypatch):
    clock = [0.0]

    def run(passes):
        clock[0] += 0.03 * passes + (0 if clock[0] else 4)

    timer = timing.Timer(run, steps=2)
    with monkeypatch.context() as patch:
        patch.setattr(timing.time, "perf_counter", lambda: clock[0])
        timer.warm_up()
        for _ in range(3):
            timer.round()
    assert timer.summary()["round_seconds"] == pytest.approx([0.015] * 3)
    assert timer.summary()["compile_seconds"] == pytest.approx(4)


def test_the_sides_take_turns_and_a_peer_gets_the_description(in_process, tmp_path):
    harness, log = Harness(tmp_path, rounds=3, seconds=math.inf, jobs=1), []
    assert list(harness.run({"row": {"torch": side("b", log), "ours": side("a", log)}})) == ["row"]
    assert "".join(log) == "ababab"
    assert harness.measurements["row"]["torch"] == {"given": {"batches": [1, 2]}}


def test_a_failed_side_does_not_stop_the_others(in_process, tmp_path):
    harness, log = Harness(tmp_path, rounds=1, seconds=math.inf, jobs=2), []
    rows = {
        "first": {"ours": side("a", None), "torch": side("b", log)},
        "second": {"ours": side("c", log), "torch": side("d", None)},
    }
    assert list(harness.run(rows)) == ["first", "second"]
    assert log == ["c"]  # Without nli-jax's description, the first row's peer has nothing to run.
    assert "AttributeError" in harness.measurements["first"]["ours"]["error"]
    assert "AttributeError" in harness.measurements["second"]["torch"]["error"]


def test_a_slow_moment_does_not_lower_the_ceiling():
    ceiling = Ceiling("float32")
    ceiling.rounds = [3.0, 2.0, 9.0]
    assert ceiling.flops_per_second == 2048**3
