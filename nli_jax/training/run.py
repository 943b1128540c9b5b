"""A whole run, from a config to `results.json`."""

import contextlib
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from nli_jax.config import completed
from nli_jax.data.digests import is_current, split_digests
from nli_jax.runtime import devices, hosts
from nli_jax.training.loop import Run, train
from nli_jax.training.tasks.multitask import MultiTaskTraining
from nli_jax.training.tasks.nli import NliTask
from nli_jax.training.tasks.parser import ParserTask
from nli_jax.training.tasks.task import Task
from nli_jax.training.validation import validate
from nli_jax.training.workdir.checkpoints import Progress
from nli_jax.training.workdir.folder import Workdir, settings_digest
from nli_jax.training.workdir.results import discard_results, write_results
from parser_port.errors import InputError
from parser_port.io.storage import read_json
from parser_port.nn.forks import require_unforked

logger = logging.getLogger(__name__)
Location = str | os.PathLike[str]
_TASKS: dict[str, Callable[[ConfigDict, Path | None], Task]] = {
    "parser": ParserTask,
    "mtdnn_multitask": MultiTaskTraining,
}


def make_task(config: ConfigDict, begun: Path | None, parse: bool = True) -> Task:
    """A resumed run takes its vocabulary, vectors and parser from its own model folder, `begun`."""
    task = _TASKS.get(config.model.name)
    return task(config, begun) if task else NliTask(config, begun, parse)


def train_and_evaluate(config: ConfigDict, workdir: Location) -> dict[str, Any]:
    """Trains or resumes in `workdir`, and returns the best-on-dev model's results.

    On SIGTERM or Ctrl-C it saves, and then raises SystemExit or KeyboardInterrupt.
    """
    (outcome,) = train_together([(config, workdir)])
    if isinstance(outcome, InputError):
        raise outcome
    return outcome


def train_together(
    wanted: Sequence[tuple[ConfigDict, Location]],
) -> list[dict[str, Any] | InputError]:
    """For configs that differ only in their seed: each one's results, or why it failed."""
    require_unforked()
    hosts.require_joined()
    with contextlib.ExitStack() as claims:
        runs = []
        for given, location in wanted:
            config, workdir = completed(given), Workdir(location)
            validate(config)
            hosts.require_same("config or devices", settings_digest(config) + devices.describe())
            claims.enter_context(workdir.claim(config))
            runs.append(Run(task := make_task(config, workdir.begun_model()), config, workdir))
            hosts.require_same("data", task.data_digest)
        digests = split_digests(runs[0].config.data)
        return [
            _results(run, outcome, digests) if isinstance(outcome, Progress) else outcome
            for run, outcome in zip(runs, train(runs), strict=True)
        ]


def _results(run: Run, progress: Progress, digests: dict[str, str]) -> dict[str, Any]:
    task, config, workdir = run
    summary = {
        "train_count": task.size,
        "steps": progress.step,
        "best_step": progress.best_step,
        "train_seconds": round(progress.seconds, 1),
        "pairs_per_second": round(progress.rows_per_second, 1) or None,
        "compile_seconds": round(progress.compile_seconds, 2),
        "devices": devices.describe(),
        "dtype": devices.chosen_dtype(config.train.dtype),
        "data_digests": digests,
    }

    def on_leader() -> dict[str, Any]:
        # Results still exist only if no step ran: the same test data is scored once.
        if workdir.results.exists() and not is_current(read_json(workdir.results), digests):
            logger.warning("A data file has changed, so the model is scored again.")
            discard_results(workdir)
        if not workdir.results.exists():
            write_results(workdir, lambda into: task.final_results(workdir.model, into) | summary)
            workdir.upload()
        return read_json(workdir.results)

    return hosts.on_leader(on_leader)
