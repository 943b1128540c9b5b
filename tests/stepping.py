"""Helpers that drive the training step without a whole run."""

import jax
import numpy as np

from nli_jax.models.stacked_layers import Stacking
from nli_jax.runtime.devices import Cluster
from nli_jax.training.batches import Batches
from nli_jax.training.stacked_batches import Layout, StackedBatches, StepEntry
from nli_jax.training.step import Objective, Step
from parser_port.nn.device_profile import DEVICE_PROFILES


def make_step(
    model, losses, optimizer, device_profile="cpu", average_decay=0.0, skips_rows=False, **options
):
    objective = Objective(Stacking(model).graph, losses, DEVICE_PROFILES[device_profile], **options)
    return Step(objective, optimizer, average_decay, skips_rows)


def dispatch_of(batch, number=0):
    """Returns the input of a dispatch that runs `batch` as step `number`."""
    devices = jax.local_device_count()
    batch = jax.tree.map(lambda a: np.asarray(a, jax.dtypes.canonicalize_dtype(a.dtype)), batch)
    layout = Layout.of(batch, devices)
    stacked = StackedBatches.blank((layout,), 1, 1, devices, layout.size)
    stacked.write([(StepEntry(0, 0, [0], [number], [np.sum(batch.real)]), [batch])])
    return stacked


def first_batch(task, size=8, device_profile="cpu", micro_batches=1):
    cluster = Cluster(DEVICE_PROFILES[device_profile])
    return Batches(task.examples, size, 0, cluster, micro_batches).build(0)


def before_each_dispatch(monkeypatch, action):
    """Calls `action(step)` before each dispatch, with its first step counted from 0."""
    call = Step.__call__

    def watched(self, state, batches, signal=0):
        first_device = jax.tree.map(lambda words: words[0], batches)
        action(int(first_device.entry(0).step_numbers[0]))
        return call(self, state, batches, signal)

    monkeypatch.setattr(Step, "__call__", watched)


def make_loss_nan(monkeypatch, seed, step):
    """Gives one batch a target that is no class, whose class weight is 0 / 0."""
    build = Batches.build

    def poisoned(batches, number, shape):
        batch = build(batches, number, shape)
        if (batches.seed, number) == (seed, step):
            batch.targets[:] = 99
        return batch

    monkeypatch.setattr(Batches, "build", poisoned)
