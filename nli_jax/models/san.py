"""MT-DNN's stochastic answer network (Liu et al., 2019)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from flax import nnx

from nli_jax.models.encoders.parts import bert_linear
from nli_jax.models.layers import masked_softmax
from parser_port.nn.dropout import dropout

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float

_STEPS = 5
_KEEP_STEP = 0.9


class AnswerModule(nnx.Module):
    """Rereads the second sentence five times, and averages what it concludes each time."""

    def __init__(self, size: int, classes: int, dropout_rate: float, rngs: nnx.Rngs):
        self.dropout_rate = dropout_rate
        # A vector, since the softmax would ignore a linear layer's bias.
        self.summary = nnx.Param(0.02 * rngs.params.normal((size, 1)))
        self.query = bert_linear(size, size, rngs)
        uniform = nnx.initializers.variance_scaling(1 / 3, "fan_in", "uniform")  # PyTorch's GRU.
        self.from_input = nnx.Linear(size, 3 * size, kernel_init=uniform, rngs=rngs)
        self.from_state = nnx.Linear(size, 3 * size, kernel_init=uniform, rngs=rngs)
        self.output = bert_linear(4 * size, classes, rngs)

    def __call__(
        self,
        states: Float[Array, "batch pieces size"],
        first: Bool[Array, "batch pieces"],
        second: Bool[Array, "batch pieces"],
        rngs: nnx.Rngs | None,
    ) -> Float[Array, "batch classes"]:
        """The logarithm of the steps' mean probabilities."""

        def drop(values: Array) -> Array:
            return dropout(values, self.dropout_rate, rngs, 1 if values.ndim == 3 else None)

        def attend(scores: Array, mask: Array, values: Array) -> Array:
            return jnp.einsum("bp,bpd->bd", masked_softmax(scores, mask), values)

        state = attend((drop(states) @ self.summary[...])[..., 0], first, drop(states))
        steps = []
        for _ in range(_STEPS):
            scores = jnp.einsum("bpd,bd->bp", drop(states), self.query(drop(state)))
            read = attend(scores, second, states)
            features = jnp.concatenate([read, state, jnp.abs(read - state), read * state], axis=-1)
            steps.append(nnx.log_softmax(self.output(drop(features)).astype(jnp.float32)))
            state = self._gru(read, drop(state))
        weights = self._step_weights(len(states), rngs)[..., None]
        return nnx.logsumexp(jnp.stack(steps, axis=1) + jnp.log(weights / _STEPS), axis=1)

    def _gru(self, read: Array, state: Array) -> Array:
        reset, update, candidate = jnp.split(self.from_input(read).astype(float), 3, axis=-1)
        fed_reset, fed_update, fed_candidate = jnp.split(self.from_state(state), 3, axis=-1)
        candidate = jnp.tanh(candidate + nnx.sigmoid(reset + fed_reset) * fed_candidate)
        kept = nnx.sigmoid(update + fed_update)
        return (1 - kept) * candidate + kept * state

    def _step_weights(self, rows: int, rngs: nnx.Rngs | None) -> Float[Array, "batch steps"]:
        """Each step's weight in the mean. Training drops whole steps, but never all of them."""
        if rngs is None:
            return jnp.ones((rows, _STEPS))
        kept = jax.random.bernoulli(rngs.dropout(), _KEEP_STEP, (rows, _STEPS))
        spared = jax.random.randint(rngs.dropout(), (rows, 1), 0, _STEPS)
        return (kept | (jnp.arange(_STEPS) == spared)) / _KEEP_STEP
