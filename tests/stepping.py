"""The training step, driven without a run."""

import jax
import numpy as np

from nli_jax.models.stacked_layers import Stacking
from nli_jax.runtime.devices import Cluster
from nli_jax.training.batches import Batches
from nli_jax.training.stacked_batches import Entry, Layout, StackedBatches
from nli_jax.training.step import Objective, Step
from parser_port.nn.device_profile import DEVICE_PROFILES


def make_step(
    model, losses, optimizer, device_profile="cpu", average_decay=0.0, skips_rows=False, **options
):
    objective = Objective(Stacking(model).graph, losses, DEVICE_PROFILES[device_profile], **options)
    return Step(objective, optimizer, average_decay, skips_rows)


def bundle_of(batch, number=0):
    devices = jax.local_device_count()
    batch = jax.tree.map(lambda a: np.asarray(a, jax.dtypes.canonicalize_dtype(a.dtype)), batch)
    layout, entry = Layout.of(batch, devices), Entry(0, 0, [0], [number], [np.sum(batch.real)])
    return StackedBatches.of([(entry, [batch])], (layout,), 1, (devices, layout.size))


def first_batch(task, size=8, device_profile="cpu", micro_batches=1):
    return Batches(
        task.examples, size, 0, Cluster(DEVICE_PROFILES[device_profile]), micro_batches
    ).build(0)


def before_each_call(monkeypatch, action):
    """Calls `action(step)` as the call that starts with that step, counted from 0, is made."""
    call = Step.__call__

    def watched(self, state, stacked_batches, signal=0):
        action(int(StackedBatches.entry(_first_device(stacked_batches), 0).numbers[0]))
        return call(self, state, stacked_batches, signal)

    monkeypatch.setattr(Step, "__call__", watched)


def _first_device(stacked_batches):
    return jax.tree.map(lambda words: words[0], stacked_batches)
