"""Plans a run without training: its steps, its shapes, and the memory of its compiled step."""

import logging
import math
from collections.abc import Callable
from typing import Any

import jax
from ml_collections import ConfigDict

from nli_jax.runtime import devices
from nli_jax.runtime.cards import CARDS, Card, compile_only_devices
from nli_jax.training.run import Location, checked_task
from nli_jax.training.settings import Settings, read_settings
from nli_jax.training.setup import Setup
from nli_jax.training.tasks.task import Task
from parser_port.nn.device_profile import current_device_profile

logger = logging.getLogger(__name__)
_CLOSE_ENOUGH = 0.95  # The search for the largest batch stops at this share of the memory.
_MAX_TRIES = 5  # Each try compiles the step again.


def dry_run(
    config: ConfigDict, location: Location, accelerators: int | None, card: str | None = None
) -> dict[str, Any]:
    """Returns a run's plan, for this machine's devices or for a number of `accelerators`.

    If `card` names a GPU model, the step is compiled for that GPU. The plan then also says whether
    the run fits in its memory, and gives the largest batch size that does.
    """
    settings = read_settings(config)
    train, cluster = settings.train, devices.Cluster.present()
    dtype = devices.chosen_dtype(train.dtype)
    if card:
        targets = compile_only_devices(CARDS[card], accelerators or 1)
        cluster = devices.Cluster.of(targets)
        dtype = devices.chosen_dtype(train.dtype, targets[0])
    elif accelerators:
        cluster = devices.Cluster(current_device_profile("accelerator"), hosts=accelerators)
        dtype = "bfloat16" if train.dtype == "auto" else dtype
    task, step = checked_task(settings, location, parse=False)
    setup = Setup(task, train, settings.optimizer, cluster, dtype)
    batches = setup.batches(task, settings.seed)
    loader, local_rows = setup.loader([batches]), batches.rows // cluster.devices
    if padding := batches.rows - batches.order.largest:
        logger.warning(
            "A batch of %d is not divisible by %d device(s) x %d micro-batch(es), so %d empty "
            "row(s) pad every step. train.batch_size=%d would take the same time.",
            *(batches.order.largest, cluster.devices, train.micro_batches, padding, batches.rows),
        )
    plan = {
        "train_count": task.size,
        "parameters": setup.parameters,
        "devices": cluster.devices,
        "dtype": dtype,
        "rows_a_device": local_rows,
        "empty_rows": padding,
        "shapes": loader.shapes.all,
        "steps_per_epoch": setup.step_schedule.steps_per_epoch,
        "steps": setup.step_schedule.last_step,
        "steps_done": step,
        "steps_per_call": loader.steps_per_call,
    }
    if card:
        return plan | _memory_on_gpu(task, settings, cluster, dtype, CARDS[card])
    largest = jax.tree.map(lambda a: a[:local_rows], batches.empty(max(loader.shapes.all, key=sum)))
    return plan | {"memory_gb_a_device": _gigabytes(_estimated_memory(setup, largest))}


def _gigabytes(size: int) -> float:
    return float(f"{size / 1e9:.3g}")


def _estimated_memory(setup: Setup, batch: Any) -> int:
    """Returns the bytes that one device needs for the training state and the gradients of `batch`.

    The figure comes from this machine's compiler, so it is only an estimate for other devices.
    """
    state = setup.abstract_device_state(seeds=1)
    gradients = jax.jit(setup.objective.local_loss_and_gradients, keep_unused=True)
    return devices.program_memory(gradients.lower(state, jax.random.key(0), batch, 1).compile())


def _memory_on_gpu(
    task: Task, settings: Settings, cluster: devices.Cluster, dtype: str, card: Card
) -> dict[str, Any]:
    """Returns the run's memory use on the GPU `card`, and the largest batch size that fits."""

    def memory(batch_size: int) -> int:
        logger.info("Compiling a batch of %d for %d x %s.", batch_size, cluster.devices, card.name)
        changed = settings.train._replace(batch_size=batch_size)
        setup = Setup(task, changed, settings.optimizer, cluster, dtype)
        loader = setup.loader([setup.batches(task, settings.seed)])
        return devices.program_memory(setup.program(loader, max(loader.shapes.all, key=sum)))

    # The search counts the rows of one micro-batch on one device.
    slices, examples = cluster.devices * settings.train.micro_batches, len(task.examples.buckets)
    needed, max_rows = memory(settings.train.batch_size), math.ceil(examples / slices)
    measured = {min(max_rows, math.ceil(settings.train.batch_size / slices)): needed}
    rows = largest_fitting(lambda n: memory(n * slices), measured, card.usable_bytes, max_rows)
    if needed > card.usable_bytes:
        logger.warning(
            "The run does not fit. %s train.micro_batches and train.rematerialize save memory.",
            f"train.batch_size={rows * slices} would." if rows else "No batch size would.",
        )
    return {
        "card": card.name,
        "memory_gb_a_device": _gigabytes(needed),
        "card_memory_gb": _gigabytes(card.usable_bytes),
        "fits": needed <= card.usable_bytes,
        "largest_batch_size": min(rows * slices, examples),
    }


def largest_fitting(
    memory: Callable[[int], int], known: dict[int, int], limit: int, max_size: int
) -> int:
    """Returns nearly the largest size up to `max_size` with `memory(size) <= limit`, or else 0.

    `known` maps at least one size to its memory. Memory grows about linearly, so a line through two
    measured sizes predicts the next size to try. The size that is returned was always measured.
    """
    known, aim = dict(known), limit * (1 + _CLOSE_ENOUGH) / 2
    while True:
        low = max((size for size in known if known[size] <= limit), default=0)
        high = min((size for size in known if size > low), default=max_size + 1)
        if high == low + 1 or (low and known[low] >= _CLOSE_ENOUGH * limit):
            return low
        if low and len(known) > _MAX_TRIES:
            return low
        (size, used), *others = sorted(known.items(), key=lambda item: abs(item[1] - aim))
        other_size, other_used = others[0] if others else (0, 0)
        slope = max(1.0, (used - other_used) / (size - other_size))
        guess = min(max(int(size + (aim - used) / slope), low + 1), high - 1)
        guess = min(guess, high // 2) if len(known) > _MAX_TRIES else guess
        known[guess] = memory(guess)
