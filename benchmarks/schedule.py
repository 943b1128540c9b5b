"""The order in which the sides of all rows are run."""

import dataclasses
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from benchmarks.settings import ROWS, Settings
from benchmarks.workers import Worker

OURS = "ours"
CACHE_FILL = "cache_fill"
Measured = dict[str, dict[str, dict[str, Any]]]  # By row, then by side.


@dataclasses.dataclass
class Schedule:
    """Only one side is ever timed at once, but up to `jobs` may load and compile together.

    `peers` has each peer's mode of `torch.compile`, or None for the eager one.
    """

    settings: Settings
    peers: Mapping[str, str | None]
    jobs: int
    _ours: dict[str, Worker] = dataclasses.field(default_factory=dict)

    def run(self, names: Sequence[str]) -> Iterator[Measured]:
        """Yields all that is measured so far, after each group. A failed side has an `error`."""
        trials = [(name, side) for name in names for side in (OURS, *self.peers)]
        if any(ROWS[name].kind == "run" for name in names):
            trials.append((CACHE_FILL, OURS))
        measured: Measured = {}
        for start in range(0, len(trials), self.jobs):
            group = trials[start : start + self.jobs]
            print(", ".join(f"{name} ({side})" for name, side in group), file=sys.stderr)
            # Ours start first, because a peer waits to be told which batches were sampled.
            group.sort(key=lambda trial: trial[1] != OURS)
            workers = {trial: worker for trial in group if (worker := self._start(*trial))}
            for worker in workers.values():
                worker.wait()
            for (name, side), worker in workers.items():
                measured.setdefault(name, {})[side] = _outcome(worker)
            yield measured

    def _start(self, name: str, side: str) -> Worker | None:
        settings, scratch = self.settings, self.settings.scratch
        if name == CACHE_FILL:
            return Worker(scratch, "benchmarks.ours:CacheFill", settings)
        row = ROWS[name]
        trial = "Prediction" if row.kind == "predict" else "Training"
        if side == OURS:
            self._ours[name] = Worker(scratch, f"benchmarks.ours:{trial}", row, settings)
            return self._ours[name]
        if (ours := self._ours[name].description).exception():
            return None
        batches = [ours.result()["batches"]] if trial == "Training" else []
        peer = f"benchmarks.peers.trials:{trial}"
        return Worker(scratch, peer, row, settings, *batches, self.peers[side])


def _outcome(worker: Worker) -> dict[str, Any]:
    try:
        measured = worker.measure() | worker.description.result()
    except Exception as error:  # One side's failure should not cost the other rows' minutes.
        traceback.print_exception(error)
        return {"error": f"{type(error).__name__}: {error}".splitlines()[0]}
    measured.pop("batches", None)
    return measured
