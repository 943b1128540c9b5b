"""Loads and runs the bundled tree model, which compares two trees that have the same words."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nli_jax.applications.structure.causes import is_attitude
from nli_jax.applications.structure.overlap import word_key
from nli_jax.data.flat import RaggedArray
from nli_jax.data.labels import ENTAILMENT
from nli_jax.data.pairs import Pair, Sentence
from nli_jax.data.vectors.table import WordVectors
from nli_jax.inference import model_folder
from nli_jax.inference.pipeline import ModelSpec, Pipeline
from nli_jax.inference.scorer import PairScorer, log_odds
from nli_jax.inference.word_featurizer import WordFeaturizer
from nli_jax.syntax.parsers import bundled_parser
from nli_jax.syntax.structures import tree_arrays
from parser_port.folder import WEIGHTS
from parser_port.io import weights
from parser_port.io.storage import read_json, write_json
from parser_port.lexicon import Index
from parser_port.parser import Parse, Parser

BUNDLED = Path(__file__).parent / "bundled"
MAX_TOKENS = 60  # A longer sentence is too likely to be misparsed.
_TABLE = "embedding.table"


def bundle(trained: Path, folder: Path = BUNDLED) -> None:
    """Copies the model of a `tree_bundled` run, without its parser and its table of word vectors.

    The parser is the bundled one, and the vectors are random ones that follow from the spelling.
    The training words are kept as a list, by which English text is recognised.
    """
    spec, arrays = model_folder.read_pipeline(trained).spec, model_folder.read_weights(trained)
    vocabulary = WordFeaturizer.load(trained).vocabulary.entries
    write_json(folder / "english.json", list(filter(str.isalpha, vocabulary)), compact=True)
    words = len(Index.of([]))
    arrays[_TABLE] = arrays[_TABLE][:words]
    architecture = spec.architecture | {"words": words}
    write_json(folder / "tree.json", {"architecture": architecture, "labels": spec.labels})
    weights.write_arrays(folder / WEIGHTS, arrays)


@functools.cache
def english_words() -> frozenset[str]:
    """Returns the lower-case words that the tree model or the bundled parser saw in training."""
    return bundled_parser().tagger.spec.lexicon.words.union(read_json(BUNDLED / "english.json"))


class TreeModel:
    """Gives the log-odds of entailment for pairs of sentences that are already parsed."""

    def __init__(self, parser: Parser, folder: Path = BUNDLED):
        spec = ModelSpec("tree", max_tokens=MAX_TOKENS, **read_json(folder / "tree.json"))
        featurizer = WordFeaturizer(Index.of([]), WordVectors.read("random", ()))
        self._parser, pipeline = parser, Pipeline(spec, featurizer, parser)
        self.scorer = PairScorer(pipeline, model_folder.restore_model(pipeline, folder))

    def log_odds(self, parses: Sequence[tuple[Parse, Parse]]) -> np.ndarray:
        """Returns one number for each (premise, hypothesis)."""
        pairs = [_respelt(*both) for both in parses]
        arrays = tree_arrays(self._parser, pairs, [parse for both in parses for parse in both])
        dataset = self.scorer.pipeline.encode(pairs)
        logits = self.scorer.logits(dataclasses.replace(dataset, features=RaggedArray.of(arrays)))
        return log_odds(logits, self.scorer.labels.index(ENTAILMENT))


@functools.cache
def bundled_tree_model() -> TreeModel:
    """Returns the bundled tree model, which is loaded only once in a process."""
    return TreeModel(bundled_parser())


def _respelt(premise: Parse, hypothesis: Parse) -> Pair:
    """Gives words of one meaning one spelling, since "run" and "runs" have unrelated vectors."""
    exact = set(map(str.lower, premise.tokens))
    by_key = {word_key(token): token for token in premise.tokens}
    shared = [t if t.lower() in exact else by_key.get(word_key(t), t) for t in hypothesis.tokens]
    tagged = zip(premise.tokens, premise.tags, strict=True)
    attitudes = {token: "believed" for token, tag in tagged if is_attitude(token, tag)}
    sides = (tuple(attitudes.get(t, t) for t in side) for side in (premise.tokens, shared))
    return Pair(Sentence("", next(sides)), Sentence("", next(sides)))
