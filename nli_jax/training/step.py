"""Defines the compiled training step that every model and the parser share."""

from __future__ import annotations

import dataclasses
import functools
import time
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from nli_jax.models.encoders.base import LayerStack
from nli_jax.models.execution import adapt_model
from nli_jax.models.inputs import Batch
from nli_jax.models.stacked_layers import is_stacked
from nli_jax.runtime import devices
from nli_jax.training import sparse_embedding_updates as sparse
from nli_jax.training.stacked_batches import Layout, StackedBatches, StepEntry
from parser_port.nn.device_profile import DeviceProfile
from parser_port.nn.local_devices import AXIS

if TYPE_CHECKING:
    from jaxtyping import Array, ArrayLike, Float

# Reading a dispatch's losses blocks the host, so later dispatches must already be queued.
DISPATCHES_IN_FLIGHT = 2


class TrainState(NamedTuple):
    """Holds the trained and frozen weights and the optimiser's state.

    Seeds that train together have one state, whose arrays have a leading axis of seeds.
    """

    params: Any
    frozen: Any
    optimizer: Any
    rate_factor: Float[ArrayLike, " 1"]  # Scales the learning rate, and falls on a plateau.
    average: Any = None  # The parameters' moving average, if the run keeps one.


class Report(NamedTuple):
    """Holds what a dispatch returns to the host: its losses, and a signal to stop or save.

    `signal` is the largest that any host passed in. It is exchanged inside the step, because two
    programs that communicate between hosts at the same time can deadlock.
    """

    losses: Float[Array, "max_steps seeds"]
    signal: Float[Array, ""]


def initial_state(
    model: nnx.Module,
    optimizer: optax.GradientTransformation,
    averaged: bool = False,
    frozen_names: Collection[str] = (),
) -> TrainState:
    """Returns the training state of `model` at step 0, with a moving average if `averaged`."""

    def is_trained(path: tuple, variable: Any) -> bool:
        return isinstance(variable, nnx.Param) and ".".join(map(str, path)) not in frozen_names

    params, frozen = map(nnx.to_pure_dict, nnx.state(model, is_trained, ...))
    average = jax.tree.map(jnp.copy, params) if averaged else None
    return TrainState(params, frozen, optimizer.init(params), jnp.ones(1), average)


def joint_state(states: Sequence[TrainState], stack: Callable = np.stack) -> TrainState:
    """Stacks several seeds' states along a new leading axis. A single state gets no new axis."""
    return states[0] if len(states) == 1 else jax.tree.map(lambda *leaves: stack(leaves), *states)


def assemble(graph: nnx.GraphDef, state: TrainState) -> Any:
    """Builds the model from `state`, using the moving average of the weights if there is one."""
    params = state.params if state.average is None else state.average
    return nnx.merge(graph, nnx.merge_state(nnx.State(params), nnx.State(state.frozen)))


def _accumulate(compute: Callable, key: Array, batch: Batch, count: int) -> Any:
    """Sums `compute(key, micro_batch)` over `count` micro-batches, one at a time to save memory."""
    if count == 1:
        return compute(key, batch)
    split = jax.tree.map(lambda array: array.reshape(count, -1, *array.shape[1:]), batch)
    shapes = jax.eval_shape(compute, key, jax.tree.map(lambda array: array[0], split))
    return jax.lax.scan(
        lambda total, inputs: (optax.tree.add(total, compute(*inputs)), None),
        optax.tree.zeros_like(shapes),
        (jax.random.split(key, count), split),
    )[0]


@dataclasses.dataclass(frozen=True)
class Objective:
    """Computes a model's loss and gradients. `losses` returns one loss for each row of a batch.

    `graph` and the states that are passed in must have their layers stacked by `Stacking`.
    """

    graph: nnx.GraphDef
    losses: Callable[[Any, Batch, nnx.Rngs], Array]
    device_profile: DeviceProfile
    dtype: str = "float32"
    micro_batches: int = 1
    rematerialize: bool = False

    def local_loss_and_gradients(
        self, state: TrainState, key: Array, batch: Batch, real_rows: Array, by_layer: bool = False
    ) -> Any:
        """Returns this device's share of the global batch's mean loss, and of its gradients.

        `real_rows` counts the non-padding rows on all devices. With `by_layer`, the gradients of
        stacked layers are already summed over devices when they are returned.
        """

        def share_of_loss(params: Any, key: Array, micro_batch: Batch) -> Array:
            model = assemble(self.graph, state._replace(params=params, average=None))
            adapt_model(model, self.dtype, self.device_profile, self.rematerialize)
            for _, module in nnx.iter_modules(model) if by_layer else ():
                if isinstance(module, LayerStack):
                    module.each_stacked = devices.with_summed_gradient
            by_row = self.losses(model, micro_batch, nnx.Rngs(dropout=key))
            return jnp.where(micro_batch.real, by_row, 0).sum() / real_rows

        compute = functools.partial(jax.value_and_grad(share_of_loss), state.params)
        # By default a TPU multiplies float32 in bfloat16, and a recent GPU in TF32.
        precision = "highest" if self.dtype == "float32" else self.device_profile.bfloat16_precision
        with jax.default_matmul_precision(precision):
            return _accumulate(compute, key, batch, self.micro_batches)


def _per_device_inputs(batches: StackedBatches, signal: int) -> tuple[StackedBatches, np.ndarray]:
    return batches, np.full(np.shape(batches.words)[0], signal, np.float32)


class Step:
    """Runs a dispatch of training steps on all devices, as a `jax.pmap` that donates the state.

    With `skips_rows`, a step updates only the rows of the embedding table that its batch uses.
    `targets` are devices to compile for in place of this machine's.
    """

    def __init__(
        self,
        objective: Objective,
        optimizer: optax.GradientTransformation,
        average_decay: float = 0.0,
        skips_rows: bool = False,
        targets: tuple[Any, ...] | None = None,
    ):
        self._objective, self._optimizer, self._average_decay = objective, optimizer, average_decay
        self._skips_rows = skips_rows
        self._mapped = devices.parallel_update(self._run_steps, targets)
        self._compiled: set[tuple] = set()

    def __call__(
        self, state: TrainState, batches: StackedBatches, signal: int = 0
    ) -> tuple[TrainState, Report]:
        """Starts one training step for each step in `batches`, and returns without waiting."""
        return self._mapped(state, _per_device_inputs(batches, signal))

    def is_compiled(self, batches: StackedBatches) -> bool:
        return (batches.layouts, np.shape(batches.words)) in self._compiled

    def compile(self, state: TrainState, batches: StackedBatches) -> float:
        """Compiles the step for `batches` unless that is done, and returns the seconds spent."""
        if self.is_compiled(batches):
            return 0.0
        began = time.perf_counter()
        self.program(state, batches)
        self._compiled.add((batches.layouts, np.shape(batches.words)))
        return time.perf_counter() - began

    def program(self, state: TrainState, batches: StackedBatches) -> Any:
        """Returns the step compiled for the shapes of `batches`. `state` may be abstract."""
        return self._mapped.lower(state, _per_device_inputs(batches, 0)).compile()

    def _run_steps(
        self, state: TrainState, inputs: tuple[StackedBatches, Array]
    ) -> tuple[TrainState, Report]:
        batches, signal = inputs
        max_steps = batches.max_steps
        fixed_length = max_steps > 1 and not self._objective.device_profile.branches

        def body(step: Any, carry: tuple[TrainState, Report]) -> tuple[TrainState, Report]:
            # A loop of fixed length repeats a short dispatch's last step, and discards the result.
            keep = step < batches.steps if fixed_length else None
            entry = batches.entry(jnp.minimum(step, batches.steps - 1) if fixed_length else step)
            state, loss, agreed_signal = self._run_step(carry[0], batches, entry, signal, keep)
            return state, Report(carry[1].losses.at[step].set(loss), agreed_signal)

        start = state, Report(jnp.zeros((max_steps, batches.seeds)), jnp.zeros(()))
        if max_steps == 1:
            return body(0, start)
        return jax.lax.fori_loop(0, max_steps if fixed_length else batches.steps, body, start)

    def _run_step(
        self,
        state: TrainState,
        batches: StackedBatches,
        entry: StepEntry,
        signal: Array,
        keep: Array | None,
    ) -> tuple[TrainState, Array, Array]:
        """Returns the state after one step, the loss, and the largest signal of any device."""
        device, objective = jax.lax.axis_index(AXIS), self._objective
        # Summing in the backward pass overlaps its matmuls, but each micro-batch would sum again.
        by_layer = objective.device_profile.sums_by_layer and objective.micro_batches == 1

        def of_seed(state: TrainState, seed: Array, step: Array, batch: Batch, count: Array) -> Any:
            # The seed is an input, not a constant, so all seeds hit JAX's compilation cache.
            key = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), step), device)
            rows = None
            if self._skips_rows:
                tokens = max(sparse.max_tokens(x.abstract_batch.inputs) for x in batches.layouts)
                rows, batch = sparse.used_rows(state.params, batch, tokens)
            state = state._replace(params=sparse.take_rows(state.params, rows))
            return objective.local_loss_and_gradients(
                state, key, batch, count, by_layer=by_layer
            ), rows

        def local_gradients(layout: Layout) -> Any:
            batch = batches.batches(layout, entry.offset)
            by_seed = entry.seeds, entry.step_numbers, batch, entry.real_rows
            if np.ndim(state.rate_factor) > 1:  # Several seeds train together.
                return jax.vmap(of_seed)(state, *by_seed)
            return of_seed(state, *jax.tree.map(lambda array: array[0], by_seed))

        def all_reduce(path: jax.tree_util.KeyPath, array: Array) -> Array:
            return array if by_layer and is_stacked(path) else devices.total(array)

        branches = [functools.partial(local_gradients, layout) for layout in batches.layouts]
        local, rows = jax.lax.switch(entry.layout, branches)
        # The signals share the gradients' all-reduce, as a vector with one slot for each device.
        signals = (jnp.arange(devices.count()) == device) * signal
        (loss, gradients), signals = jax.tree.map_with_path(all_reduce, (local, signals))
        update: Callable = functools.partial(self._update, keep)
        update = jax.vmap(update) if loss.ndim else update
        state = update(state, gradients, entry.step_numbers.reshape(loss.shape), rows)
        return state, loss, signals.max()

    def _update(
        self, keep: Array | None, state: TrainState, gradients: Any, step: Array, rows: Array | None
    ) -> TrainState:
        """Applies the optimiser and updates the moving average, unless `keep` is False."""

        def if_kept(new: Any, old: Any) -> Any:
            return new if keep is None else optax.tree.where(keep, new, old)

        whole = state.params, state.optimizer
        before = params, optimizer = sparse.take_rows(whole, rows)
        updates, optimizer = self._optimizer.update(gradients, optimizer, params)
        params = optax.tree.add_scale(params, jnp.squeeze(state.rate_factor), updates)
        params, optimizer = sparse.put_rows(if_kept((params, optimizer), before), whole, rows)
        if state.average is not None:
            # The average starts as a plain mean, so that the initial weights do not linger.
            share = jnp.maximum(1 - self._average_decay, 1 / (step + 1))
            average = optax.incremental_update(params, state.average, share)
            state = state._replace(average=if_kept(average, state.average))
        return state._replace(params=params, optimizer=optimizer)
