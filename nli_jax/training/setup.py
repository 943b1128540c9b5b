"""Derives a run's schedule, optimiser, data loader and training step from its settings."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from nli_jax.data.shapes import Shape
from nli_jax.models.encoders.base import LayerStack
from nli_jax.models.stacked_layers import Stacking
from nli_jax.runtime.devices import Cluster
from nli_jax.training.batches import Batches
from nli_jax.training.data_loader import DataLoader, default_steps_per_call
from nli_jax.training.optimizers import (
    OptimizerSettings,
    frozen_names,
    make_optimizer,
    make_schedule,
)
from nli_jax.training.settings import MAX_STEPS, TrainSettings
from nli_jax.training.sparse_embedding_updates import can_skip_rows
from nli_jax.training.step import Objective, Step, TrainState, initial_state, joint_state
from nli_jax.training.tasks.task import Task
from parser_port.errors import InputError
from parser_port.nn.lstm import BiLstm


class StepSchedule:
    """Says after which steps a run logs, evaluates on dev, saves and ends. Steps count from 1."""

    def __init__(self, settings: TrainSettings, steps_per_epoch: int):
        self.steps_per_epoch = steps_per_epoch
        # max_steps does not shorten the learning-rate schedule, so the run can be continued later.
        self.scheduled_steps = settings.epochs * steps_per_epoch
        if self.scheduled_steps >= MAX_STEPS:
            limit = (MAX_STEPS - 1) // steps_per_epoch
            raise InputError(f"train.epochs must be at most {limit:,} for this much data.")
        self.last_step = min(self.scheduled_steps, settings.max_steps or self.scheduled_steps)
        self._eval_every = settings.eval_every or steps_per_epoch
        self._save_every = settings.checkpoint_every or self._eval_every
        self.patience = settings.patience or math.inf
        self.seconds_between_saves = 60 * settings.checkpoint_minutes or math.inf
        self._log_every = settings.log_every
        first, last = settings.profile_steps or (0, 0)
        self.profiled = range(max(first - 1, 0), last)  # Unlike the rest, counted from 0.

    def is_periodic_evaluation(self, step: int) -> bool:
        return step % self._eval_every == 0

    def evaluates(self, step: int) -> bool:
        return self.is_periodic_evaluation(step) or step == self.last_step

    def saves(self, step: int) -> bool:
        return self.evaluates(step) or step % self._save_every == 0

    def logs(self, step: int) -> bool:
        return self.evaluates(step) or step % self._log_every == 0

    def next_pause(self, step: int) -> int:
        """Returns the first step after `step` at which to stop to evaluate, save or profile."""
        pauses = [step - step % every + every for every in (self._eval_every, self._save_every)]
        return min(n for n in (*pauses, self.profiled.start, self.profiled.stop) if n > step)


class Setup:
    """Holds what all seeds of a config share: schedules, optimiser, objective and state shapes."""

    def __init__(
        self,
        task: Task,
        settings: TrainSettings,
        optimizer: OptimizerSettings,
        cluster: Cluster,
        dtype: str,
    ):
        self._settings, self._cluster = settings, cluster
        steps_per_epoch = task.examples.order(settings.batch_size, seed=0).steps_per_epoch
        self.step_schedule = StepSchedule(settings, steps_per_epoch)
        length = self.step_schedule.scheduled_steps, settings.epochs
        self.learning_rate = make_schedule(optimizer, *length)
        self._optimizer = make_optimizer(optimizer, *length)

        model = nnx.eval_shape(lambda: task.build(nnx.Rngs(0)))
        self.graph, self._frozen = nnx.graphdef(model), frozen_names(model, settings.freeze)
        self.abstract_state: TrainState = jax.eval_shape(self.initial_state, model)
        self.parameters = sum(a.size for a in jax.tree.leaves(self.abstract_state.params))
        modules = (module for _, module in nnx.iter_modules(model))
        self._has_loops = any(isinstance(module, BiLstm | LayerStack) for module in modules)
        self._skips_rows = can_skip_rows(model, self.abstract_state.params, optimizer)
        self.stacking = Stacking(model, self._frozen)
        self.objective = Objective(
            self.stacking.graph,
            task.losses,
            cluster.device_profile,
            dtype,
            settings.micro_batches,
            settings.rematerialize,
        )

    def initial_state(self, model: nnx.Module) -> TrainState:
        averaged = self._settings.average_decay > 0
        return initial_state(model, self._optimizer, averaged, self._frozen)

    def step(self) -> Step:
        decay, targets = self._settings.average_decay, self._cluster.targets
        return Step(self.objective, self._optimizer, decay, self._skips_rows, targets)

    def abstract_device_state(self, seeds: int) -> TrainState:
        """Returns the state's shapes as the devices hold it, with layers and seeds stacked."""

        def stacked(state: TrainState) -> TrainState:
            return joint_state([self.stacking.stacked(state, jnp.stack)] * seeds, jnp.stack)

        return jax.eval_shape(stacked, self.abstract_state)

    def program(self, loader: DataLoader, shape: Shape) -> Any:
        """Compiles the training step for batches of `shape`, without allocating any weights."""
        batches = loader.blank_batches(shape)
        return self.step().program(self.abstract_device_state(batches.seeds), batches)

    def batches(self, task: Task, seed: int) -> Batches:
        size, micro_batches = self._settings.batch_size, self._settings.micro_batches
        return Batches(task.examples, size, seed, self._cluster, micro_batches)

    def loader(self, seeds: Sequence[Batches]) -> DataLoader:
        default = default_steps_per_call(seeds[0], self.parameters, self._has_loops)
        return DataLoader(seeds, self._settings.steps_per_call or default)
