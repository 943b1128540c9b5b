"""The model folder: self-contained, movable, and free of pickles."""

import dataclasses
import hashlib
import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx

from nli_jax.inference.pipeline import Featurizer, ModelSpec, Pipeline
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
_ORIGIN = "registered_by"  # It is shown to the user, and never imported.
_FEATURIZERS: dict[str, Any] = {"words": WordFeaturizer, "pieces": SubwordFeaturizer}


def save_pipeline(pipeline: Pipeline, folder: Path) -> None:
    saved = dataclasses.asdict(pipeline.spec)
    if origin := model_kind(pipeline.spec.name).registered_by:
        saved[_ORIGIN] = origin
    write_versioned(folder / SPEC, FORMAT_VERSION, saved)
    pipeline.featurizer.save(folder)
    if pipeline.parser:
        parser_folder.save(pipeline.parser, folder / _PARSER)


def save_weights(model: nnx.Module, folder: Path) -> None:
    weights.write_arrays(folder / WEIGHTS, weights.to_arrays(model), describe_side_files(folder))


def save_source(source: str, folder: Path) -> None:
    write_json(folder / _SOURCE, {"converted_from": source})


def converted_from(folder: Path) -> str | None:
    return read_json(folder / _SOURCE)["converted_from"] if (folder / _SOURCE).is_file() else None


def read_pipeline(folder: Path) -> Pipeline:
    saved = read_versioned(folder / SPEC, FORMAT_VERSION)
    origin = saved.pop(_ORIGIN, None)
    try:
        spec = ModelSpec(fusion=Fusion(**saved.pop("fusion")), **saved)
        kind = find_model(spec.name)
    except (TypeError, KeyError) as error:
        raise InputError(f"{folder / SPEC} is damaged or from a later release: {error}") from None
    if kind is None:
        raise _unregistered(folder, spec.name, origin)
    featurizer: Featurizer = _FEATURIZERS[kind.reads].load(folder)
    # The first release's weights name no companions, so only sizes can tell.
    if (
        isinstance(featurizer, WordFeaturizer)
        and len(featurizer.vocabulary) != spec.architecture["words"]
    ):
        raise mismatch(folder / "words.json")
    parser = parser_folder.load(folder / _PARSER) if spec.needs_parser else None
    return Pipeline(spec, featurizer, parser)


def defining_files(folder: Path) -> list[Path]:
    """Returns the files that tell one model from another. The weights name all the other files."""
    return [folder / SPEC, folder / WEIGHTS, folder / "pieces.json"]


def _unregistered(folder: Path, name: str, origin: object) -> InputError:
    cure = "Import the code that calls nli_jax.register_model for it, or upgrade nli-jax."
    if origin:
        cure = (
            f"It was registered by {origin!r}. Import that before loading, which a command does "
            f"with --import={shlex.quote(str(origin))}, or install its package."
        )
    return InputError(f"{folder} holds the model {name!r}, which is not registered. {cure}")


def is_model(path: Path) -> bool:
    return (path / SPEC).is_file() or (WorkdirPaths(path).model / SPEC).is_file()


def read_weights(folder: Path) -> dict[str, np.ndarray]:
    arrays = weights.read_arrays(folder / WEIGHTS)
    require_side_files(folder, weights.read_metadata(folder / WEIGHTS))
    return arrays


def restore_model(pipeline: Pipeline, folder: Path) -> Any:
    return weights.fill(pipeline.abstract_model(), read_weights(folder), folder)


def for_task(pipeline: Pipeline, task: str) -> Pipeline:
    """A multi-task model's pipeline with the head of `task` answering."""
    spec = pipeline.spec
    labels = spec.architecture["heads"][task]["labels"]
    spec = dataclasses.replace(spec, architecture=spec.architecture | {"task": task}, labels=labels)
    return dataclasses.replace(pipeline, spec=spec)


_KEY = "companions"
_FILES = (
    *("words.json", "vectors.json", "vectors.npy", "tokenizer.json"),
    *("parser/parser.json", "parser/weights.safetensors"),
)
_SAMPLE_BYTES = 2**20


def _digest(path: Path) -> str:
    """A quick hash of a file.

    JSON may be laid out anew. A table is too large to read at each load: its ends stand in.
    """
    if path.suffix == ".json":
        content = json.dumps(read_json(path), sort_keys=True).encode()
    else:
        with path.open("rb") as file:
            content = file.read(_SAMPLE_BYTES)
            file.seek(max(0, path.stat().st_size - _SAMPLE_BYTES))
            content += file.read()
    return hashlib.sha256(content).hexdigest()[:16]


def describe_side_files(folder: Path) -> dict[str, str]:
    """The metadata for the weights of `folder`."""
    present = [name for name in _FILES if (folder / name).is_file()]
    return {_KEY: json.dumps({name: _digest(folder / name) for name in present})}


def require_side_files(folder: Path, metadata: Mapping[str, str]) -> None:
    for name, digest in json.loads(metadata.get(_KEY, "{}")).items():
        if name in _FILES and _digest(folder / name) != digest:
            raise mismatch(folder / name)


def mismatch(path: Path) -> InputError:
    return InputError(
        f"{path} is not the one that this model's weights were trained with. Copy the whole "
        "model folder again."
    )
