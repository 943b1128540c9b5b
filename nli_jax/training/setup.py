"""What a task and its settings make of a run, before any weight exists."""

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
from nli_jax.training.settings import TrainSettings
from nli_jax.training.sparse_embedding_updates import can_skip_rows
from nli_jax.training.step import Objective, Step, TrainState, initial_state, joint_state
from nli_jax.training.step_schedule import StepSchedule
from nli_jax.training.tasks.task import Task
from parser_port.nn.lstm import BiLstm


class Setup:
    """The timetable, optimiser and step of a config. Every seed of it shares them."""

    def __init__(
        self,
        task: Task,
        settings: TrainSettings,
        optimizer: OptimizerSettings,
        cluster: Cluster,
        dtype: str,
    ):
        self._settings, self._cluster = settings, cluster
        self.kept_checkpoints = settings.keep_checkpoints
        self.plateau_factor = optimizer.plateau_factor
        steps_per_epoch = task.examples.order(settings.batch_size, seed=0).steps_per_epoch
        self.step_schedule = StepSchedule(settings, steps_per_epoch)
        length = self.step_schedule.scheduled_steps, settings.epochs
        self.schedule = make_schedule(optimizer, *length)
        self._optimizer = make_optimizer(optimizer, *length)

        model = nnx.eval_shape(lambda: task.build(nnx.Rngs(0)))
        self.graph, self._frozen = nnx.graphdef(model), frozen_names(model, settings.freeze)
        self.abstract_state: TrainState = jax.eval_shape(self.initial_state, model)
        self.parameters = sum(
            math.prod(a.shape) for a in jax.tree.leaves(self.abstract_state.params)
        )
        self._has_loops = any(
            isinstance(m, BiLstm | LayerStack) for _, m in nnx.iter_modules(model)
        )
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

    def program(self, loader: DataLoader, shape: Shape) -> Any:
        """Compiles the call that runs batches of this shape, without making any weights."""
        stacked_batches = loader.blank_batches(shape)

        def on_device(state: TrainState) -> TrainState:
            return joint_state(
                [self.stacking.stacked(state, jnp.stack)] * stacked_batches.seeds, jnp.stack
            )

        return self.step().program(jax.eval_shape(on_device, self.abstract_state), stacked_batches)

    def batches(self, task: Task, seed: int) -> Batches:
        size, parts = self._settings.batch_size, self._settings.micro_batches
        return Batches(task.examples, size, seed, self._cluster, parts)

    def loader(self, seeds: Sequence[Batches]) -> DataLoader:
        usual = default_steps_per_call(seeds[0], self.parameters, self._has_loops)
        return DataLoader(seeds, self._settings.steps_per_call or usual)
