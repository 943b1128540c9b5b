"""Extracts what a model computes for one pair: its attention scores and both parse trees."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from flax import nnx
from jaxtyping import Bool, Float

import parser_port
from nli_jax.data.formats.columns import SENTENCES
from nli_jax.data.pairs import Pair
from nli_jax.evaluation.explain.arcs import ArcStatus, arc_statuses
from nli_jax.inference.pipeline import ModelSpec
from nli_jax.inference.scorer import PairScorer, Prediction
from nli_jax.inference.word_featurizer import WordFeaturizer
from nli_jax.models.inputs import Batch
from parser_port.errors import InputError
from parser_port.parser import Parse

_FUNCTION_TAGS = {"DT", "IN", "TO", "CC", "POS", "RP", "WDT", "DET", "ADP", "CCONJ", "SCONJ"}
_NEGATIONS = {"no", "neither", "nor", "without"}
Matrix = Float[np.ndarray, "premise hypothesis"]


@dataclasses.dataclass(frozen=True)
class Explanation:
    """Holds a model's prediction for one pair, with its attention scores and both trees.

    Each list is [premise, hypothesis]. `scores` is the sum of `words` and `syntax`, if any.
    """

    spec: ModelSpec
    prediction: Prediction
    tokens: list[list[str]]  # With the start and end marks of a model that adds them.
    trees: list[Parse]
    words: Matrix
    syntax: Matrix | None
    scores: Matrix
    attending: tuple[str, ...]  # The sentences whose attention the model uses.
    content: list[Bool[np.ndarray, " tokens"]]  # Which of `tokens` are content words.

    @property
    def statuses(self) -> list[list[ArcStatus]] | None:
        """Returns whether each arc agrees with the other tree, if the model compares trees."""
        if self.spec.parser_feature != "trees":
            return None
        premise, hypothesis = self.trees
        return [
            arc_statuses(premise, hypothesis, self.scores),
            arc_statuses(hypothesis, premise, self.scores.T),
        ]


def explain(scorer: PairScorer, pair: Pair) -> Explanation:
    """Runs a word-level model on one pair, and returns its attention scores and the trees."""
    pipeline, model = scorer.pipeline, scorer.model
    featurizer = pipeline.featurizer
    if not hasattr(model, "align") or not isinstance(featurizer, WordFeaturizer):
        raise InputError(
            f"--explain draws the alignment of a DA, ESIM, DEISTE or tree model, and a "
            f"{pipeline.spec.name} model has no single alignment of the two sentences. "
            "Add --structure to draw the trees and what they say of the pair."
        )
    dataset = pipeline.prepare([pair])
    sentences = dataset.pairs[0].sentences
    plain_tokens = [sentence.tokens or () for sentence in sentences]
    tokens = [[*featurizer.start_tokens, *side, *featurizer.end_tokens] for side in plain_tokens]
    padded = attention_scores(model, dataset.batch(np.array([0])))
    words, syntax, scores = jax.tree.map(lambda m: m[0, : len(tokens[0]), : len(tokens[1])], padded)
    parser = pipeline.parser or parser_port.load()
    trees = parser.parse(plain_tokens, [sentence.tags for sentence in sentences])
    marks = len(featurizer.start_tokens), len(featurizer.end_tokens)
    return Explanation(
        pipeline.spec,
        scorer.prediction(scorer.log_probabilities(dataset)[0]),
        tokens,
        trees,
        *(words, syntax, scores),
        getattr(model, "attending", SENTENCES),
        [np.pad(_content_words(tree), marks) for tree in trees],
    )


def _content_words(tree: Parse) -> Bool[np.ndarray, " tokens"]:
    """Returns a mask without punctuation, articles, prepositions and the like. Negations stay."""
    return np.array(
        [
            token.lower() in _NEGATIONS
            or (tag not in _FUNCTION_TAGS and any(map(str.isalnum, token)))
            for token, tag in zip(tree.tokens, tree.tags, strict=True)
        ],
        bool,
    )


def attention_scores(model: Any, batch: Batch) -> tuple:
    """Runs the model, and returns its attention's word scores, syntactic bias and total scores."""
    graph, state = nnx.split(model)

    def run(state: nnx.State, batch: Batch) -> tuple:
        seen = []

        def align(keys: Sequence, values: Sequence, masks: Sequence, bias: Any) -> Any:
            alignments = model.align(keys, values, masks, bias)
            without_syntax = model.align(keys, values, masks, None)
            seen.append((without_syntax[0].scores, bias, alignments[0].scores))
            return alignments

        watched = nnx.merge(graph, state)
        watched.align = align
        watched(batch.inputs, batch.syntax)
        return seen.pop()

    with jax.default_matmul_precision("highest"):
        return jax.device_get(jax.jit(run)(state, batch))
