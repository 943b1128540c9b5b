"""MT-DNN (Liu et al., 2019): one BERT encoder under a head for each task."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
from flax import nnx

from nli_jax.models.bert import PooledEncoder
from nli_jax.models.encoders.parts import bert_linear
from nli_jax.models.fusion import Fusion
from nli_jax.models.inputs import PiecePairs, Syntax
from nli_jax.models.layers import Frozen
from nli_jax.models.san import AnswerModule
from parser_port.nn.dropout import dropout

if TYPE_CHECKING:
    from jaxtyping import Array, Float


class LinearHead(nnx.Module):
    def __init__(self, size: int, outputs: int, dropout_rate: float, rngs: nnx.Rngs):
        self.dropout_rate = dropout_rate
        self.output = bert_linear(size, outputs, rngs)

    def __call__(self, pooled: Array, rngs: nnx.Rngs | None) -> Float[Array, "batch outputs"]:
        return self.output(dropout(pooled, self.dropout_rate, rngs))


class MultiTask(PooledEncoder):
    """One encoder with a head for each task.

    `heads` gives each task's `kind` (`linear` or `san`) and `labels` (none for regression). A call
    answers with the head of `task`.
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
        kinds = {"linear": LinearHead, "san": AnswerModule}
        self.heads = nnx.Dict(
            {
                name: kinds[head["kind"]](
                    sizes.hidden_size, len(head["labels"]) or 1, head_dropout, rngs
                )
                for name, head in heads.items()
            }
        )

    def answer(
        self,
        head: nnx.Module,
        states: Float[Array, "batch pieces size"],
        inputs: PiecePairs,
        rngs: nnx.Rngs | None,
    ) -> Float[Array, "batch outputs"]:
        if isinstance(head, LinearHead):
            return head(self.pooled(self.encoder.summary_of(states, inputs)), rngs)
        mask, second = jnp.asarray(inputs.mask), jnp.asarray(inputs.segments) == 1
        return head(states, mask & ~second, mask & second, rngs)

    def represent(self, inputs: PiecePairs, syntax: Syntax, rngs: nnx.Rngs | None = None) -> Array:
        """The encoder's summary of the pair, which is the same for every head."""
        # All rows of the last layer, as in `__call__`, so that a program with both runs it once.
        return self.encoder.summary_of(self.encoder(inputs, rngs), inputs)

    def __call__(
        self, inputs: PiecePairs, syntax: Syntax, rngs: nnx.Rngs | None = None
    ) -> Float[Array, "batch outputs"]:
        return self.answer(self.heads[self.task], self.encoder(inputs, rngs), inputs, rngs)
