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

Losses = Callable[[Any, Any, nnx.Rngs], Float[Array, " batch"]]


class TrainState(NamedTuple):
    params: Any
    frozen: Any
    optimizer: Any
    rate_factor: Float[Array, " 1"]  # The loop lowers it when dev stops improving.


class Batch(NamedTuple):
    """`real` is false for the rows that only fill the batch's shape."""

    examples: Any
    real: Bool[ArrayLike, " batch"]

    @classmethod
    def of(cls, stack: Callable[[np.ndarray, int], Any], indices: np.ndarray, size: int) -> Self:
        """`stack(indices, rows)` pads the examples, here to the same rows at every step."""
        rows = devices.padded_rows(size)
        return cls(stack(indices, rows), np.arange(rows) < len(indices))


def initial_state(model: nnx.Module, optimizer: optax.GradientTransformation) -> TrainState:
    params, frozen = map(nnx.to_pure_dict, nnx.state(model, nnx.Param, ...))
    return TrainState(params, frozen, optimizer.init(params), jnp.ones(1))


def assemble(graph: nnx.GraphDef, state: TrainState) -> Any:
    return nnx.merge(graph, nnx.merge_state(nnx.State(state.params), nnx.State(state.frozen)))


def make_step(
    graph: nnx.GraphDef, losses: Losses, optimizer: optax.GradientTransformation, seed: int
) -> Callable[[TrainState, int, Batch], tuple[TrainState, Array]]:
    """Gives `step(state, number, batch)`, which returns the new state and the mean loss."""

    def update(state: TrainState, counters: Array, batch: Batch) -> tuple[TrainState, Array]:
        key = jax.random.fold_in(jax.random.key(counters[0]), counters[1])
        key = jax.random.fold_in(key, jax.lax.axis_index(devices.AXIS))
        real_rows = jax.lax.psum(jnp.sum(batch.real), devices.AXIS)

        def share_of_loss(params: Any) -> Array:
            model = assemble(graph, state._replace(params=params))
            by_row = losses(model, batch.examples, nnx.Rngs(dropout=key))
            return jnp.where(batch.real, by_row, 0).sum() / real_rows

        shares = jax.value_and_grad(share_of_loss)(state.params)
        loss, gradients = jax.lax.psum(shares, devices.AXIS)
        updates, optimizer_state = optimizer.update(gradients, state.optimizer, state.params)
        params = optax.tree.add_scale(state.params, jnp.squeeze(state.rate_factor), updates)
        return state._replace(params=params, optimizer=optimizer_state), loss

    # The seed is an input, not a constant, so that JAX's compilation cache serves every seed.
    mapped = devices.parallel_update(update)
    return lambda state, number, batch: mapped(state, np.array([seed, number], np.uint32), batch)
