"""Our pipelines and models at the papers' sizes. Weights are random, which changes no timing."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx

from benchmarks.harness.made_up import MadeUpSubwords
from benchmarks.harness.recipes import Recipe
from benchmarks.settings import PARSER_TAGS, PUBLISHED_PARSER, VECTOR_DEVIATION, VECTOR_SIZE
from benchmarks.speed.workload import Workload
from nli_jax.data.flat import RaggedArray
from nli_jax.data.pairs import Pair
from nli_jax.inference.pipeline import Dataset, Featurizer, ModelSpec, Pipeline
from nli_jax.inference.word_featurizer import WordFeaturizer
from nli_jax.models.fusion import Fusion
from parser_port.io import weights
from parser_port.lexicon import CompactVectors, Index, Lexicon
from parser_port.networks import TAG_COLUMNS, ParserSizes, TaggerSizes
from parser_port.parser import Parser, ParserSpec
from parser_port.tagger import Tagger, TaggerSpec

_BUNDLED_TAGGER = TaggerSizes(word_size=64, hidden_size=128, layers=2)


def _piece_reader(recipe: Recipe, workload: Workload) -> Featurizer:
    if not workload.tokenizer_json:
        return MadeUpSubwords(workload.encoder["vocab_size"], recipe.max_pieces)
    from tokenizers import Tokenizer

    from nli_jax.inference.subword_featurizer import SubwordFeaturizer

    return SubwordFeaturizer(Tokenizer.from_str(workload.tokenizer_json), {}, recipe.max_pieces)


def make_pipeline(recipe: Recipe, workload: Workload) -> Pipeline:
    architecture = dict(recipe.model)
    name = architecture.pop("name")
    if recipe.is_bert:
        featurizer, architecture["encoder"] = _piece_reader(recipe, workload), workload.encoder
    else:
        featurizer = words = WordFeaturizer.learn(workload.train, [], "random", None)
        architecture |= {"words": len(words.vocabulary), "vector_size": VECTOR_SIZE}
    fusion = Fusion()
    if recipe.fusion != "none":
        fusion = Fusion(recipe.fusion, 2 * PUBLISHED_PARSER["hidden_size"])
    return Pipeline(ModelSpec(name, architecture, workload.labels, fusion), featurizer)


def make_dataset(pipeline: Pipeline, pairs: Sequence[Pair]) -> Dataset:
    """Random values stand for the cached syntax, since filling the cache is timed on its own."""
    fusion, dataset = pipeline.spec.fusion, pipeline.prepare(pairs)
    if fusion.kind == "none":
        return dataset
    values = np.random.default_rng(0).standard_normal((fusion.width,) * 2, np.float32)
    features = [
        values[:2] if fusion.kind == "lf" else values[: len(p or ()), : len(h or ())]
        for p, h in ((pair.premise.tokens, pair.hypothesis.tokens) for pair in dataset.pairs)
    ]
    return dataclasses.replace(dataset, features=RaggedArray.of(features))


def with_random_weights(abstract: Any) -> Any:
    """Drawn by NumPy, which spares compiling every initialiser."""
    random = np.random.default_rng(0)
    for name, variable in weights.variables(abstract).items():
        deviation = VECTOR_DEVIATION if name.endswith("table") else 0.02
        values = deviation * random.standard_normal(variable.get_value().shape, np.float32)
        variable.set_value(jnp.asarray(values + name.endswith("norm.scale")))
    return abstract


def _tokens(pairs: Sequence[Pair]) -> list[str]:
    return [token for pair in pairs for s in pair.sentences for token in s.tokens or ()]


def random_tagger(pairs: Sequence[Pair]) -> Tagger:
    tags = {column: [f"tag{number}" for number in range(PARSER_TAGS)] for column in TAG_COLUMNS}
    lexicon = Lexicon.learn(_tokens(pairs), CompactVectors.empty(), min_count=1)
    spec = TaggerSpec(_BUNDLED_TAGGER, lexicon, tags)
    return Tagger(spec, with_random_weights(nnx.eval_shape(lambda: spec.build(nnx.Rngs(0)))))


def published_size_parser(pairs: Sequence[Pair], tagger: Tagger) -> Parser:
    """It reads a tagger's tags, as a converted AllenNLP parser does."""
    sizes: dict[str, Any] = PUBLISHED_PARSER | {"arc_size": 500, "label_size": 100}
    lexicon = Lexicon(Index.of(_tokens(pairs)), False, CompactVectors.empty())
    tags = Index.of(tagger.spec.tag_names["xpos"])
    spec = ParserSpec(ParserSizes(**sizes), lexicon, "xpos", tags, ["root"])
    network = with_random_weights(nnx.eval_shape(lambda: spec.build(nnx.Rngs(0))))
    return Parser(spec, network, tagger)
