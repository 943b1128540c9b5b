"""The model folder: self-contained, movable, and free of pickles."""

import dataclasses
import os
from pathlib import Path

from flax import nnx

from nli_jax.data.piece_reader import PieceReader
from nli_jax.data.word_reader import WordReader
from nli_jax.models.registry import MODELS
from nli_jax.pipeline import ModelSpec, Pipeline, Reader
from nli_jax.predictor import Predictor
from parser_port import folder as parser_folder
from parser_port import weights
from parser_port.errors import InputError
from parser_port.storage import read_versioned, write_versioned

FORMAT_VERSION = 1
_SPEC = "model.json"
_WEIGHTS = "weights.safetensors"
_PARSER = "parser"


def save_pipeline(pipeline: Pipeline, folder: Path) -> None:
    write_versioned(folder / _SPEC, FORMAT_VERSION, dataclasses.asdict(pipeline.spec))
    pipeline.reader.save(folder)
    if pipeline.parser:
        parser_folder.save(pipeline.parser, folder / _PARSER)


def save_weights(model: nnx.Module, folder: Path) -> None:
    weights.write_arrays(folder / _WEIGHTS, weights.to_arrays(model))


def load_pipeline(folder: Path) -> Pipeline:
    saved = read_versioned(folder / _SPEC, FORMAT_VERSION)
    try:
        spec = ModelSpec(**saved)
        reads = MODELS[spec.name].reads
    except (TypeError, KeyError) as error:
        raise InputError(f"{folder / _SPEC} is damaged or from a later release: {error}") from None
    reader: Reader = WordReader.load(folder) if reads == "words" else PieceReader.load(folder)
    parser = None if spec.fusion == "none" else parser_folder.load(folder / _PARSER)
    return Pipeline(spec, reader, parser)


def find_folder(path: str | os.PathLike[str]) -> Path:
    given = Path(path).expanduser()
    if not given.is_dir():
        raise InputError(f"There is no model at {given}: it is not a folder.")
    for folder in (given, given / "model"):
        if (folder / "parser.json").is_file():
            raise InputError(
                f"{given} holds a parser, not an NLI model. Use parse --parser={given}."
            )
        if (folder / _SPEC).is_file():
            if not (folder / _WEIGHTS).is_file():
                raise InputError(
                    f"{folder} has no {_WEIGHTS}. A run writes it when it first scores dev."
                )
            return folder
    raise InputError(f"{given} is neither a workdir nor a model folder: it has no {_SPEC}.")


def load(path: str | os.PathLike[str]) -> Predictor:
    """Opens a model folder, or a workdir's best model."""
    folder = find_folder(path)
    pipeline = load_pipeline(folder)
    return Predictor(
        pipeline, weights.restore(lambda: pipeline.build(nnx.Rngs(0)), folder / _WEIGHTS)
    )
