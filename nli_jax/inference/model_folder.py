"""Reads and writes the model folder, which is self-contained, movable and free of pickles."""

import dataclasses
import hashlib
import json
import shlex
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx

from nli_jax.inference.linked_weights import is_linked, read_linked
from nli_jax.inference.pipeline import ModelSpec, Pipeline
from nli_jax.inference.subword_featurizer import SubwordFeaturizer
from nli_jax.inference.word_featurizer import WordFeaturizer
from nli_jax.models.fusion import Fusion
from nli_jax.models.registry import find_model, model_kind
from nli_jax.runtime.workdir_paths import WorkdirPaths
from parser_port import folder as parser_folder
from parser_port.errors import InputError
from parser_port.folder import WEIGHTS
from parser_port.io import weights
from parser_port.io.storage import read_json, read_versioned, write_json, write_versioned

FORMAT_VERSION = 1
SPEC = "model.json"
_PARSER = "parser"
_SOURCE = "source.json"
_REGISTERED_BY = "registered_by"  # This module name is shown to the user, and is never imported.
_FEATURIZERS: dict[str, Any] = {"words": WordFeaturizer, "pieces": SubwordFeaturizer}
# The weights' metadata has digests of these files, so that another model's files are refused.
_SIDE_FILES = (
    *("words.json", "vectors.json", "vectors.npy", "tokenizer.json"),
    *("parser/parser.json", "parser/weights.safetensors"),
)
_DIGESTS_KEY = "companions"
_SAMPLE_BYTES = 2**20


def is_model(path: Path) -> bool:
    """Returns whether `path` is a model folder, or a workdir that has one."""
    return (path / SPEC).is_file() or (WorkdirPaths(path).model / SPEC).is_file()


def defining_files(folder: Path) -> list[Path]:
    """Returns the files that identify a model. Its weights hold digests of the other files."""
    return [folder / SPEC, folder / WEIGHTS, folder / "pieces.json"]


def save_pipeline(pipeline: Pipeline, folder: Path) -> None:
    """Writes `model.json`, the featurizer's files and the parser into a model folder."""
    saved = dataclasses.asdict(pipeline.spec)
    if not pipeline.spec.template:
        del saved["template"], saved["classes"]
    if module := model_kind(pipeline.spec.name).registered_by:
        saved[_REGISTERED_BY] = module
    write_versioned(folder / SPEC, FORMAT_VERSION, saved)
    pipeline.featurizer.save(folder)
    if pipeline.parser:
        parser_folder.save(pipeline.parser, folder / _PARSER)


def read_pipeline(folder: Path) -> Pipeline:
    """Reads a model folder's spec, featurizer and parser, without applying any migration."""
    saved = read_versioned(folder / SPEC, FORMAT_VERSION)
    module = saved.pop(_REGISTERED_BY, None)
    try:
        spec = ModelSpec(fusion=Fusion(**saved.pop("fusion")), **saved)
        entry = find_model(spec.name)
    except (TypeError, KeyError) as error:
        raise InputError(f"{folder / SPEC} is damaged or from a later release: {error}") from None
    if entry is None:
        fix = "Import the code that calls nli_jax.register_model for it, or upgrade nli-jax."
        if module:
            fix = (
                f"It was registered by {module!r}. Import that before loading, which a command "
                f"does with --import={shlex.quote(str(module))}, or install its package."
            )
        raise InputError(f"{folder} holds the model {spec.name!r}, which is not registered. {fix}")
    featurizer = _FEATURIZERS[entry.reads].load(folder)
    # The first release saved no digests, so only its size can expose another model's vocabulary.
    if entry.reads == "words" and len(featurizer.vocabulary) != spec.architecture["words"]:
        raise _wrong_file_error(folder / "words.json")
    parser = parser_folder.load(folder / _PARSER) if spec.needs_parser else None
    return Pipeline(spec, featurizer, parser)


def for_task(pipeline: Pipeline, task: str) -> Pipeline:
    """Returns a copy of a multi-task model's pipeline that predicts with the head of `task`."""
    spec = pipeline.spec
    labels = spec.architecture["heads"][task]["labels"]
    spec = dataclasses.replace(spec, architecture=spec.architecture | {"task": task}, labels=labels)
    return dataclasses.replace(pipeline, spec=spec)


def save_weights(model: nnx.Module, folder: Path) -> None:
    """Writes a model's weights, with digests of the files that `save_pipeline` wrote before."""
    digests = {name: _digest(folder / name) for name in _SIDE_FILES if (folder / name).is_file()}
    metadata = {_DIGESTS_KEY: json.dumps(digests)}
    weights.write_arrays(folder / WEIGHTS, weights.to_arrays(model), metadata)


def read_weights(folder: Path) -> dict[str, np.ndarray]:
    """Reads a folder's weights. Raises InputError if its other files belong to another model."""
    if is_linked(folder):
        return read_linked(folder)
    arrays = weights.read_arrays(folder / WEIGHTS)
    metadata = weights.read_metadata(folder / WEIGHTS)
    for name, digest in json.loads(metadata.get(_DIGESTS_KEY, "{}")).items():
        if name in _SIDE_FILES and _digest(folder / name) != digest:
            raise _wrong_file_error(folder / name)
    return arrays


def restore_model(pipeline: Pipeline, folder: Path) -> Any:
    """Builds the pipeline's model and fills it with the weights in `folder`."""
    return weights.fill(pipeline.abstract_model(), read_weights(folder), folder)


def save_source(source: str, folder: Path) -> None:
    write_json(folder / _SOURCE, {"converted_from": source})


def converted_from(folder: Path) -> str | None:
    """Returns the checkpoint that a model was converted from, or None if none is recorded."""
    return read_json(folder / _SOURCE)["converted_from"] if (folder / _SOURCE).is_file() else None


def _digest(path: Path) -> str:
    """Returns a quick hash of a file.

    JSON is hashed by value, so it may be reformatted. Arrays are too large to read at every load,
    so only a binary file's first and last megabyte are hashed.
    """
    if path.suffix == ".json":
        content = json.dumps(read_json(path), sort_keys=True).encode()
    else:
        with path.open("rb") as file:
            content = file.read(_SAMPLE_BYTES)
            file.seek(max(0, path.stat().st_size - _SAMPLE_BYTES))
            content += file.read()
    return hashlib.sha256(content).hexdigest()[:16]


def _wrong_file_error(path: Path) -> InputError:
    return InputError(
        f"{path} is not the one that this model's weights were trained with. Copy the whole "
        "model folder again."
    )
