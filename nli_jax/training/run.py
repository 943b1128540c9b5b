"""A whole run, from a config to `results.json`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from nli_jax import devices, hosts
from nli_jax.training.checkpoints import Progress
from nli_jax.training.loop import train
from nli_jax.training.multitask import MultiTaskTraining
from nli_jax.training.nli_task import NliTask
from nli_jax.training.parser_task import ParserTask
from nli_jax.training.task import Task
from nli_jax.training.validation import validate
from nli_jax.training.workdir import Workdir, settings_digest
from parser_port.storage import read_json, write_json

_TASKS: dict[str, Callable[[ConfigDict, Path | None], Task]] = {
    "parser": ParserTask,
    "mtdnn_multitask": MultiTaskTraining,
}


def train_and_evaluate(config: ConfigDict, workdir: str | os.PathLike[str]) -> dict[str, Any]:
    """Trains or resumes in `workdir`, and returns the best-on-dev model's results.

    On SIGTERM or Ctrl-C it saves, and then raises SystemExit or KeyboardInterrupt.
    """
    validate(config)
    hosts.require_same("config or devices", settings_digest(config) + devices.describe())
    run = Workdir(workdir)
    with run.claim(config):
        # A resumed run takes its vocabulary, vectors and parser from its own model folder.
        task = _TASKS.get(config.model.name, NliTask)(config, run.begun_model())
        hosts.require_same("data", task.data_digest)
        progress = train(task, config, run)
        return hosts.on_leader(lambda: _results(task, config, run, progress))


def _results(task: Task, config: ConfigDict, run: Workdir, progress: Progress) -> dict[str, Any]:
    if not run.results.exists():  # It still exists only if no step ran: test is scored once.
        summary = {
            "train_count": task.size,
            "steps": progress.step,
            "best_step": progress.best_step,
            "train_seconds": round(progress.seconds, 1),
            "devices": devices.describe(),
            "dtype": devices.training_dtype(config.train.dtype),
        }
        write_json(run.results, {**task.final_results(run.model), **summary})
        run.upload()
    return read_json(run.results)
