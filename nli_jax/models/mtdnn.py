"""Defines MT-DNN (Liu et al., 2019): one BERT encoder under a head for each task."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from flax import nnx

from nli_jax.models.bert import PooledEncoder
from nli_jax.models.encoders.parts import bert_linear
from nli_jax.models.fusion import Fusion
from nli_jax.models.inputs import PiecePairs, Syntax
from nli_jax.models.layers import Frozen, masked_softmax
from parser_port.nn.dropout import dropout

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float

_STEPS = 5
_KEEP_STEP = 0.9


class AnswerModule(nnx.Module):
    """Averages the predictions of five reasoning steps: MT-DNN's stochastic answer network.

    Each step attends to the second sentence from a GRU state, which starts from the first sentence.
    """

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
        states: Float[Array, "batch tokens size"],
        first: Bool[Array, "batch tokens"],
        second: Bool[Array, "batch tokens"],
        rngs: nnx.Rngs | None,
    ) -> Float[Array, "batch classes"]:
        """Returns the log of the steps' mean probabilities. The masks mark the two sentences."""

        def drop(values: Array) -> Array:
            return dropout(values, self.dropout_rate, rngs, 1 if values.ndim == 3 else None)

        def attend(scores: Array, mask: Array, values: Array) -> Array:
            return jnp.einsum("bp,bpd->bd", masked_softmax(scores, mask), values)

        state = attend((drop(states) @ self.summary[...])[..., 0], first, drop(states))
        steps = []
        for _ in range(_STEPS):
            scores = jnp.einsum("bpd,bd->bp", drop(states), self.query(drop(state)))
            attended = attend(scores, second, states)  # [batch, size]
            features = jnp.hstack([attended, state, jnp.abs(attended - state), attended * state])
            steps.append(nnx.log_softmax(self.output(drop(features)).astype(jnp.float32)))
            state = self._gru(attended, drop(state))
        weights = self._step_weights(len(states), rngs)[..., None]
        return nnx.logsumexp(jnp.stack(steps, axis=1) + jnp.log(weights / _STEPS), axis=1)

    def _gru(self, attended: Array, state: Array) -> Array:
        reset, update, candidate = jnp.split(self.from_input(attended).astype(float), 3, axis=-1)
        state_reset, state_update, state_new = jnp.split(self.from_state(state), 3, axis=-1)
        candidate = jnp.tanh(candidate + nnx.sigmoid(reset + state_reset) * state_new)
        kept = nnx.sigmoid(update + state_update)
        return (1 - kept) * candidate + kept * state

    def _step_weights(self, rows: int, rngs: nnx.Rngs | None) -> Float[Array, "batch steps"]:
        """Returns each step's weight in the mean. Training drops steps, but never all five."""
        if rngs is None:
            return jnp.ones((rows, _STEPS))
        kept = jax.random.bernoulli(rngs.dropout(), _KEEP_STEP, (rows, _STEPS))
        spared = jax.random.randint(rngs.dropout(), (rows, 1), 0, _STEPS)
        return (kept | (jnp.arange(_STEPS) == spared)) / _KEEP_STEP


class LinearHead(nnx.Module):
    """Applies dropout and a linear layer to the pooled output, as one task's head."""

    def __init__(self, size: int, outputs: int, dropout_rate: float, rngs: nnx.Rngs):
        self.dropout_rate = dropout_rate
        self.output = bert_linear(size, outputs, rngs)

    def __call__(self, pooled: Array, rngs: nnx.Rngs | None) -> Float[Array, "batch outputs"]:
        return self.output(dropout(pooled, self.dropout_rate, rngs))


class MultiTask(PooledEncoder):
    """Holds one encoder and a head for each task. Calling it returns the outputs for `task`.

    `heads` gives each task's `kind` (`linear` or `san`) and `labels` (none for regression).
    """

    def __init__(
        self,
        *,
        encoder: Mapping[str, Any],
        heads: Mapping[str, Mapping[str, Any]],
        task: str,
        head_dropout: float,
        classes: int,
        fusion: Fusion,
        rngs: nnx.Rngs,
    ):
        super().__init__(encoder, rngs)
        sizes = self.encoder.sizes
        self.task = task
        if all(head["kind"] == "san" for head in heads.values()):
            # No head reads the pooler, but fine-tuning will start from it.
            self.pooler.kernel, self.pooler.bias = (  # type: ignore[assignment]
                None if variable is None else Frozen(variable.get_value())
                for variable in (self.pooler.kernel, self.pooler.bias)
            )
        head_types = {"linear": LinearHead, "san": AnswerModule}
        self.heads = nnx.Dict(
            {
                name: head_types[head["kind"]](
                    sizes.hidden_size, len(head["labels"]) or 1, head_dropout, rngs
                )
                for name, head in heads.items()
            }
        )

    def apply_head(
        self,
        head: nnx.Module,
        states: Float[Array, "batch tokens size"],
        inputs: PiecePairs,
        rngs: nnx.Rngs | None,
    ) -> Float[Array, "batch outputs"]:
        """Applies one task's head to the encoder's states."""
        if isinstance(head, LinearHead):
            return head(self.pooled(self.encoder.summary_of(states, inputs)), rngs)
        mask, second = jnp.asarray(inputs.mask), jnp.asarray(inputs.segments) == 1
        return head(states, mask & ~second, mask & second, rngs)

    def represent(self, inputs: PiecePairs, syntax: Syntax, rngs: nnx.Rngs | None = None) -> Array:
        """Returns the encoder's summary of each pair, [batch, size], which all heads share."""
        # The whole last layer runs, as in `__call__`, so a program with both encodes only once.
        return self.encoder.summary_of(self.encoder(inputs, rngs), inputs)

    def __call__(
        self, inputs: PiecePairs, syntax: Syntax, rngs: nnx.Rngs | None = None
    ) -> Float[Array, "batch outputs"]:
        return self.apply_head(self.heads[self.task], self.encoder(inputs, rngs), inputs, rngs)
