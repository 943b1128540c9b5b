"""The training step that every model and the parser share."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, ArrayLike, Bool, Float

from nli_jax import devices
from nli_jax.models.execution import set_execution
from nli_jax.packing import packed

Losses = Callable[[Any, Any, nnx.Rngs], Float[Array, " batch"]]


class TrainState(NamedTuple):
    params: Any
    frozen: Any
    optimizer: Any
    rate_factor: Float[ArrayLike, " 1"]  # The loop lowers it when dev stops improving.
    average: Any = None  # The parameters' moving average, if the run keeps one.


class Batch(NamedTuple):
    """All hosts' rows. `real` is false for those that only fill the batch's shape."""

    examples: Any
    real: Bool[ArrayLike, " batch"]

    @classmethod
    def of(cls, stack: Callable[[np.ndarray, int], Any], indices: np.ndarray, size: int) -> Self:
        """`stack(indices, rows)` pads the examples, here to the same rows at every step."""
        return cls(stack(indices, size), np.arange(size) < len(indices))

    def divisible_by(self, parts: int) -> "Batch":
        missing = -np.shape(self.real)[0] % parts
        if not missing:
            return self

        def pad(array: Any, mode: Any) -> Any:
            widths = [(0, missing)] + [(0, 0)] * (array.ndim - 1)
            return array.__array_namespace__().pad(array, widths, mode)

        # Copies of the last row, since zeros need not be a valid example.
        examples = jax.tree.map(lambda array: pad(array, "edge"), self.examples)
        return Batch(examples, pad(self.real, "constant"))


class Report(NamedTuple):
    """`signal` is the largest that any host passed to the step.

    It travels inside the step, since two programs that talk to other hosts at once can deadlock.
    """

    loss: Float[Array, ""]
    signal: Float[Array, ""]


def initial_state(
    model: nnx.Module, optimizer: optax.GradientTransformation, averaged: bool = False
) -> TrainState:
    params, frozen = map(nnx.to_pure_dict, nnx.state(model, nnx.Param, ...))
    average = jax.tree.map(jnp.copy, params) if averaged else None
    return TrainState(params, frozen, optimizer.init(params), jnp.ones(1), average)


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


def make_step(
    graph: nnx.GraphDef,
    losses: Losses,
    optimizer: optax.GradientTransformation,
    seed: int,
    *,
    dtype: str = "float32",
    micro_batches: int = 1,
    rematerialize: bool = False,
    average_decay: float = 0.0,
) -> Callable[..., tuple[TrainState, Report]]:
    """Gives `step(state, number, batch, signal=0)`, which returns the new state and a report."""

    def update(state: TrainState, counters: Array, own: tuple) -> tuple[TrainState, Report]:
        batch, signal = own
        key = jax.random.fold_in(jax.random.key(counters[0]), counters[1])
        key = jax.random.fold_in(key, jax.lax.axis_index(devices.AXIS))
        real_rows = devices.total(jnp.sum(batch.real))

        def share_of_loss(params: Any, key: Array, part: Batch) -> Array:
            model = assemble(graph, state._replace(params=params, average=None))
            set_execution(model, dtype, rematerialize)
            by_row = losses(model, part.examples, nnx.Rngs(dropout=key))
            return jnp.where(part.real, by_row, 0).sum() / real_rows

        def loss_and_gradients(key: Array, part: Batch) -> Any:
            return jax.value_and_grad(share_of_loss)(state.params, key, part)

        shares = _sum_over_parts(loss_and_gradients, key, batch, micro_batches)
        # One sum for all, in which each device has a place for its signal.
        place = jnp.arange(jax.device_count()) == jax.lax.axis_index(devices.AXIS)
        (loss, gradients), signals = devices.total((shares, place * signal.astype(jnp.float32)))
        updates, optimizer_state = optimizer.update(gradients, state.optimizer, state.params)
        params = optax.tree.add_scale(state.params, jnp.squeeze(state.rate_factor), updates)
        if state.average is not None:
            # The plain mean at first, so that the initial weights do not linger.
            share = jnp.maximum(1 - average_decay, 1 / (counters[1] + 1))
            state = state._replace(average=optax.incremental_update(params, state.average, share))
        return state._replace(params=params, optimizer=optimizer_state), Report(loss, signals.max())

    mapped, parts = devices.parallel_update(update), jax.device_count() * micro_batches

    def step(
        state: TrainState, number: int, batch: Batch, signal: int = 0
    ) -> tuple[TrainState, Report]:
        # The seed is an input, not a constant, so that JAX's compilation cache serves every seed.
        counters = np.array([seed, number], np.uint32)
        signals = np.full(jax.device_count(), signal, np.int32)
        return mapped(state, counters, (packed(batch.divisible_by(parts), parts), signals))

    return step
