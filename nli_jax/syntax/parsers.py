"""Opens the parser that `syntax.parser` names, including the untrained control."""

import dataclasses
import functools

import numpy as np
from flax import nnx

import parser_port
from nli_jax.runtime.locations import Release
from parser_port.parser import Parser

_PTB_ARCHIVE = "biaffine-dependency-parser-ptb-2020.04.06.tar.gz"
_PTB = Release(f"https://storage.googleapis.com/allennlp-public-models/{_PTB_ARCHIVE}")
# Varied sentences, on which the untrained encoder's norm is matched to the trained encoder's.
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


@functools.cache
def bundled_parser() -> Parser:
    """Returns the bundled parser, which is loaded and compiled only once in a process."""
    return parser_port.load()


def open_parser(source: str, seed: int = 0) -> Parser:
    """Opens `bundled`, `allennlp-ptb`, a path, or `untrained`, which `seed` initialises."""
    if source == "untrained":
        return _untrained_parser(parser_port.load(), seed)
    if source == "allennlp-ptb":
        return parser_port.load(_PTB.find(_PTB_ARCHIVE).path)
    return parser_port.load(None if source == "bundled" else source)


def _mean_norm(parser: Parser) -> float:
    return float(np.linalg.norm(np.concatenate(parser.encode(_CALIBRATION)), axis=1).mean())


def _untrained_parser(trained: Parser, seed: int) -> Parser:
    """Returns a copy of a parser with a random encoder, scaled to keep the states' mean norm."""
    encoder = trained.spec.build(nnx.Rngs(seed)).encoder

    def scaled(scale: float) -> Parser:
        network = nnx.clone(trained.network)
        network.encoder, network.output_scale = encoder, scale
        sizes = dataclasses.replace(trained.spec.sizes, output_scale=scale)
        return Parser(dataclasses.replace(trained.spec, sizes=sizes), network, trained.tagger)

    return scaled(round(_mean_norm(trained) / _mean_norm(scaled(1.0)), 3))
