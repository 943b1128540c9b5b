"""Carries out a whole run, from a config to `results.json`."""

import contextlib
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
from flax import nnx
from ml_collections import ConfigDict

from nli_jax.config import settings_digest
from nli_jax.data.digests import is_current, split_digests
from nli_jax.data.sets.named import official_count
from nli_jax.models.registry import PARSER, model_kind
from nli_jax.runtime import devices, hosts
from nli_jax.runtime.locations import cache_folder
from nli_jax.training.loop import train
from nli_jax.training.settings import Settings, TrainSettings, read_settings
from nli_jax.training.setup import Setup
from nli_jax.training.supervisor import Run, require_same_data
from nli_jax.training.tasks.multitask import MultiTaskTraining
from nli_jax.training.tasks.nli import NliTask
from nli_jax.training.tasks.parser import ParserTask
from nli_jax.training.tasks.task import Task
from nli_jax.training.tasks.template import TemplateTask
from nli_jax.training.workdir.checkpoints import Progress
from nli_jax.training.workdir.folder import Workdir
from nli_jax.training.workdir.former_defaults import as_released
from nli_jax.training.workdir.results import discard_results, write_results
from parser_port.errors import InputError
from parser_port.io.storage import read_json
from parser_port.nn.device_errors import advice_if_out_of_memory, require_unforked

logger = logging.getLogger(__name__)
Location = str | os.PathLike[str]


def make_task(settings: Settings, resumed_model: Path | None = None, parse: bool = True) -> Task:
    """Reads the data and returns the training task for the model in `settings`.

    A resumed run takes its vocabulary, vectors and parser from its model folder, `resumed_model`.
    With `parse=False` the pairs are not parsed, which is enough to plan a run.
    """
    if settings.model.name == PARSER:
        return ParserTask(settings.data, settings.model, resumed_model)
    if model_kind(settings.model.name).multi_task:
        return MultiTaskTraining(settings.data, settings.model, resumed_model)
    if settings.data.template:
        return TemplateTask(settings, resumed_model, parse)
    return NliTask(settings, resumed_model, parse)


def train_and_evaluate(config: ConfigDict, workdir: Location) -> dict[str, Any]:
    """Trains or resumes in `workdir`, and returns the results of the model that was best on dev.

    On SIGTERM or Ctrl-C it saves a checkpoint, and then raises SystemExit or KeyboardInterrupt.
    """
    (outcome,) = train_together([(config, workdir)])
    if isinstance(outcome, InputError):
        raise outcome
    return outcome


def train_together(
    jobs: Sequence[tuple[ConfigDict, Location]],
) -> list[dict[str, Any] | InputError]:
    """Trains several seeds of a config at once. Returns each seed's results, or its error."""
    require_unforked()
    hosts.require_joined()
    with contextlib.ExitStack() as claims:
        runs = []
        for config, location in jobs:
            settings, workdir = read_settings(config), Workdir(location)
            identity = settings_digest(settings.saved) + devices.describe()
            hosts.require_same("config or devices", identity)
            claims.enter_context(workdir.claim(settings.saved))
            settings = _as_it_began(settings, workdir)
            task = make_task(settings, workdir.resumed_model_folder())
            runs.append(Run(task, settings, workdir))
            hosts.require_same("data", task.data_digest)
        outcomes: dict[int, dict[str, Any] | InputError] = {}
        # Only seeds with the same training split can share a step.
        for digest in dict.fromkeys(run.task.data_digest for run in runs):
            group = [run for run in runs if run.task.data_digest == digest]
            outcomes |= dict(zip(map(id, group), _train_group(group), strict=True))
        return [outcomes[id(run)] for run in runs]


def checked_task(settings: Settings, location: Location, parse: bool) -> tuple[Task, int]:
    """Returns the task and the step it would resume from. Checks the workdir without writing."""
    workdir = Workdir(location)
    resumed_model, progress = workdir.inspect(settings.saved)
    task = make_task(_as_it_began(settings, workdir), resumed_model, parse)
    if progress:
        require_same_data(progress, task, workdir)
    return task, progress.step if progress else 0


def fill_caches(config: ConfigDict, location: Location) -> dict[str, Any]:
    """Caches what a run needs: downloads, word vectors, encoder weights, train and dev syntax."""
    settings = read_settings(config)
    task, step = checked_task(settings, location, parse=True)
    if not step:
        task.initial_model(nnx.Rngs(settings.seed))
    return {"train_count": task.size, "cache": str(cache_folder())}


def _as_it_began(settings: Settings, workdir: Workdir) -> Settings:
    """Returns `settings` with the defaults and data rules under which the workdir's run began."""
    config = settings.saved
    skipped, dev_by_row = hosts.on_process_zero(
        lambda: (workdir.skipped_defaults(config), workdir.uses_dev_by_row())
    )
    if skipped:
        logger.warning(
            "The run in %s began before this config changed %s, and keeps its earlier value. For a "
            "run with today's settings, choose another --workdir.",
            *(workdir, ", ".join(skipped)),
        )
        # config.json must stay as its release wrote it, so that the next restart does the same.
        config = as_released(config, skipped)
        settings = read_settings(ConfigDict(config))._replace(saved=config)
    return settings._replace(data=settings.data._replace(dev_by_row=dev_by_row))


def _train_group(runs: Sequence[Run]) -> list[dict[str, Any] | InputError]:
    task, settings, _ = runs[0]
    digests, dtype = split_digests(settings.data), devices.chosen_dtype(settings.train.dtype)
    setup = Setup(task, settings.train, settings.optimizer, devices.Cluster.present(), dtype)
    with advice_if_out_of_memory(lambda: _out_of_memory_advice(settings.train)):
        outcomes = train(runs, setup)
    return [
        _results(run, outcome, digests, dtype) if isinstance(outcome, Progress) else outcome
        for run, outcome in zip(runs, outcomes, strict=True)
    ]


def _out_of_memory_advice(settings: TrainSettings) -> str:
    size, micro_batches = settings.batch_size, settings.micro_batches
    if size <= micro_batches * jax.device_count():
        return "A device has one example at a time, so only a smaller model or shorter text helps."
    return (
        f"Try --config.train.batch_size={size // 2}, or keep the batch size with "
        f"--config.train.micro_batches={2 * micro_batches}."
    )


def _results(run: Run, progress: Progress, digests: dict[str, str], dtype: str) -> dict[str, Any]:
    """Evaluates the best model and writes `results.json`, unless that file is up to date."""
    task, settings, workdir = run
    official = 0 if settings.data.train else official_count(settings.data.name, "train")
    summary = {
        "train_count": task.size,
        **({"subset_of": official} if task.size < official else {}),
        "steps": progress.step,
        "best_step": progress.best_step,
        "train_seconds": round(progress.seconds, 1),
        "pairs_per_second": round(progress.rows_per_second, 1) or None,
        "compile_seconds": round(progress.compile_seconds, 2),
        "devices": devices.describe(),
        "dtype": dtype,
        "data_digests": digests,
    }

    def evaluate_once() -> dict[str, Any]:
        # Training discards old results, so any that exist are this model's and can be reused.
        if workdir.results.exists() and not is_current(read_json(workdir.results), digests):
            logger.warning("A data file has changed, so the model is scored again.")
            discard_results(workdir)
        if not workdir.results.exists():
            write_results(workdir, lambda into: task.final_results(workdir.model, into) | summary)
            workdir.upload()
        return read_json(workdir.results)

    return hosts.on_process_zero(evaluate_once)
