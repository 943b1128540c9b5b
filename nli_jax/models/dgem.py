"""DGEM (Khot et al., 2018): how well the premise supports the hypothesis's phrases and edges."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp
from flax import nnx

from nli_jax.models.fusion import Fusion
from nli_jax.models.inputs import EDGE_LABELS, Syntax, WordPairs
from nli_jax.models.layers import FeedForward, WordEmbedding, masked_mean, masked_softmax
from parser_port.nn.lstm import BiLstm

if TYPE_CHECKING:
    from jaxtyping import Array, Float


def _living_linear(input_size: int, size: int, rngs: nnx.Rngs) -> nnx.Linear:
    """A class has one ReLU, which a positive bias starts alive."""
    return nnx.Linear(input_size, size, bias_init=nnx.initializers.ones_init(), rngs=rngs)


class Dgem(nnx.Module):
    def __init__(
        self,
        *,
        words: int,
        vector_size: int,
        train_vectors: bool,
        projection_size: int,
        encoder_size: int,
        relation_size: int,
        dropout: float,
        classes: int,
        fusion: Fusion,
        rngs: nnx.Rngs,
    ):
        self.embedding = WordEmbedding(words, vector_size, train_vectors, projection_size, rngs)
        size, edge_size = self.embedding.size, 2 * encoder_size + relation_size
        self.encoder = BiLstm(size, encoder_size, 1, highway=False, bidirectional=False, rngs=rngs)
        self.labels = nnx.Param(0.1 * rngs.params.normal((len(EDGE_LABELS), relation_size)))
        self.node_output = FeedForward(4 * size, [classes], dropout, rngs, _living_linear)
        self.edge_output = FeedForward(edge_size, [classes], dropout, rngs, _living_linear)

    def __call__(
        self, inputs: WordPairs, syntax: Syntax, rngs: nnx.Rngs | None = None
    ) -> Float[Array, "batch classes"]:
        """A node stands at its head word's place, and an edge at its target's."""
        premise, hypothesis = self.embedding(inputs)
        length, places = hypothesis.shape[1], inputs.hypothesis.places
        graph = jnp.asarray(syntax.structure)[..., :length]
        nodes, sources, labels, subjects = jnp.unstack(graph, axis=1)
        members = nnx.one_hot(nodes - 1, length).mT
        means = members / members.sum(-1, keepdims=True).clip(min=1)
        scores = hypothesis.astype(jnp.float32) @ premise.mT
        attention = means @ masked_softmax(scores, inputs.premise.mask[:, None])
        a, n = attention @ premise, means @ hypothesis
        node_scores = self.node_output(jnp.concatenate([a, n, a - n, a * n], -1), rngs, places)
        ends = attention @ self.encoder(
            premise, inputs.premise.mask, token_budget=inputs.premise.token_budget
        )

        def edge_scores(sources: Array, labels: Array) -> Array:
            parts = [nnx.one_hot(sources - 1, length) @ ends, self.labels[labels], ends]
            return self.edge_output(jnp.concatenate(parts, -1), rngs, places)

        to_objects = jnp.full_like(labels, EDGE_LABELS.index("subject to object"))
        edges = jnp.concatenate(
            [edge_scores(sources, labels), edge_scores(subjects, to_objects)], 1
        )
        has_edge = jnp.hstack([sources, subjects]) > 0
        return masked_mean(node_scores, members.any(-1)) + masked_mean(edges, has_edge)
