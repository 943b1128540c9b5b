"""How both sides are timed."""

import abc
import math
import resource
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from benchmarks.settings import Effort

_ROUND_SECONDS = 0.2  # Long enough that the wait at a round's end does not show.


def seconds_of(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def time_rounds(run: Callable[[int], object], effort: Effort) -> list[float]:
    """The seconds of one pass, from each round. `run(n)` makes n passes and waits for the last."""

    def one_round(passes: int) -> float:
        return seconds_of(lambda: run(passes)) / passes

    first = one_round(1)
    passes = math.ceil(_ROUND_SECONDS / first)
    rounds = [first if passes == 1 else one_round(passes)]
    while len(rounds) < effort.rounds and passes * sum(rounds) < effort.seconds:
        rounds.append(one_round(passes))
    return rounds


class Trial(abc.ABC):
    """One side of one row. A pass is `units` training steps, or one call to predict.

    Steps are queued as in a training loop: the host builds each batch within the timed span, and
    waits for the device only when a round ends.
    """

    effort: Effort
    units = 1

    def describe(self) -> dict[str, Any]:
        """What is known before anything is timed."""
        return {}

    @abc.abstractmethod
    def run(self, passes: int) -> None: ...

    @abc.abstractmethod
    def device_bytes(self) -> int | None:
        """The most accelerator memory that arrays have held; None on a CPU."""

    def warm_up(self) -> None:
        self._first_pass = seconds_of(lambda: self.run(1))

    def measure(self) -> dict[str, Any]:
        """Compile time is what the first pass took beyond the median one."""
        rounds = time_rounds(self.run, self.effort)
        median = statistics.median(rounds)
        resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return {
            "median_seconds": median / self.units,
            "spread": (max(rounds) - min(rounds)) / median if len(rounds) > 1 else None,
            "round_seconds": [seconds / self.units for seconds in rounds],
            "compile_seconds": max(0.0, self._first_pass - median),
            "peak_host_bytes": resident * (1 if sys.platform == "darwin" else 1024),
            "peak_device_bytes": self.device_bytes(),
        }
