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
_Trial = tuple[str, str]  # A row and a side.


def _groups(trials: list[_Trial], size: int) -> Iterator[list[_Trial]]:
    return (trials[start : start + size] for start in range(0, len(trials), size))


@dataclasses.dataclass
class Schedule:
    """A few sides load together. Up to `jobs` then compile together, and each is timed alone.

    `peers` has each peer's mode of `torch.compile`, or None for the eager one.
    """

    settings: Settings
    peers: Mapping[str, str | None]
    jobs: int
    _ours: dict[str, Worker] = dataclasses.field(default_factory=dict)

    def run(self, names: Sequence[str]) -> Iterator[Measured]:
        """Yields all that is measured so far, after each side. A failed side has an `error`."""
        quick = self.settings.effort.quick
        stand_ins = {
            n: other for n in names if quick and (other := ROWS[n].quick_stand_in) in names
        }
        trials = [(name, side) for name in names for side in (OURS, *self.peers)]
        if any(ROWS[name].kind == "run" for name in names):
            trials.append((CACHE_FILL, OURS))
        measured: Measured = {}
        for group in _groups(trials, max(2, self.jobs)):
            own = [(name, side) for name, side in group if side != OURS or name not in stand_ins]
            workers = self._load(own, stand_ins)
            for together in _groups(own, self.jobs):
                print(", ".join(f"{name} ({side})" for name, side in together), file=sys.stderr)
                for trial in together:
                    workers[trial].warm_up()
                for trial in together:
                    workers[trial].wait()
                for name, side in together:
                    measured.setdefault(name, {})[side] = _outcome(workers[name, side])
                    for borrower in (n for n in stand_ins if (stand_ins[n], OURS) == (name, side)):
                        measured.setdefault(borrower, {})[OURS] = _lent(measured[name][OURS], name)
                    yield measured

    def _load(self, trials: list[_Trial], stand_ins: Mapping[str, Any]) -> dict[_Trial, Worker]:
        settings = self.settings
        workers = {trial: Worker(settings.scratch, _heaviest_module(*trial)) for trial in trials}
        # Ours come first, because a peer waits to be told which batches were sampled.
        for name, side in sorted(trials, key=lambda trial: trial[1] != OURS):
            worker = workers[name, side]
            if name == CACHE_FILL:
                worker.build("benchmarks.ours:CacheFill", settings)
                continue
            row = ROWS[name]
            kind = "Prediction" if row.kind == "predict" else "Training"
            if side == OURS:
                self._ours[name] = worker
                worker.build(f"benchmarks.ours:{kind}", row, settings)
                continue
            ours = self._ours[stand_ins.get(name, name)].description
            peer = f"benchmarks.peers.trials:{kind}", row, settings, self.peers[side]
            if kind == "Prediction":
                worker.build(*peer)
            else:
                worker.build(*peer, [] if ours.exception() else ours.result()["batches"])
        for worker in workers.values():
            worker.wait()
        return workers


def _heaviest_module(name: str, side: str) -> str:
    if side == OURS:
        return "benchmarks.ours"
    return "benchmarks.peers.bert" if ROWS[name].is_bert else "torch._dynamo"  # Optimisers load it.


def _lent(measured: dict[str, Any], name: str) -> dict[str, Any]:
    return {k: v for k, v in measured.items() if "flops" not in k} | {"taken_from": name}


def _outcome(worker: Worker) -> dict[str, Any]:
    try:
        measured = worker.measure()
    except Exception as error:  # One side's failure should not cost the other rows' minutes.
        traceback.print_exception(error)
        return {"error": f"{type(error).__name__}: {error}".splitlines()[0]}
    measured.pop("batches", None)
    return measured
