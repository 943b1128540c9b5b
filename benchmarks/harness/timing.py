"""Times repeated work. The same code times nli-jax and its peers."""

import dataclasses
import math
import resource
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024  # The unit of `ru_maxrss`.
_ROUND_SECONDS = 0.5  # Long enough that the waits at a round's start and end do not show.


def seconds_of(work: Callable[[], object]) -> float:
    """Calls `work` once and returns the wall-clock seconds that the call took."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@dataclasses.dataclass
class Timer:
    """Times `run(n)`, which must make n passes of `steps` steps and wait for the last result."""

    run: Callable[[int], object]
    steps: int = 1
    first_pass: float = 0.0
    passes: int = 0
    rounds: list[float] = dataclasses.field(default_factory=list)

    @classmethod
    def repeating(cls, work: Callable[[], object]) -> "Timer":
        """Returns a timer whose pass is one call of `work`."""
        return cls(lambda passes: [work() for _ in range(passes)])

    def warm_up(self) -> None:
        """Runs and times the first pass, which includes any compilation."""
        self.first_pass = seconds_of(lambda: self.run(1))

    def round(self) -> None:
        """Records the seconds per pass, over enough passes to fill half a second."""
        seconds = seconds_of(lambda: self.run(self.passes or 1)) / (self.passes or 1)
        if not self.passes:
            self.passes = math.ceil(_ROUND_SECONDS / seconds)
            if self.passes > 1:
                return self.round()
        self.rounds.append(seconds)

    @property
    def seconds(self) -> float:
        """Returns the seconds per step in the median round."""
        return statistics.median(self.rounds) / self.steps

    def summary(self) -> dict[str, Any]:
        """Returns the timings. Compile time is the first pass's time less the median pass's."""
        median, rounds = statistics.median(self.rounds), self.rounds
        return {
            "median_seconds": self.seconds,
            "spread": (max(rounds) - min(rounds)) / median if len(rounds) > 1 else None,
            "round_seconds": [seconds / self.steps for seconds in rounds],
            "compile_seconds": max(0.0, self.first_pass - median),
        }


class Trial:
    """The work that nli-jax or a peer does for one benchmark row, in a separate process.

    The process builds the trial, and calls `describe`, `warm_up`, `round` and finally `measure`.
    """

    def __init__(self) -> None:
        self.timers: dict[str, Timer] = {}

    def describe(self) -> dict[str, Any]:
        """Returns what a peer needs in order to do the same work, such as the batches."""
        return {}

    def warm_up(self) -> None:
        """Runs each timer's first pass, so that everything is compiled before the timed rounds."""
        for timer in self.timers.values():
            timer.warm_up()

    def round(self) -> None:
        """Times one round of each of the trial's timers."""
        for timer in self.timers.values():
            timer.round()

    def device_bytes(self) -> int | None:
        """Returns the peak accelerator memory that arrays have used, or None on a CPU."""
        return None

    def memory(self) -> dict[str, Any]:
        """Returns this process's peak memory so far, on the host and on the accelerator."""
        host_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MAXRSS_BYTES
        return {"peak_host_bytes": host_bytes, "peak_device_bytes": self.device_bytes()}

    def measure(self) -> dict[str, Any]:
        """Returns the trial's figures: by default, the first timer's timings and peak memory."""
        return next(iter(self.timers.values())).summary() | self.memory()
