"""The parser that `syntax.parser` names."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np
from flax import nnx

import parser_port
from nli_jax.data.pairs import Sentence
from nli_jax.runtime.locations import Release
from parser_port.parser import Parser, Sentences, Tags

T = TypeVar("T")

_PTB_ARCHIVE = "biaffine-dependency-parser-ptb-2020.04.06.tar.gz"
_PTB = Release(f"https://storage.googleapis.com/allennlp-public-models/{_PTB_ARCHIVE}")


def open_parser(source: str, seed: int = 0) -> Parser:
    if source == "untrained":
        return untrained_parser(parser_port.load(), seed)
    if source == "bundled":
        return parser_port.load()
    if source == "allennlp-ptb":
        return parser_port.load(_PTB.find(_PTB_ARCHIVE).path)
    return parser_port.load(source)


# Plain sentences of several lengths and kinds, on which the two encoders' norms are compared.
_CALIBRATION = (
    "Plants need sunlight.",
    "A man in a red jacket is walking his dog along the beach.",
    "Two children play outside while their mother reads a book on the porch.",
    "When water is heated to 100 degrees Celsius, it boils and turns into a gas called steam.",
    "The cell membrane controls what enters and leaves the cell.",
    "Most of the energy that reaches the Earth comes from the Sun.",
    "She said that the committee had not yet decided whether the proposal, which was submitted "
    "last spring, should be funded.",
    "Why do metals conduct electricity better than wood or plastic?",
    "I don't think we ever got an answer from them.",
    "Mammals are warm-blooded animals that have hair and feed their young with milk.",
)


def _mean_norm(parser: Parser) -> float:
    return float(np.linalg.norm(np.concatenate(parser.encode(_CALIBRATION)), axis=1).mean())


def untrained_parser(trained: Parser, seed: int) -> Parser:
    """`trained`'s tagger and embeddings under a random encoder, whose states have the same norm."""
    encoder = trained.spec.build(nnx.Rngs(seed)).encoder

    def scaled(scale: float) -> Parser:
        network = nnx.clone(trained.network)
        network.encoder, network.output_scale = encoder, scale
        sizes = dataclasses.replace(trained.spec.sizes, output_scale=scale)
        return Parser(dataclasses.replace(trained.spec, sizes=sizes), network, trained.tagger)

    return scaled(round(_mean_norm(trained) / _mean_norm(scaled(1.0)), 3))


def once_each(
    run: Callable[[Sentences, Tags], Sequence[T]], sentences: Iterable[Sentence]
) -> list[T]:
    """What `Parser.encode` or `Parser.parse` gives for each tokenised sentence."""
    keys = [(sentence.tokens or (), sentence.tags) for sentence in sentences]
    distinct = list(dict.fromkeys(keys))
    results = run([tokens for tokens, _ in distinct], [tags for _, tags in distinct])
    found = dict(zip(distinct, results, strict=True))
    return [found[key] for key in keys]
