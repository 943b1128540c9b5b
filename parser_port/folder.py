"""Loads and saves a parser folder, which holds a tagger, a parser and their word vectors."""

import os
from pathlib import Path

import numpy as np
from flax import nnx

from parser_port.allennlp.archive import read_archive
from parser_port.allennlp.convert import convert_archive
from parser_port.errors import InputError
from parser_port.io import weights
from parser_port.networks import ParserNetwork, TaggerNetwork
from parser_port.parser import Parser, ParserSpec
from parser_port.tagger import Tagger, TaggerSpec

BUNDLED = Path(__file__).parent / "bundled"
WEIGHTS = "weights.safetensors"


class Networks(nnx.Module):
    """Holds the tagger's and parser's networks, so that one atomic write saves both together."""

    def __init__(self, tagger: TaggerNetwork, parser: ParserNetwork):
        self.tagger, self.parser = tagger, parser


def load(path: str | os.PathLike[str] | None = None) -> Parser:
    """Opens the bundled parser, or the one in a parser folder, workdir or AllenNLP archive."""
    source = find_parser(BUNDLED if path is None else path)
    if (source / "parser.json").is_file():
        return _read(source)
    return convert_archive(read_archive(source), load().tagger)


def find_parser(path: str | os.PathLike[str]) -> Path:
    """Returns the parser folder or AllenNLP archive that is at `path` or inside it."""
    source = Path(path).expanduser()
    if source.is_file() or (source / "weights.th").is_file():
        return source
    if not source.exists():
        raise InputError(f"There is no parser at {source}: no such file or folder.")
    for folder in (source, source / "model", source / "parser", source / "model" / "parser"):
        if (folder / "parser.json").is_file():
            return folder
    raise InputError(f"{source} holds no parser: parser.json is missing.")


def load_specs(folder: Path) -> tuple[TaggerSpec, ParserSpec]:
    """Reads the tagger's and parser's sizes and vocabularies from a folder, without weights."""
    tagger = TaggerSpec.load(folder)
    return tagger, ParserSpec.load(folder, tagger.lexicon)


def _read(folder: Path) -> Parser:
    tagger, parser = load_specs(folder)
    networks = weights.abstract(lambda rngs: Networks(tagger.build(rngs), parser.build(rngs)))
    weights.fill(networks, weights.read_arrays(folder / WEIGHTS), folder)
    return Parser(parser, networks.parser, Tagger(tagger, networks.tagger))


def save(parser: Parser, folder: Path) -> None:
    """Writes a parser and its tagger to a folder, from which `load` restores them exactly."""
    parser.tagger.spec.save(folder)
    parser.spec.save(folder)
    arrays = weights.to_arrays(Networks(parser.tagger.network, parser.network))
    weights.write_arrays(folder / WEIGHTS, {name: _narrowed(a) for name, a in arrays.items()})


def _narrowed(array: np.ndarray) -> np.ndarray:
    """Casts an array to float16 if that loses nothing, as when it was loaded from float16."""
    with np.errstate(over="ignore"):
        half = array.astype(np.float16)
    return half if np.array_equal(half, array) else array
