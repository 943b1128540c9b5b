"""Defines a model that checks whether aligned words are related alike in both dependency trees."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple, Self

import jax.numpy as jnp
from flax import nnx

from nli_jax.models.attention import Alignment, align
from nli_jax.models.classifier import Classifier
from nli_jax.models.fusion import Fusion
from nli_jax.models.inputs import Syntax, WordIds, WordPairs
from nli_jax.models.layers import (
    FeedForward,
    WordEmbedding,
    masked_max,
    masked_mean,
    masked_softmax,
    unit_vectors,
    xavier_linear,
)
from parser_port.nn.dropout import dropout

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int

KINSHIPS = ("head", "grandparent", "ancestor", "child", "sibling", "self")
_USUAL_MATCH = 0.75  # A cosine between those of equal words and of unrelated best matches.
_SHARPNESS = 10.0  # The cosines' initial factor, large enough for equal words to align.


class Graph(NamedTuple):
    """Holds sentences with their dependency arcs. `arcs[b, i, j]` is 1 if word j heads word i."""

    words: WordIds
    arcs: Float[Array, "batch tokens tokens"]
    relations: Int[Array, "batch tokens"]

    @classmethod
    def of(cls, words: WordIds, trees: Int[Array, "batch 2 _"] | None) -> Self:
        """Builds the graph from `trees`: 1-based heads, and relations. None gives a chain."""
        rows, length = jnp.shape(words.ids)
        if trees is None:
            heads = jnp.tile(jnp.arange(length), (rows, 1))
            relations = jnp.zeros_like(heads)
        else:
            heads, relations = jnp.unstack(trees[..., :length], axis=1)
        return cls(words, nnx.one_hot(heads - 1, length) * words.mask[..., None], relations)

    def kin(self) -> Float[Array, "batch kinships tokens tokens"]:
        """Returns an array whose [b, k, i, j] is 1 if word j is the `KINSHIPS[k]` of word i."""
        arcs, same = self.arcs, jnp.eye(self.arcs.shape[-1]) * self.words.mask[..., None]
        ancestors = arcs
        for _ in range(math.ceil(math.log2(arcs.shape[-1]))):  # Each round doubles the reach.
            ancestors = jnp.minimum(ancestors + ancestors @ ancestors, 1)
        return jnp.stack(
            [arcs, arcs @ arcs, ancestors, arcs.mT, arcs @ arcs.mT * (1 - same), same], 1
        )


class GraphLayer(nnx.Module):
    """Updates each word from itself, its head and its children, with a residual and a norm."""

    def __init__(self, size: int, dropout_rate: float, rngs: nnx.Rngs, scale: float = 1.0):
        self.read = FeedForward(3 * size, [size], dropout_rate, rngs)
        self.norm = nnx.LayerNorm(size, scale_init=nnx.initializers.constant(scale), rngs=rngs)

    def __call__(
        self, packed: Float[Array, "packed size"], graph: Graph, rngs: nnx.Rngs | None
    ) -> Float[Array, "packed size"]:
        packing = graph.words.packing
        states = packing.unpack(packed)
        children = graph.arcs.mT @ states / jnp.sqrt(graph.arcs.sum(1).clip(min=1))[..., None]
        around = [packed, packing.pack(graph.arcs @ states), packing.pack(children)]
        places = packing.pack(graph.words.places)
        return self.norm(packed + self.read(jnp.concatenate(around, -1), rngs, places))


def agreement(
    graph: Graph,
    other: Graph,
    weights: Float[Array, "batch tokens other_tokens"],
    cosines: Float[Array, "batch tokens other_tokens"],
) -> Float[Array, "batch tokens features"]:
    """Returns features of how well each word's arc to its head is kept in the other tree.

    `weights` aligns the words softly. The features are: for each kinship, how much the head's match
    is that kin of the word's match; the same values weighted by the quality of both matches; the
    word's and the head's match quality; and how much the dependency relation is the same.
    """
    kin = jnp.einsum("bij,bkjl,bil->bik", weights, other.kin(), graph.arcs @ weights)
    matched = (weights * cosines).sum(-1, keepdims=True)
    head_matched = graph.arcs @ matched
    same = graph.relations[..., None] == other.relations[:, None]
    same_relation = (weights * same).sum(-1, keepdims=True)
    confidence = (matched * head_matched) ** 2
    return jnp.concatenate([kin, kin * confidence, matched, head_matched, same_relation], -1)


def _emphasise_overlap(layer: nnx.Linear, matched: int, rngs: nnx.Rngs) -> None:
    """Initialises a layer with large weights on input `matched`, a word's match quality.

    Overlap is the first thing to learn. If its signal starts faint, training silences the noise of
    the other inputs before it finds overlap, and may end with the same prediction for every pair.
    """
    assert layer.bias is not None
    row = 4 * rngs.params.normal((layer.out_features,))
    layer.kernel.set_value(layer.kernel[...].at[matched].set(row))
    layer.bias.set_value(layer.bias[...] - _USUAL_MATCH * row)


class TreeComparison(Classifier):
    """Aligns the sentences' words, and compares both the words and their dependency arcs."""

    def __init__(
        self,
        *,
        words: int,
        vector_size: int,
        relations: int,
        arcs: str,
        hidden_size: int,
        relation_size: int,
        graph_layers: int,
        dropout: float,
        classes: int,
        fusion: Fusion,
        rngs: nnx.Rngs,
    ):
        size, self.dropout_rate = hidden_size, dropout
        self.embedding = WordEmbedding(words, vector_size, False, 0, rngs)
        self.relations = nnx.Param(rngs.params.normal((relations, relation_size)))
        self.project = xavier_linear(vector_size + relation_size, size, rngs)
        self.encode = nnx.List([GraphLayer(size, dropout, rngs) for _ in range(graph_layers)])
        self.key = xavier_linear(size, relation_size, rngs)
        # The log weights of a word's cosine and of its head's cosine in the alignment scores.
        self.log_sharpness = nnx.Param(jnp.log(jnp.array([_SHARPNESS, 1.0])))
        self.align = align
        features = 2 * len(KINSHIPS) + 3
        self.compare_words = FeedForward(3 * size, [size], dropout, rngs)
        self.compare_arcs = FeedForward(4 * relation_size + features, [size], 0.0, rngs)
        _emphasise_overlap(self.compare_arcs.layers[0], 2 * relation_size + 2 * len(KINSHIPS), rngs)
        self.join = xavier_linear(2 * size, size, rngs)
        # A maximum over words is large in every pair, and at full scale kills the next ReLUs.
        self.spread = GraphLayer(size, dropout, rngs, scale=0.15)
        self.aggregate = FeedForward(4 * size, [size], dropout, rngs)
        self.output = xavier_linear(size, classes, rngs)

    def represent(
        self, inputs: WordPairs, syntax: Syntax, rngs: nnx.Rngs | None = None
    ) -> Float[Array, "batch size"]:
        trees = [None] * 2 if syntax.structure is None else jnp.split(syntax.structure, 2, axis=1)
        graphs = list(map(Graph.of, inputs, trees))
        vectors = self.embedding.packed(inputs)  # [tokens, size] for each sentence
        states = [self._encoded(*side, rngs) for side in zip(graphs, vectors, strict=True)]
        cosines, alignments = self._aligned(graphs, vectors, states)
        summaries = [
            self._compared(graphs[0], graphs[1], states[0], alignments[0], cosines, rngs),
            self._compared(graphs[1], graphs[0], states[1], alignments[1], cosines.mT, rngs),
        ]
        return self.aggregate(jnp.concatenate(summaries, -1), rngs)

    def _encoded(self, graph: Graph, vectors: Array, rngs: nnx.Rngs | None) -> Array:
        packing = graph.words.packing
        places = packing.pack(graph.words.places)
        vectors = dropout(vectors, self.dropout_rate, rngs, places=places)
        relations = self.relations[packing.pack(graph.relations)]
        states = self.project(jnp.concatenate([vectors, relations], -1))
        for layer in self.encode:
            states = layer(states, graph, rngs)
        return states

    def _roles(self, graph: Graph) -> Float[Array, "batch tokens size"]:
        """Returns the embeddings of each word's dependency relation and of its head's relation."""
        roles = nnx.one_hot(graph.relations, self.relations.shape[0]) @ self.relations[...]
        return jnp.concatenate([roles, graph.arcs @ roles], -1)

    def _aligned(
        self, graphs: list[Graph], vectors: list[Array], states: list[Array]
    ) -> tuple[Array, tuple[Alignment, Alignment]]:
        """Returns word cosines, and alignments by cosine in which heads and context break ties."""
        units, keys, values = [], [], []
        for graph, word_vectors, word_states in zip(graphs, vectors, states, strict=True):
            padded = graph.words.packing.unpack
            units.append(padded(unit_vectors(word_vectors)))
            keys.append(padded(self.key(word_states)).astype(jnp.float32))
            values.append(jnp.concatenate([padded(word_states), self._roles(graph)], -1))
        cosines = units[0] @ units[1].mT
        by_word, by_head = jnp.exp(self.log_sharpness[...])
        term = by_head * graphs[0].arcs @ cosines @ graphs[1].arcs.mT
        term += keys[0] @ keys[1].mT / keys[0].shape[-1]
        masks = [graph.words.mask for graph in graphs]
        return cosines, self.align([by_word * units[0], units[1]], values, masks, term)

    def _compared(
        self,
        graph: Graph,
        other: Graph,
        states: Array,
        alignment: Alignment,
        cosines: Array,
        rngs: nnx.Rngs | None,
    ) -> Float[Array, "batch size"]:
        """Compares a sentence's words and arcs with their matches, and pools the comparisons."""
        packing, mask = graph.words.packing, graph.words.mask
        matches, roles = jnp.split(packing.pack(alignment.attended), [states.shape[-1]], -1)
        words = jnp.concatenate([states, matches, states * matches], -1)
        weights = masked_softmax(alignment.scores, other.words.mask[:, None])
        arcs = jnp.concatenate([self._roles(graph), agreement(graph, other, weights, cosines)], -1)
        parts = [
            self.compare_words(words, rngs, packing.pack(graph.words.places)),
            self.compare_arcs(jnp.concatenate([packing.pack(arcs), roles], -1), rngs),
        ]
        compared = packing.unpack(self.spread(self.join(jnp.concatenate(parts, -1)), graph, rngs))
        return jnp.concatenate([masked_max(compared, mask), masked_mean(compared, mask)], -1)
