"""All that a run writes while it trains. The leader writes it, most of it in the background."""

import copy
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from nli_jax.runtime import hosts
from nli_jax.training.step import TrainState
from nli_jax.training.workdir.checkpoints import Checkpoints, Progress
from nli_jax.training.workdir.folder import Workdir
from nli_jax.training.workdir.metrics_log import MetricsLog


class Recorder:
    def __init__(
        self,
        workdir: Workdir,
        resumed: Progress,
        export: Callable[[TrainState, Path], None],
        kept_checkpoints: int,
    ):
        self._workdir, self._export = workdir, export
        self._checkpoints = Checkpoints(workdir.checkpoints, kept_checkpoints)
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future | None = None
        self._log = None
        if hosts.is_process_zero():
            self._log = MetricsLog(workdir.metrics, workdir.events, resumed)

    def log(self, step: int, split: str, values: Mapping[str, float]) -> None:
        if self._log:
            self._log.write(step, split, values)

    def save(self, state: TrainState, progress: Progress) -> None:
        """Returns at once. `state` must be host arrays that nothing else will change."""
        if hosts.is_process_zero():
            self.wait()
            self._writing = self._writer.submit(self._write, state, copy.deepcopy(progress))

    def _write(self, state: TrainState, progress: Progress) -> None:
        # Log, checkpoint, best model: in this order a kill leaves what a resumed run can mend.
        if self._log:
            self._log.flush_to_disk()
        self._checkpoints.save(state, progress)
        self._workdir.upload()
        self.export_if_best(state, progress)

    def export_if_best(self, state: TrainState, progress: Progress) -> None:
        if hosts.is_process_zero() and progress.best_step == progress.step > 0:
            self._export(state, self._workdir.model)
            self._workdir.upload()

    @property
    def has_failed(self) -> bool:
        """Whether the last save failed. If so, `wait` raises its error."""
        return bool(self._writing and self._writing.done() and self._writing.exception())

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def close(self) -> None:
        self._writer.shutdown()
        if self._log:
            self._log.close()
