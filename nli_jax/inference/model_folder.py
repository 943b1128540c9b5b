"""The model folder: self-contained, movable, and free of pickles."""

import dataclasses
import os
import shlex
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx

from nli_jax.convert.hub import HubName, refuse_file_or_address
from nli_jax.inference.companions import describe_companions, mismatch, require_companions
from nli_jax.inference.piece_reader import PieceReader
from nli_jax.inference.pipeline import ModelSpec, Pipeline, Reader
from nli_jax.inference.predictor import Predictor
from nli_jax.inference.word_reader import WordReader
from nli_jax.models.encoders.table import saved_sizes
from nli_jax.models.fusion import Fusion
from nli_jax.models.registry import find_model, model_kind
from nli_jax.runtime.buckets import download_model, is_remote
from nli_jax.runtime.workdir_paths import WorkdirPaths
from parser_port import folder as parser_folder
from parser_port.errors import InputError
from parser_port.folder import WEIGHTS
from parser_port.io import weights
from parser_port.io.storage import read_json, read_versioned, write_json, write_versioned

FORMAT_VERSION = 1
_SPEC = "model.json"
_PARSER = "parser"
_SOURCE = "source.json"
_ORIGIN = "registered_by"  # It is shown to the user, and never imported.
_READERS: dict[str, Any] = {"words": WordReader, "pieces": PieceReader}


def save_pipeline(pipeline: Pipeline, folder: Path) -> None:
    saved = dataclasses.asdict(pipeline.spec)
    if origin := model_kind(pipeline.spec.name).registered_by:
        saved[_ORIGIN] = origin
    write_versioned(folder / _SPEC, FORMAT_VERSION, saved)
    pipeline.reader.save(folder)
    if pipeline.parser:
        parser_folder.save(pipeline.parser, folder / _PARSER)


def save_weights(model: nnx.Module, folder: Path) -> None:
    weights.write_arrays(folder / WEIGHTS, weights.to_arrays(model), describe_companions(folder))


def save_source(source: str, folder: Path) -> None:
    write_json(folder / _SOURCE, {"converted_from": source})


def converted_from(folder: Path) -> str | None:
    return read_json(folder / _SOURCE)["converted_from"] if (folder / _SOURCE).is_file() else None


def load_pipeline(folder: Path) -> Pipeline:
    saved = read_versioned(folder / _SPEC, FORMAT_VERSION)
    origin = saved.pop(_ORIGIN, None)
    try:
        spec = ModelSpec(fusion=Fusion(**saved.pop("fusion")), **saved)
        kind = find_model(spec.name)
    except (TypeError, KeyError) as error:
        raise InputError(f"{folder / _SPEC} is damaged or from a later release: {error}") from None
    if kind is None:
        raise _unregistered(folder, spec.name, origin)
    reader: Reader = _READERS[kind.reads].load(folder)
    # The first release's weights name no companions, so only sizes can tell.
    if isinstance(reader, WordReader) and len(reader.vocabulary) != spec.architecture["words"]:
        raise mismatch(folder / "words.json")
    parser = parser_folder.load(folder / _PARSER) if spec.needs_parser else None
    from nli_jax.convert.first_release import as_its_source_reads

    return as_its_source_reads(Pipeline(spec, reader, parser), folder)


def defining_files(folder: Path) -> list[Path]:
    """Returns the files that tell one model from another. The weights name all the other files."""
    return [folder / _SPEC, folder / WEIGHTS, folder / "pieces.json"]


def _unregistered(folder: Path, name: str, origin: object) -> InputError:
    cure = "Import the code that calls nli_jax.register_model for it, or upgrade nli-jax."
    if origin:
        cure = (
            f"It was registered by {origin!r}. Import that before loading, which a command does "
            f"with --import={shlex.quote(str(origin))}, or install its package."
        )
    return InputError(f"{folder} holds the model {name!r}, which is not registered. {cure}")


def find_folder(path: str | os.PathLike[str]) -> Path:
    """The model folder of a path, a bucket's address or `OWNER/NAME[@REVISION]` on the hub."""
    refuse_file_or_address(str(path))
    name = HubName.of(path) if isinstance(path, str) else None
    if name and not name.may_be_a_path:
        from nli_jax.convert.hub_cache import converted_folder  # Which writes model folders.

        return converted_folder(name)
    given = download_model(path) if is_remote(path) else Path(path).expanduser()
    if not given.is_dir():
        raise InputError(
            f"There is no model at {given}: it is not a folder. The hub was not asked; "
            "for a model there, give OWNER/NAME or OWNER/NAME@main."
        )
    for folder in (given, WorkdirPaths(given).model):
        if (folder / "parser.json").is_file():
            raise InputError(
                f"{given} holds a parser, not an NLI model. Use parse --parser={given}."
            )
        if (folder / _SPEC).is_file():
            if not (folder / WEIGHTS).is_file():
                raise InputError(
                    f"{folder} has no {WEIGHTS}. A run writes it when it first scores dev."
                )
            return folder
    cure = ""
    if any(given.glob("*config.json")) and not WorkdirPaths(given).metrics.exists():
        cure = (
            f" Convert a checkpoint first: convert --source={shlex.quote(str(given))} --output=DIR"
        )
    raise InputError(f"{given} is neither a workdir nor a model folder: it has no {_SPEC}.{cure}")


def is_model(path: Path) -> bool:
    return (path / _SPEC).is_file() or (WorkdirPaths(path).model / _SPEC).is_file()


def read_weights(folder: Path) -> dict[str, np.ndarray]:
    arrays = weights.read_arrays(folder / WEIGHTS)
    require_companions(folder, weights.read_metadata(folder / WEIGHTS))
    return arrays


def restore_model(pipeline: Pipeline, folder: Path) -> Any:
    return weights.fill(pipeline.abstract_model(), read_weights(folder), folder)


def for_task(pipeline: Pipeline, task: str) -> Pipeline:
    """A multi-task model's pipeline with the head of `task` answering."""
    spec = pipeline.spec
    labels = spec.architecture["heads"][task]["labels"]
    spec = dataclasses.replace(spec, architecture=spec.architecture | {"task": task}, labels=labels)
    return dataclasses.replace(pipeline, spec=spec)


def _with_max_pieces(pipeline: Pipeline, max_pieces: int) -> Pipeline:
    if not isinstance(pipeline.reader, PieceReader):
        raise InputError(f"max_pieces is for the BERT family, and this is {pipeline.spec.name}.")
    most = saved_sizes(pipeline.spec.architecture["encoder"]).max_pieces
    if max_pieces not in range(1, most + 1):
        raise InputError(f"max_pieces must be a whole number up to {most}, not {max_pieces!r}.")
    return pipeline.cutting_at(max_pieces)


def load(
    path: str | os.PathLike[str],
    task: str | None = None,
    *,
    batch_size: int | None = None,
    dtype: str = "float32",
    max_pieces: int | None = None,
) -> Predictor:
    """Opens a model folder, a workdir's best model, or a classifier on the Hugging Face hub.

    `task` picks a multi-task model's head. `batch_size` is the most pairs in one call to the
    devices, and by default suits them. With `dtype` set to `bfloat16` or `auto`, products are as in
    training. `max_pieces` replaces the length at which a transformer cuts a pair.
    """
    folder = find_folder(path)
    pipeline = load_pipeline(folder)
    if max_pieces is not None:
        pipeline = _with_max_pieces(pipeline, max_pieces)
    if (heads := pipeline.spec.heads) is not None:
        usable = [name for name, head in heads.items() if head["labels"] and head["pairs"]]
        if not usable:
            raise InputError(
                f"{folder} is an encoder with no head that labels pairs. Fine-tune it first: "
                f"--config=mtdnn --config.encoder={shlex.quote(str(path))}"
            )
        if task is not None and task not in usable:
            raise InputError(f"{folder} labels pairs for {', '.join(usable)}; not for {task!r}.")
        pipeline = for_task(pipeline, task or pipeline.spec.architecture["task"])
    elif task is not None:
        raise InputError(f"{folder} has one head, so it takes no task.")
    return Predictor(pipeline, restore_model(pipeline, folder), batch_size=batch_size, dtype=dtype)
