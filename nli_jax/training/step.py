"""The training step that every model and the parser share."""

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
from nli_jax.models.execution import set_form
from nli_jax.models.inputs import Batch
from nli_jax.models.stacked_layers import is_stacked
from nli_jax.runtime import devices
from nli_jax.training import sparse_embedding_updates
from nli_jax.training.stacked_batches import Entry, Layout, StackedBatches
from parser_port.nn.device_profile import DeviceProfile
from parser_port.nn.local_devices import AXIS

if TYPE_CHECKING:
    from jaxtyping import Array, ArrayLike, Float

DISPATCHES_IN_FLIGHT = (
    2  # Reading a call's losses waits for it, so the devices must have others to do.
)


class TrainState(NamedTuple):
    """All that training changes: the weights, and what the optimiser keeps.

    Seeds that share a step have one state, whose arrays have a leading axis of seeds.
    """

    params: Any
    frozen: Any
    optimizer: Any
    rate_factor: Float[ArrayLike, " 1"]  # The loop lowers it when dev stops improving.
    average: Any = None  # The parameters' moving average, if the run keeps one.


class Report(NamedTuple):
    """What a call gives back to the host.

    `signal` is the largest that any host passed to the step. It travels inside the step, since two
    programs that talk to other hosts at once can deadlock.
    """

    losses: Float[Array, "most_steps seeds"]
    signal: Float[Array, ""]


def initial_state(
    model: nnx.Module,
    optimizer: optax.GradientTransformation,
    averaged: bool = False,
    frozen_names: Collection[str] = (),
) -> TrainState:
    def is_trained(path: tuple, variable: Any) -> bool:
        return isinstance(variable, nnx.Param) and ".".join(map(str, path)) not in frozen_names

    params, frozen = map(nnx.to_pure_dict, nnx.state(model, is_trained, ...))
    average = jax.tree.map(jnp.copy, params) if averaged else None
    return TrainState(params, frozen, optimizer.init(params), jnp.ones(1), average)


def joint_state(states: Sequence[TrainState], stack: Callable = np.stack) -> TrainState:
    return states[0] if len(states) == 1 else jax.tree.map(lambda *own: stack(own), *states)


def assemble(graph: nnx.GraphDef, state: TrainState) -> Any:
    """The model that is scored and saved: the average, if there is one."""
    params = state.params if state.average is None else state.average
    return nnx.merge(graph, nnx.merge_state(nnx.State(params), nnx.State(state.frozen)))


def _sum_over_parts(compute: Callable, key: Array, batch: Batch, parts: int) -> Any:
    """Adds up `compute(key, part)`, with one part's activations in memory at a time."""
    if parts == 1:
        return compute(key, batch)
    split = jax.tree.map(lambda array: array.reshape(parts, -1, *array.shape[1:]), batch)
    shapes = jax.eval_shape(compute, key, jax.tree.map(lambda array: array[0], split))
    return jax.lax.scan(
        lambda total, part: (optax.tree.add(total, compute(*part)), None),
        optax.tree.zeros_like(shapes),
        (jax.random.split(key, parts), split),
    )[0]


@dataclasses.dataclass(frozen=True)
class Objective:
    """What is minimised, and how it is computed. `losses` gives one loss for each row of a batch.

    `graph` is that of the model's `Stacking`, and a state must be in that form too.
    """

    graph: nnx.GraphDef
    losses: Callable[[Any, Batch, nnx.Rngs], Array]
    device_profile: DeviceProfile
    dtype: str = "float32"
    micro_batches: int = 1
    rematerialize: bool = False

    def shares(
        self, state: TrainState, key: Array, batch: Batch, real_rows: Array, by_layer: bool = False
    ) -> Any:
        """One device's share of the batch's mean loss, and of its gradients.

        With `by_layer`, the stacked layers' gradients are already summed over the devices.
        """

        def share_of_loss(params: Any, key: Array, part: Batch) -> Array:
            model = assemble(self.graph, state._replace(params=params, average=None))
            set_form(model, self.dtype, self.device_profile, self.rematerialize)
            for _, module in nnx.iter_modules(model) if by_layer else ():
                if isinstance(module, LayerStack):
                    module.each_stacked = devices.with_total_gradient
            by_row = self.losses(model, part, nnx.Rngs(dropout=key))
            return jnp.where(part.real, by_row, 0).sum() / real_rows

        compute = functools.partial(jax.value_and_grad(share_of_loss), state.params)
        # By default a TPU multiplies float32 in bfloat16, and a recent GPU in TF32.
        precision = "highest" if self.dtype == "float32" else self.device_profile.bfloat16_precision
        with jax.default_matmul_precision(precision):
            return _sum_over_parts(compute, key, batch, self.micro_batches)


def _for_each_seed(function: Callable, state: TrainState, *by_seed: Any) -> Any:
    if np.ndim(state.rate_factor) > 1:
        return jax.vmap(function)(state, *by_seed)
    return function(state, *jax.tree.map(lambda array: array[0], by_seed))


def _total(tree: Any, but_stacked: bool) -> Any:
    """Sums each array over the devices, but for the stacked layers' if those are summed already."""
    return jax.tree.map_with_path(
        lambda path, array: array if but_stacked and is_stacked(path) else devices.total(array),
        tree,
    )


class Step:
    """`step(state, stacked_batches)` runs a step for each batch, and does not wait for them.

    With `skips_rows`, it updates only the rows of the embedding table that a batch uses. `targets`
    are devices to compile for in place of this machine's own.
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
        self._mapped = devices.parallel_update(self._take_all, targets)
        self._compiled: set[tuple] = set()

    def __call__(
        self, state: TrainState, stacked_batches: StackedBatches, signal: int = 0
    ) -> tuple[TrainState, Report]:
        return self._mapped(state, self._own(stacked_batches, signal))

    def is_compiled(self, stacked_batches: StackedBatches) -> bool:
        return (stacked_batches.layouts, np.shape(stacked_batches.words)) in self._compiled

    def compile(self, state: TrainState, stacked_batches: StackedBatches) -> float:
        """Gives the seconds that it took, or 0 if it was done. A call would compile untimed."""
        if self.is_compiled(stacked_batches):
            return 0.0
        began = time.perf_counter()
        self.program(state, stacked_batches)
        self._compiled.add((stacked_batches.layouts, np.shape(stacked_batches.words)))
        return time.perf_counter() - began

    def program(self, state: TrainState, stacked_batches: StackedBatches) -> Any:
        """Compiles the call for this bundle's shape. The state may hold shapes alone."""
        return self._mapped.lower(state, self._own(stacked_batches, 0)).compile()

    def _own(
        self, stacked_batches: StackedBatches, signal: int
    ) -> tuple[StackedBatches, np.ndarray]:
        return stacked_batches, np.full(np.shape(stacked_batches.words)[0], signal, np.float32)

    def _take_all(
        self, state: TrainState, own: tuple[StackedBatches, Array]
    ) -> tuple[TrainState, Report]:
        stacked_batches, signal = own
        fixed_length = (
            stacked_batches.most_steps > 1 and not self._objective.device_profile.branches
        )

        def take(step: Any, carry: tuple[TrainState, Report]) -> tuple[TrainState, Report]:
            # A loop of fixed length repeats a short call's last step, and discards the result.
            counts = step < stacked_batches.steps if fixed_length else None
            entry = stacked_batches.entry(
                jnp.minimum(step, stacked_batches.steps - 1) if fixed_length else step
            )
            state, loss, agreed = self._take(carry[0], stacked_batches, entry, signal, counts)
            return state, Report(carry[1].losses.at[step].set(loss), agreed)

        start = (
            state,
            Report(jnp.zeros((stacked_batches.most_steps, stacked_batches.seeds)), jnp.zeros(())),
        )
        if stacked_batches.most_steps == 1:
            return take(0, start)
        return jax.lax.fori_loop(
            0, stacked_batches.most_steps if fixed_length else stacked_batches.steps, take, start
        )

    def _take(
        self,
        state: TrainState,
        stacked_batches: StackedBatches,
        entry: Entry,
        signal: Array,
        counts: Array | None,
    ) -> tuple[TrainState, Array, Array]:
        device, objective = jax.lax.axis_index(AXIS), self._objective
        # A sum within the backward pass overlaps its matmuls, but each micro-batch would repeat it.
        by_layer = objective.device_profile.sums_by_layer and objective.micro_batches == 1

        def shares(state: TrainState, seed: Array, number: Array, batch: Batch, real: Array) -> Any:
            # The seed is an input, not a constant, so that JAX's compilation cache serves all.
            key = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), number), device)
            rows = None
            if self._skips_rows:
                tokens = max(
                    sparse_embedding_updates.most_tokens(own.shapes.inputs)
                    for own in stacked_batches.layouts
                )
                rows, batch = sparse_embedding_updates.used_rows(state.params, batch, tokens)
            state = state._replace(params=sparse_embedding_updates.take_rows(state.params, rows))
            return objective.shares(state, key, batch, real, by_layer=by_layer), rows

        def shares_of(layout: Layout) -> Any:
            batches = stacked_batches.batches(layout, entry.start)
            counters = entry.seeds, entry.numbers
            return _for_each_seed(shares, state, *counters, batches, entry.real_rows)

        own, rows = jax.lax.switch(
            entry.layout, [functools.partial(shares_of, x) for x in stacked_batches.layouts]
        )
        # One sum for all the rest, in which each device has a place for its signal.
        place = jnp.arange(devices.count()) == device
        (loss, gradients), signals = _total((own, place * signal), but_stacked=by_layer)
        update: Callable = functools.partial(self._update, counts)
        update = jax.vmap(update) if loss.ndim else update
        state = update(state, gradients, entry.numbers.reshape(loss.shape), rows)
        return state, loss, signals.max()

    def _update(
        self,
        counts: Array | None,
        state: TrainState,
        gradients: Any,
        number: Array,
        rows: Array | None,
    ) -> TrainState:
        def if_it_counts(new: Any, old: Any) -> Any:
            return new if counts is None else optax.tree.where(counts, new, old)

        whole = state.params, state.optimizer
        before = params, optimizer = sparse_embedding_updates.take_rows(whole, rows)
        updates, optimizer = self._optimizer.update(gradients, optimizer, params)
        params = optax.tree.add_scale(params, jnp.squeeze(state.rate_factor), updates)
        after = if_it_counts((params, optimizer), before)
        params, optimizer = sparse_embedding_updates.put_rows(after, whole, rows)
        if state.average is not None:
            # The plain mean at first, so that the initial weights do not linger.
            share = jnp.maximum(1 - self._average_decay, 1 / (number + 1))
            average = optax.incremental_update(params, state.average, share)
            state = state._replace(average=if_it_counts(average, state.average))
        return state._replace(params=params, optimizer=optimizer)
