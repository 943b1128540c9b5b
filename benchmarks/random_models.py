"""Our pipelines and models at the papers' sizes. Weights are random, which changes no timing."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from ml_collections import ConfigDict
from tokenizers import Tokenizer

import parser_port
from benchmarks.settings import PUBLISHED_PARSER, VECTOR_DEVIATION, VECTOR_SIZE
from benchmarks.workload import Workload
from nli_jax.data.pairs import Pair, Sentence
from nli_jax.data.piece_reader import PieceReader
from nli_jax.data.word_reader import WordReader
from nli_jax.models.fusion import Fusion
from nli_jax.pipeline import Dataset, ModelSpec, Pipeline, Reader
from parser_port import weights
from parser_port.lexicon import CompactVectors, Index, Lexicon
from parser_port.parser import Parser


def make_pipeline(config: ConfigDict, workload: Workload) -> Pipeline:
    architecture = config.model.to_dict()
    name = architecture.pop("name")
    reader: Reader
    if name == "bert":
        tokenizer = Tokenizer.from_str(workload.tokenizer_json)
        reader = PieceReader(tokenizer, {}, config.data.max_pieces)
        architecture["encoder"] = workload.encoder
    else:
        reader = words = WordReader.learn(workload.train, [], "random", None)
        architecture |= {"words": len(words.vocabulary), "vector_size": VECTOR_SIZE}
    fusion = Fusion()
    if config.syntax.fusion != "none":
        fusion = Fusion(config.syntax.fusion, 2 * PUBLISHED_PARSER["hidden_size"])
    return Pipeline(ModelSpec(name, architecture, workload.labels, fusion), reader)


def make_dataset(pipeline: Pipeline, workload: Workload) -> Dataset:
    """Random values stand for the cached syntax, since filling the cache is timed on its own."""
    fusion, pairs = pipeline.spec.fusion, workload.train
    if not pipeline.reader.needs_tokens and fusion.kind == "none":
        pairs = [Pair(Sentence(p.premise.text), Sentence(p.hypothesis.text)) for p in pairs]
    dataset = pipeline.prepare(pairs)
    if fusion.kind == "none":
        return dataset
    values = np.random.default_rng(0).standard_normal((fusion.width,) * 2, np.float32)
    features = [
        values[:2] if fusion.kind == "lf" else values[: len(p or ()), : len(h or ())]
        for p, h in ((pair.premise.tokens, pair.hypothesis.tokens) for pair in dataset.pairs)
    ]
    return dataclasses.replace(dataset, features=features)


def with_random_weights(abstract: Any) -> Any:
    """Drawn by NumPy, which spares compiling every initialiser."""
    random = np.random.default_rng(0)
    for name, variable in weights.variables(abstract).items():
        deviation = VECTOR_DEVIATION if name.endswith("table") else 0.02
        values = deviation * random.standard_normal(variable.get_value().shape, np.float32)
        variable.set_value(jnp.asarray(values + name.endswith("norm.scale")))
    return abstract


def published_size_parser(workload: Workload) -> Parser:
    """It reads the bundled tagger's tags, as a converted AllenNLP parser does."""
    bundled = parser_port.load()
    words = Index.of(t for pair in workload.train for s in pair.sentences for t in s.tokens or ())
    spec = dataclasses.replace(
        bundled.spec,
        sizes=dataclasses.replace(bundled.spec.sizes, **PUBLISHED_PARSER),  # type: ignore[arg-type]
        lexicon=Lexicon(words, False, CompactVectors.empty()),
    )
    network = with_random_weights(nnx.eval_shape(lambda: spec.build(nnx.Rngs(0))))
    return Parser(spec, network, bundled.tagger)
