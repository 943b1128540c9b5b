"""The order in which the sides of all rows are run."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from benchmarks.harness.workers import Worker, alternate
from benchmarks.settings import OURS, ROWS, Settings

CACHE_FILL = "cache_fill"
_TRAINING = "benchmarks.speed.trials:Training", "benchmarks.peers.trials:Training"
_TRIALS = {  # Ours and the peer's, by the kind of row.
    "step": _TRAINING,
    "run": _TRAINING,
    "predict": ("benchmarks.speed.trials:Prediction", "benchmarks.peers.trials:Prediction"),
    "parse": ("benchmarks.speed.parsing:Ours", "benchmarks.speed.parsing:Spacy"),
}
Measured = dict[str, dict[str, dict[str, Any]]]  # By row, then by side.


@dataclasses.dataclass
class Schedule:
    """Row by row. Up to `jobs` of a row's sides compile together, and then their rounds alternate.

    `peers` has each PyTorch peer's mode of `torch.compile`, or None for the eager one.
    """

    settings: Settings
    peers: Mapping[str, str | None]
    jobs: int
    _described: dict[str, Any] = dataclasses.field(default_factory=dict)

    def run(self, names: Sequence[str]) -> Iterator[Measured]:
        """Yields all that is measured so far, after each row. A failed side has an `error`."""
        measured: Measured = {}
        for name in names:
            print(f"Timing {name}.", file=sys.stderr)
            stand_in = ROWS[name].quick_stand_in if self.settings.effort.quick else None
            if stand_in in measured:
                ours = {k: v for k, v in measured[stand_in][OURS].items() if "flops" not in k}
                self._described[name] = self._described[stand_in]
                measured[name] = {OURS: ours | {"taken_from": stand_in}} | self._row(name)
            else:
                measured[name] = self._row(name)
            yield measured
        if any(ROWS[name].kind == "run" for name in names):
            print("Filling the syntax cache.", file=sys.stderr)
            with Worker(self.settings.scratch) as worker:
                worker.build("benchmarks.speed.trials:CacheFill", self.settings)
                measured[CACHE_FILL] = {OURS: worker.finish()}
            yield measured

    def _row(self, name: str) -> dict[str, dict[str, Any]]:
        row, effort = ROWS[name], self.settings.effort
        ours, theirs = _TRIALS[row.kind]
        peers = {row.peer: None} if row.peer != "torch" and self.peers else self.peers
        sides = [*[OURS] * (name not in self._described), *peers]
        with contextlib.ExitStack() as running:
            workers = {side: running.enter_context(Worker(self.settings.scratch)) for side in sides}
            if OURS in workers:
                workers[OURS].build(ours, row, self.settings)
                self._described[name] = workers[OURS].wait() or {}
            for side, mode in peers.items():
                given = [self._described[name].get("batches")] * (row.kind in ("step", "run"))
                workers[side].build(theirs, row, self.settings, mode, *given)
            everyone = list(workers.values())
            for worker in everyone:
                worker.wait()
            for start in range(0, len(everyone), self.jobs):
                for worker in everyone[start : start + self.jobs]:
                    worker.call("warm_up")
                for worker in everyone[start : start + self.jobs]:
                    worker.wait()
            alternate(everyone, effort.rounds, effort.seconds)
            return {side: worker.finish() for side, worker in workers.items()}
