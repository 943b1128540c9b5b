"""How every side is timed."""

import abc
import dataclasses
import math
import resource
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

_ROUND_SECONDS = 0.5  # Long enough that the waits at a round's start and end do not show.


def seconds_of(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


@dataclasses.dataclass
class Task:
    """`run(n)` makes n passes and waits for the last. A pass is `units` steps, or one call."""

    run: Callable[[int], object]
    units: int = 1
    first_pass: float = 0.0
    passes: int = 0
    rounds: list[float] = dataclasses.field(default_factory=list)

    def warm_up(self) -> None:
        self.first_pass = seconds_of(lambda: self.run(1))

    def round(self) -> None:
        seconds = seconds_of(lambda: self.run(self.passes or 1)) / (self.passes or 1)
        if not self.passes:
            self.passes = math.ceil(_ROUND_SECONDS / seconds)
            if self.passes > 1:
                return self.round()
        self.rounds.append(seconds)

    @property
    def seconds(self) -> float:
        """The median of a unit."""
        return statistics.median(self.rounds) / self.units

    def summary(self) -> dict[str, Any]:
        """Compile time is what the first pass took beyond the median one."""
        median, rounds = statistics.median(self.rounds), self.rounds
        return {
            "median_seconds": self.seconds,
            "spread": (max(rounds) - min(rounds)) / median if len(rounds) > 1 else None,
            "round_seconds": [seconds / self.units for seconds in rounds],
            "compile_seconds": max(0.0, self.first_pass - median),
        }


class Trial(abc.ABC):
    """One side of one row, in a process of its own. A round times each of its `tasks` once."""

    tasks: dict[str, Task]

    def describe(self) -> dict[str, Any]:
        """What is known before anything is timed."""
        return {}

    @abc.abstractmethod
    def device_bytes(self) -> int | None:
        """The most accelerator memory that arrays have held; None on a CPU."""

    def warm_up(self) -> None:
        for task in self.tasks.values():
            task.warm_up()

    def round(self) -> None:
        for task in self.tasks.values():
            task.round()

    def memory(self) -> dict[str, Any]:
        resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return {
            "peak_host_bytes": resident * (1 if sys.platform == "darwin" else 1024),
            "peak_device_bytes": self.device_bytes(),
        }

    def measure(self) -> dict[str, Any]:
        """The first task's times, once the rounds are over."""
        return next(iter(self.tasks.values())).summary() | self.memory()
