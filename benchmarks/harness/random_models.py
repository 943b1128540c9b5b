"""Builds nli-jax's models at the papers' sizes with random weights, which change no timing."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx

from benchmarks.harness.configs import Config
from benchmarks.harness.made_up import MadeUpSubwords
from benchmarks.harness.model_sizes import (
    PARSER_TAGS,
    PUBLISHED_PARSER,
    VECTOR_DEVIATION,
    VECTOR_SIZE,
)
from nli_jax.data.flat import RaggedArray
from nli_jax.data.pairs import Pair
from nli_jax.inference.pipeline import Dataset, Featurizer, ModelSpec, Pipeline
from nli_jax.inference.word_featurizer import WordFeaturizer
from nli_jax.models.encoders.base import EncoderSizes
from nli_jax.models.fusion import Fusion
from parser_port.io import weights
from parser_port.lexicon import CompactVectors, Index, Lexicon
from parser_port.networks import TAG_COLUMNS, ParserSizes, TaggerSizes
from parser_port.parser import Parser, ParserSpec
from parser_port.tagger import Tagger, TaggerSpec

_BUNDLED_TAGGER = TaggerSizes(word_size=64, hidden_size=128, layers=2)


def make_pipeline(
    config: Config, pairs: Sequence[Pair], encoder: Mapping[str, Any], tokenizer_json: str = ""
) -> Pipeline:
    """Returns a config's pipeline, without a parser, with the labels and words of `pairs`.

    `encoder` overrides BERT-base's sizes. Without `tokenizer_json`, BERT takes only made-up pairs.
    """
    sizes, max_pieces = dict(config["model"]), config["data"].get("max_pieces")
    name = sizes.pop("name")
    featurizer: Featurizer
    if name != "bert":
        featurizer = words = WordFeaturizer.learn(pairs, [], "random", None)
        sizes |= {"words": len(words.vocabulary), "vector_size": VECTOR_SIZE}
    else:
        sizes["encoder"] = {**dataclasses.asdict(EncoderSizes()), **encoder}
        featurizer = MadeUpSubwords(sizes["encoder"]["vocab_size"], max_pieces)
        if tokenizer_json:
            from tokenizers import Tokenizer

            from nli_jax.inference.subword_featurizer import SubwordFeaturizer

            featurizer = SubwordFeaturizer(Tokenizer.from_str(tokenizer_json), {}, max_pieces)
    fusion = Fusion()
    if config["syntax"]["fusion"] != "none":
        fusion = Fusion(config["syntax"]["fusion"], 2 * PUBLISHED_PARSER["hidden_size"])
    labels = sorted({str(pair.label) for pair in pairs})
    return Pipeline(ModelSpec(name, sizes, labels, fusion), featurizer)


def make_dataset(pipeline: Pipeline, pairs: Sequence[Pair]) -> Dataset:
    """Encodes pairs, with random values in place of the parser's output, which is timed apart."""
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
    """Fills an abstract model with weights drawn by NumPy, so that no initialiser is compiled."""
    random = np.random.default_rng(0)
    for name, variable in weights.variables(abstract).items():
        deviation = VECTOR_DEVIATION if name.endswith("table") else 0.02
        values = deviation * random.standard_normal(variable.get_value().shape, np.float32)
        variable.set_value(jnp.asarray(values + name.endswith("norm.scale")))
    return abstract


def _tokens(pairs: Sequence[Pair]) -> list[str]:
    return [token for pair in pairs for s in pair.sentences for token in s.tokens or ()]


def random_tagger(pairs: Sequence[Pair]) -> Tagger:
    """Returns a tagger of the bundled one's size, with random weights and the words of `pairs`."""
    tags = {column: [f"tag{number}" for number in range(PARSER_TAGS)] for column in TAG_COLUMNS}
    lexicon = Lexicon.learn(_tokens(pairs), CompactVectors.empty(), min_count=1)
    spec = TaggerSpec(_BUNDLED_TAGGER, lexicon, tags)
    return Tagger(spec, with_random_weights(nnx.eval_shape(lambda: spec.build(nnx.Rngs(0)))))


def published_size_parser(pairs: Sequence[Pair], tagger: Tagger) -> Parser:
    """Returns a parser like AllenNLP's published one, with random weights, that reads POS tags."""
    sizes: dict[str, Any] = PUBLISHED_PARSER | {"arc_size": 500, "label_size": 100}
    lexicon = Lexicon(Index.of(_tokens(pairs)), False, CompactVectors.empty())
    tags = Index.of(tagger.spec.tag_names["xpos"])
    spec = ParserSpec(ParserSizes(**sizes), lexicon, "xpos", tags, ["root"])
    network = with_random_weights(nnx.eval_shape(lambda: spec.build(nnx.Rngs(0))))
    return Parser(spec, network, tagger)
