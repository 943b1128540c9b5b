"""A whole run, from a config to `results.json`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from nli_jax.training.loop import train
from nli_jax.training.multitask import MultiTaskTraining
from nli_jax.training.nli_task import NliTask
from nli_jax.training.parser_task import ParserTask
from nli_jax.training.task import Task
from nli_jax.training.validation import validate
from nli_jax.training.workdir import Workdir
from parser_port.storage import read_json, write_json

_TASKS: dict[str, Callable[[ConfigDict, Path | None], Task]] = {
    "parser": ParserTask,
    "mtdnn_multitask": MultiTaskTraining,
}


def train_and_evaluate(config: ConfigDict, workdir: str | os.PathLike[str]) -> dict[str, Any]:
    """Trains or resumes in `workdir`, and returns the best-on-dev model's results."""
    validate(config)
    run = Workdir(Path(workdir).expanduser())
    with run.claim(config):
        # A resumed run takes its vocabulary, vectors and parser from its own model folder.
        begun = run.model if run.model.exists() else None
        task = _TASKS.get(config.model.name, NliTask)(config, begun)
        progress = train(task, config, run)
        if not run.results.exists():  # It still exists only if no step ran: test is scored once.
            summary = {
                "train_count": task.size,
                "steps": progress.step,
                "best_step": progress.best_step,
                "train_seconds": round(progress.seconds, 1),
            }
            write_json(run.results, {**task.final_results(run.model), **summary})
        return read_json(run.results)
