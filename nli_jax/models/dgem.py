"""Defines the decomposed graph entailment model (DGEM; Khot et al., 2018)."""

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


def _positive_bias_linear(input_size: int, size: int, rngs: nnx.Rngs) -> nnx.Linear:
    """Returns a linear layer with a bias of 1, so that a class's only ReLU does not start dead."""
    return nnx.Linear(input_size, size, bias_init=nnx.initializers.ones_init(), rngs=rngs)


class Dgem(nnx.Module):
    """Scores how well the premise supports each node and edge of the hypothesis's phrase graph."""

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
        self.node_output = FeedForward(4 * size, [classes], dropout, rngs, _positive_bias_linear)
        self.edge_output = FeedForward(edge_size, [classes], dropout, rngs, _positive_bias_linear)

    def __call__(
        self, inputs: WordPairs, syntax: Syntax, rngs: nnx.Rngs | None = None
    ) -> Float[Array, "batch classes"]:
        # Arrays hold a node at the position of its head word, and an edge at its target node's.
        premise, hypothesis = self.embedding(inputs)
        length, places = hypothesis.shape[1], inputs.hypothesis.places
        graph = jnp.asarray(syntax.structure)[..., :length]
        nodes, sources, labels, subjects = jnp.unstack(graph, axis=1)
        members = nnx.one_hot(nodes - 1, length).mT  # [batch, nodes, hypothesis tokens]
        means = members / members.sum(-1, keepdims=True).clip(min=1)
        scores = hypothesis.astype(jnp.float32) @ premise.mT
        # A node attends as its words do on average: [batch, nodes, premise tokens].
        attention = means @ masked_softmax(scores, inputs.premise.mask[:, None])
        match, node = attention @ premise, means @ hypothesis
        features = jnp.concatenate([match, node, match - node, match * node], -1)
        node_scores = self.node_output(features, rngs, places)  # [batch, nodes, classes]
        # An edge is scored from its label and the premise's LSTM states that its ends attend to.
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
