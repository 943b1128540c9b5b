"""What can be done before a costly machine is rented: a dry run, and filling the caches."""

import logging
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from ml_collections import ConfigDict

from nli_jax.data.batch import Batch
from nli_jax.runtime import devices
from nli_jax.runtime.locations import cache_folder
from nli_jax.training.config_reading import read_settings
from nli_jax.training.resumption import require_same_data
from nli_jax.training.run import Location, make_task
from nli_jax.training.settings import Settings
from nli_jax.training.setup import Setup
from nli_jax.training.tasks.task import Task
from nli_jax.training.workdir.folder import Workdir
from parser_port.nn.tuning import current_tuning

logger = logging.getLogger(__name__)


def _checked_task(settings: Settings, location: Location, parse: bool) -> tuple[Task, int]:
    """The task, and the step from which the run would go on. The workdir is only read."""
    workdir = Workdir(location)
    begun, progress = workdir.inspect(settings.saved)
    task = make_task(settings, begun, parse)
    if progress:
        require_same_data(progress, task, workdir)
    return task, progress.step if progress else 0


def fill_caches(config: ConfigDict, location: Location) -> dict[str, Any]:
    """Downloads, word vectors, the encoder's weights, and the syntax of train and dev."""
    settings = read_settings(config)
    task, step = _checked_task(settings, location, parse=True)
    if not step:
        task.initial_model(nnx.Rngs(settings.seed))
    return {"train_count": task.size, "cache": str(cache_folder())}


def dry_run(config: ConfigDict, location: Location, accelerators: int | None) -> dict[str, Any]:
    """The plan for this machine's devices, or for so many `accelerators`."""
    whole = read_settings(config)
    task, step = _checked_task(whole, location, parse=False)
    settings, cluster = whole.train, devices.Cluster.present()
    dtype = devices.chosen_dtype(settings.dtype)
    if accelerators:
        cluster = devices.Cluster(current_tuning("accelerator"), hosts=accelerators)
        dtype = "bfloat16" if settings.dtype == "auto" else dtype
    setup = Setup(task, settings, whole.optimizer, cluster, dtype)
    batches = setup.batches(task, whole.seed)
    feed, own_rows = setup.feed([batches]), batches.rows // cluster.devices
    if filler := batches.rows - batches.order.largest:
        logger.warning(
            "A batch of %d is not divisible by %d device(s) x %d micro-batch(es), so %d empty "
            "row(s) pad every step. train.batch_size=%d would take the same time.",
            *(batches.order.largest, cluster.devices, settings.micro_batches, filler, batches.rows),
        )
    largest = jax.tree.map(lambda a: a[:own_rows], batches.empty(max(feed.shapes.all, key=sum)))
    return {
        "train_count": task.size,
        "parameters": setup.parameters,
        "devices": cluster.devices,
        "dtype": dtype,
        "rows_a_device": own_rows,
        "empty_rows": filler,
        "shapes": feed.shapes.all,
        "steps_per_epoch": setup.timetable.steps_per_epoch,
        "steps": setup.timetable.last_step,
        "steps_done": step,
        "steps_per_call": feed.steps_per_call,
        "memory_gb_a_device": float(f"{_memory(setup, largest) / 1e9:.2g}"),
    }


def _memory(setup: Setup, batch: Batch) -> int:
    """The state, and what this machine's compiler sets aside for one device's gradients."""
    state = jax.eval_shape(
        lambda state: setup.stacking.stacked(state, jnp.stack), setup.abstract_state
    )
    gradients = jax.jit(setup.objective.shares, keep_unused=True)
    needed: Any = gradients.lower(state, jax.random.key(0), batch, 1).compile().memory_analysis()
    return needed.argument_size_in_bytes + needed.output_size_in_bytes + needed.temp_size_in_bytes
