"""Opens a model folder, a workdir, a Transformers folder or a hub name as a `Predictor`."""

import os
import shlex
from pathlib import Path

from nli_jax.applications.structure.corrector import Corrector
from nli_jax.convert.hub import HubName, refuse_file_or_address
from nli_jax.convert.hub_cache import converted_folder, converted_local_folder
from nli_jax.convert.migration import load_pipeline
from nli_jax.inference.linked_weights import is_linked
from nli_jax.inference.model_folder import SPEC, for_task, restore_model
from nli_jax.inference.pipeline import Pipeline
from nli_jax.inference.subword_featurizer import SubwordFeaturizer
from nli_jax.models.encoders.table import saved_sizes
from nli_jax.predictor import Predictor
from nli_jax.runtime.buckets import download_model, is_remote
from nli_jax.runtime.protected_files import is_versioned_json
from nli_jax.runtime.workdir_paths import WorkdirPaths
from parser_port.errors import InputError
from parser_port.folder import WEIGHTS


def load(
    path: str | os.PathLike[str],
    task: str | None = None,
    *,
    batch_size: int | None = None,
    dtype: str = "float32",
    max_pieces: int | None = None,
    structure: bool = False,
) -> Predictor:
    """Loads a trained model for prediction. Raises InputError if `path` holds no usable model.

    Args:
        path: A model folder, or a workdir, whose best model is used; either may be in a bucket. Or
            a Transformers sequence classifier: its folder, or `OWNER/NAME[@REVISION]` on the
            Hugging Face hub.
        task: The head to use, for a multi-task model.
        batch_size: The most pairs in one batch, over all devices. By default it suits the device.
        dtype: The precision of matmuls: `float32`, `bfloat16`, or `auto`, which is bfloat16 on
            devices that support it.
        max_pieces: For a transformer, the number of subword tokens to which a pair is truncated.
            The default is the limit that was saved with the model.
        structure: Whether parse trees may correct the answers of `predict`, `check` and
            `check_answer`, on English text. A changed answer has a `reason`.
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
    model = restore_model(pipeline, folder)
    predictor = Predictor(pipeline, model, batch_size=batch_size, dtype=dtype)
    predictor.corrector = Corrector(predictor) if structure else None
    return predictor


def find_folder(path: str | os.PathLike[str]) -> Path:
    """Returns the local model folder for a path, a bucket's URL or a name on the hub."""
    refuse_file_or_address(str(path))
    name = HubName.of(path) if isinstance(path, str) else None
    if name and not name.may_be_a_path:
        return converted_folder(name)
    root = download_model(path) if is_remote(path) else Path(path).expanduser()
    if not root.is_dir():
        raise InputError(
            f"There is no model at {root}: it is not a folder. The hub was not asked; "
            "for a model there, give OWNER/NAME or OWNER/NAME@main."
        )
    for folder in (root, WorkdirPaths(root).model):
        if (folder / "parser.json").is_file():
            raise InputError(f"{root} holds a parser, not an NLI model. Use parse --parser={root}.")
        if (folder / SPEC).is_file():
            if not (folder / WEIGHTS).is_file() and not is_linked(folder):
                raise InputError(
                    f"{folder} has no {WEIGHTS}. A run writes it at its first evaluation on dev."
                )
            return folder
    if (root / "config.json").is_file() and not is_versioned_json(root / "config.json"):
        if not (root / "weights.th").exists():
            return converted_local_folder(root)
        raise InputError(
            f"{root} is an AllenNLP archive. Convert it first: "
            f"convert --source={shlex.quote(str(root))} --output=DIR"
        )
    raise InputError(f"{root} is neither a workdir nor a model folder: it has no {SPEC}.")


def _with_max_pieces(pipeline: Pipeline, max_pieces: int) -> Pipeline:
    if not isinstance(pipeline.featurizer, SubwordFeaturizer):
        raise InputError(f"max_pieces is for the BERT family, and this is {pipeline.spec.name}.")
    limit = saved_sizes(pipeline.spec.architecture["encoder"]).max_pieces
    if max_pieces not in range(1, limit + 1):
        raise InputError(f"max_pieces must be a whole number up to {limit}, not {max_pieces!r}.")
    return pipeline.truncating_at(max_pieces)
