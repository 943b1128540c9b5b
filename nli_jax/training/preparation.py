"""Checks a run's data and workdir, and fills its caches, before a costly machine is rented."""

from typing import Any

from flax import nnx
from ml_collections import ConfigDict

from nli_jax.runtime.locations import cache_folder
from nli_jax.training.config_reading import read_settings
from nli_jax.training.resumption import require_same_data
from nli_jax.training.run import Location, as_begun, make_task
from nli_jax.training.settings import Settings
from nli_jax.training.tasks.task import Task
from nli_jax.training.workdir.folder import Workdir


def checked_task(settings: Settings, location: Location, parse: bool) -> tuple[Task, int]:
    """The task, and the step from which the run would go on. The workdir is only read."""
    workdir = Workdir(location)
    begun, progress = workdir.inspect(settings.saved)
    task = make_task(as_begun(settings, workdir.holds_dev_by_row()), begun, parse)
    if progress:
        require_same_data(progress, task, workdir)
    return task, progress.step if progress else 0


def fill_caches(config: ConfigDict, location: Location) -> dict[str, Any]:
    """Downloads, word vectors, the encoder's weights, and the syntax of train and dev."""
    settings = read_settings(config)
    task, step = checked_task(settings, location, parse=True)
    if not step:
        task.initial_model(nnx.Rngs(settings.seed))
    return {"train_count": task.size, "cache": str(cache_folder())}
