"""Checks a config against the saved model that it fine-tunes, and copies that model's weights.

The saved model is called the source. The new model may have other labels, heads or fusion.
"""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx

from nli_jax.config import flatten
from nli_jax.data.labels import translations
from nli_jax.inference.pipeline import ModelSpec, Pipeline
from nli_jax.models.fusion import late_fusion
from nli_jax.models.inputs import Syntax
from nli_jax.runtime.workdir_paths import WorkdirPaths
from nli_jax.syntax.parsers import open_parser
from nli_jax.training.settings import ModelSettings
from parser_port.errors import InputError
from parser_port.io import weights
from parser_port.io.storage import read_json

logger = logging.getLogger(__name__)

_NOT_IN_WEIGHTS = ("dropout", "train_vectors", "attention_kernel")  # Free to change.
_SIZE_FIELDS = ("size", "sizes", "layers")


def _conflict(field: str, wanted: Any, found: Any) -> InputError:
    return InputError(
        f"{field} is {wanted!r}, but the model in train.init_from has {found}, which its weights "
        "depend on. Use the settings that it was trained with."
    )


def refuse_unused_sources(settings: ModelSettings, folder: Path, source: Pipeline) -> None:
    """Raises InputError if the user chose word vectors or an encoder, which fine-tuning ignores.

    A value is accepted if the source model in `folder` was itself trained with it.
    """
    workdir = WorkdirPaths(folder.resolve().parent)
    is_run = workdir.model == folder.resolve() and workdir.config.is_file()
    source_config = flatten(read_json(workdir.config)) if is_run else {}
    if (vectors := getattr(source.featurizer, "vectors", None)) and not vectors.words:
        source_config["vectors"] = "random"
    for field in settings.overrides.keys() & {"vectors", "data.vector_norm", "encoder"}:
        if settings.overrides[field] not in (source_config.get(field), settings.init_from, "", 0):
            raise InputError(
                f"{field} is {settings.overrides[field]!r}, but the model in train.init_from "
                "brings its own. Remove one of the two settings."
            )


def word_architecture(settings: ModelSettings, source: Pipeline) -> dict[str, Any]:
    """Returns the source's architecture, with the config's dropout and other weightless fields.

    Raises InputError if the config conflicts with the source's weights, except that default sizes
    give way to the source's. No shipped config describes a converted source, so there every size
    that the user did not set by hand gives way.
    """
    architecture, inherited = dict(source.spec.architecture), []
    converted = getattr(source.featurizer, "vectors", None) is None
    chosen = settings.overrides if converted else settings.non_default
    for name, wanted in flatten(settings.fields).items():
        found, field = flatten(architecture).get(name, wanted), f"model.{name}"
        if "." not in name and name.endswith(_NOT_IN_WEIGHTS):
            architecture[name] = wanted
        elif found != wanted:
            if not name.endswith(_SIZE_FIELDS) or field in chosen:
                raise _conflict(field, wanted, repr(found))
            inherited.append(f"{field} is {found}, not {wanted}")
    if inherited:
        logger.info("Sizes come from train.init_from: %s.", "; ".join(inherited))
    return architecture


def require_same_syntax(settings: ModelSettings, source: Pipeline, seed: int) -> None:
    """Raises InputError if the config asks for another parser or syntax scale than the source's."""
    syntax = settings.syntax
    for name in ("scale", "learn_scale"):
        found = getattr(source.spec.fusion, name)
        if f"syntax.{name}" in settings.overrides and getattr(syntax, name) != found:
            raise _conflict(f"syntax.{name}", getattr(syntax, name), repr(found))
    if source.parser and "syntax.parser" in settings.non_default:
        asked = open_parser(syntax.parser, seed)
        if asked.fingerprint != source.parser.fingerprint:
            raise _conflict("syntax.parser", syntax.parser, "another parser")
    logger.info("The parser and its scale come from train.init_from.")


def _labels_of(name: str, spec: ModelSpec) -> Sequence[str] | None:
    """Returns the labels on the last axis of an output layer's weight, or None for the rest."""
    match name.split("."):
        case ["output", _] | ["node_output" | "edge_output", "layers", "0", _]:
            return spec.labels
        case ["heads", task, "output", _] if spec.heads:
            return spec.heads[task]["labels"] or ["score"]
    return None


def _widened_for_late_fusion(kernel: np.ndarray, model: nnx.Module, width: int) -> np.ndarray:
    """Adds zero rows to `kernel` for the parser's features, so gaining +LF changes no output."""
    interleave = getattr(model, "interleaves_swrs", False)
    parts = jnp.split(jnp.asarray(kernel.T), 2 if interleave else 1, axis=1)
    zeros = Syntax(finals=np.zeros((kernel.shape[1], 2, width), np.float32))
    return np.asarray(late_fusion(parts, zeros, interleave=interleave)).T


def _as_single_task(arrays: dict[str, np.ndarray], source: ModelSpec) -> dict[str, np.ndarray]:
    """Renames a multi-task source's default head to `output`, if that head is a linear layer."""
    if not source.heads or source.heads[task := source.architecture["task"]]["kind"] != "linear":
        return arrays
    return {name.removeprefix(f"heads.{task}."): array for name, array in arrays.items()}


def transfer_weights(
    arrays: dict[str, np.ndarray],
    source: ModelSpec,
    model: nnx.Module,
    spec: ModelSpec,
    whole_model: bool,
) -> None:
    """Copies into `model` each of the source's `arrays` whose name and shape fit.

    Labels and heads are matched by name. Unless `whole_model` is set, only the encoder is copied.
    """
    if spec.heads is None:
        arrays = _as_single_task(arrays, source)
    gains_late_fusion = spec.fusion.kind == "lf" and source.fusion.kind != "lf"
    new, used, lost_classes = [], set(), set()
    for name, variable in weights.variables(model).items():
        array, labels = arrays.get(name), _labels_of(name, spec)
        if array is None:
            new.append(name)
            continue
        if gains_late_fusion and variable.shape[0] == spec.fusion.widened(len(array)):
            array = _widened_for_late_fusion(array, model, spec.fusion.width)
        wanted = whole_model or name.startswith(("encoder.", "pooler.", "pooler_norm."))
        kept_axes = slice(None if labels is None else -1)  # An output layer may change its labels.
        if not wanted or array.shape[kept_axes] != variable.shape[kept_axes]:
            new.append(name)
            continue
        if labels is not None:
            known = list(translations(_labels_of(name, source) or []).values())
            lost_classes |= {f"the class {label}" for label in known if label not in labels}
            saved, array = array, np.array(variable[...])
            for column, label in enumerate(labels):
                if label in known:
                    array[..., column] = saved[..., known.index(label)]
                else:
                    new.append(f"{name} for {label}")
        variable.set_value(jnp.asarray(array))
        used.add(name)
    dropped = ", ".join([*sorted(lost_classes), weights.summarise(arrays.keys() - used)])
    logger.info(
        "Loaded %d tensors. Dropped: %s. Newly initialised: %s.",
        *(len(used), dropped.removesuffix(", nothing"), weights.summarise(new)),
    )
