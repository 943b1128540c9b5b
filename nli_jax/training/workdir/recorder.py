"""Writes a run's metrics, checkpoints and best model while it trains. Only process 0 writes."""

import copy
import json
import os
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from nli_jax.runtime import hosts
from nli_jax.training.step import TrainState
from nli_jax.training.workdir.checkpoints import Checkpoints, Progress
from nli_jax.training.workdir.folder import Workdir
from parser_port.io.storage import atomic_file


def _precedes_checkpoint(line: str, resumed: Progress) -> bool:
    try:
        row = json.loads(line)
    except ValueError:  # A crash or a full disk truncated the line.
        return False
    last = resumed.scored_step if row["split"] == "dev" else resumed.step
    return line.endswith("\n") and row["step"] <= last


class _MetricsLog:
    """Appends metrics to `metrics.jsonl` and to TensorBoard's event file."""

    def __init__(self, path: Path, events: Path, resumed: Progress):
        from tensorboardX import SummaryWriter  # It imports PyTorch, if that is installed.

        self._path = path
        # Lines from after the checkpoint are dropped, since those steps will run again.
        lines = path.read_text(encoding="utf-8").splitlines(keepends=True) if path.exists() else []
        with atomic_file(path) as partial:
            kept = (line for line in lines if _precedes_checkpoint(line, resumed))
            partial.write_text("".join(kept), encoding="utf-8")
        # tensorboardX would take a colon in a relative path for a remote scheme.
        self._events = SummaryWriter(str(events.resolve()), purge_step=resumed.step + 1)

    def write(self, step: int, split: str, values: Mapping[str, float]) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, "split": split, **values}) + "\n")
        for name, value in values.items():
            self._events.add_scalar(f"{split}/{name}", value, step)
        self._events.flush()

    def flush_to_disk(self) -> None:
        with self._path.open("a") as file:
            os.fsync(file.fileno())

    def close(self) -> None:
        self._events.close()


class Recorder:
    """Logs metrics at once, and writes checkpoints and the best model on a background thread."""

    def __init__(
        self,
        workdir: Workdir,
        resumed: Progress,
        export: Callable[[TrainState, Path], None],
        max_to_keep: int,
    ):
        self._workdir, self._export = workdir, export
        self._checkpoints = Checkpoints(workdir.checkpoints, max_to_keep)
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future | None = None
        self._log = None
        if hosts.is_process_zero():
            self._log = _MetricsLog(workdir.metrics, workdir.events, resumed)

    def log(self, step: int, split: str, values: Mapping[str, float]) -> None:
        if self._log:
            self._log.write(step, split, values)

    def save(self, state: TrainState, progress: Progress) -> None:
        """Starts a background save. `state` must be host arrays that nothing else will change."""
        if hosts.is_process_zero():
            self.wait()
            self._writing = self._writer.submit(self._write, state, copy.deepcopy(progress))

    def _write(self, state: TrainState, progress: Progress) -> None:
        # The order is log, checkpoint, best model, so that a resumed run can recover from any kill.
        if self._log:
            self._log.flush_to_disk()
        self._checkpoints.save(state, progress)
        self._workdir.upload()
        self.export_if_best(state, progress)

    def export_if_best(self, state: TrainState, progress: Progress) -> None:
        """Writes the weights into the model folder if this step has the best dev score so far."""
        if hosts.is_process_zero() and progress.best_step == progress.step > 0:
            self._export(state, self._workdir.model)
            self._workdir.upload()

    @property
    def has_failed(self) -> bool:
        """Says whether the last save failed, in which case `wait` raises its error."""
        return bool(self._writing and self._writing.done() and self._writing.exception())

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def close(self) -> None:
        self._writer.shutdown()
        if self._log:
            self._log.close()
