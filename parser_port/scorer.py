"""The biaffine arc and label scorer of Dozat and Manning (2017), as AllenNLP wires it.

Positions count from the root: 0 is the root and 1 to n are the tokens.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx

from parser_port.nn.dropout import dropout

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float, Int


class Scores(NamedTuple):
    """Holds arc logits, and each node's vectors for scoring labels as a head and as a dependent."""

    arcs: Float[Array, "batch dependent head"]
    as_head: Float[Array, "batch head label_size"]
    as_dependent: Float[Array, "batch dependent label_size"]


def arc_log_probabilities(
    scores: Scores, mask: Bool[Array, "batch _ tokens"]
) -> Float[Array, "batch dependent head"]:
    """Returns the log-softmax of the arc logits over the root and the heads that `mask` allows."""
    candidates = jnp.pad(mask, ((0, 0), (0, 0), (1, 0)), constant_values=True)
    return nnx.log_softmax(jnp.where(candidates, scores.arcs, -1e30))


class BiaffineScorer(nnx.Module):
    """Scores every possible arc of a sentence, and its labels, from the encoder's states."""

    def __init__(
        self,
        width: int,
        arc_size: int,
        label_size: int,
        labels: int,
        *,
        dropout_rate: float = 0.0,
        rngs: nnx.Rngs,
    ):
        self.dropout_rate = dropout_rate
        self.root = nnx.Param(rngs.params.normal((1, 1, width)) * width**-0.5)
        self.arc_dependent = nnx.Linear(width, arc_size, rngs=rngs)
        self.arc_head = nnx.Linear(width, arc_size, rngs=rngs)
        self.arc_kernel = nnx.Param(jnp.zeros((arc_size + 1, arc_size + 1)))
        self.arc_bias = nnx.Param(jnp.zeros(1))
        self.label_dependent = nnx.Linear(width, label_size, rngs=rngs)
        self.label_head = nnx.Linear(width, label_size, rngs=rngs)
        self.label_kernel = nnx.Param(jnp.zeros((labels, label_size, label_size)))
        self.label_bias = nnx.Param(jnp.zeros(labels))

    def __call__(
        self, states: Float[Array, "batch tokens width"], rngs: nnx.Rngs | None = None
    ) -> Scores:
        root = jnp.broadcast_to(self.root[...], (len(states), 1, states.shape[-1]))
        nodes = dropout(jnp.concatenate([root, states], 1), self.dropout_rate, rngs, shared_axis=1)

        def project(layer: nnx.Linear) -> Array:
            return dropout(nnx.elu(layer(nodes)), self.dropout_rate, rngs, shared_axis=1)

        def with_one(values: Array) -> Array:
            return jnp.pad(values, ((0, 0), (0, 0), (0, 1)), constant_values=1)

        dependents = with_one(project(self.arc_dependent)) @ self.arc_kernel[...]
        arcs = jnp.einsum("bda,bha->bdh", dependents, with_one(project(self.arc_head)))
        return Scores(
            arcs + self.arc_bias[...], project(self.label_head), project(self.label_dependent)
        )

    def _label_queries(self, scores: Scores) -> Float[Array, "... labels label_size"]:
        return jnp.einsum("...j,kij->...ki", scores.as_dependent, self.label_kernel[...])

    def best_labels(
        self, scores: Scores
    ) -> tuple[Float[Array, "batch dependent head"], Int[Array, "batch dependent head"]]:
        """Returns the log-probability of each possible arc's best label, and that label."""

        def best_in_row(row: Scores) -> tuple[Array, Array]:
            # The heads are the last axis, so that the reductions over labels run on whole vectors.
            logits = jnp.einsum("dki,hi->dkh", self._label_queries(row), row.as_head)
            logits += self.label_bias[...][:, None]
            below_best, labels = logits - logits.max(axis=1, keepdims=True), logits.shape[1]
            best = jnp.where(below_best < 0, labels, jnp.arange(labels)[:, None]).min(axis=1)
            return -jnp.log(jnp.exp(below_best).sum(axis=1)), best

        # One row's logits fit a CPU's cache, which makes this three times as fast there.
        by_row = functools.partial(jax.lax.map, best_in_row)
        return jax.lax.platform_dependent(scores, cpu=by_row, default=jax.vmap(best_in_row))

    def label_log_probabilities(
        self, scores: Scores, heads: Int[Array, "batch dependent"]
    ) -> Float[Array, "batch dependent labels"]:
        """Returns the label log-probabilities of the arc from each dependent's given head."""
        chosen = jnp.take_along_axis(scores.as_head, heads[..., None], axis=1)
        logits = (self._label_queries(scores) * chosen[:, :, None]).sum(-1)
        return nnx.log_softmax(logits + self.label_bias[...])
