"""Copies a saved model's weights into a model that may have other labels, heads or fusion."""

import logging
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from flax import nnx

from nli_jax.data.labels import translations
from nli_jax.inference.pipeline import ModelSpec
from nli_jax.models.fusion import late_fusion
from nli_jax.models.inputs import Syntax
from parser_port.io import weights

logger = logging.getLogger(__name__)


def _labels_of(name: str, spec: ModelSpec) -> Sequence[str] | None:
    """The labels along the last axis of an output layer's weight; None for any other weight."""
    match name.split("."):
        case ["output", _] | ["node_output" | "edge_output", "layers", "0", _]:
            return spec.labels
        case ["heads", task, "output", _] if spec.heads:
            return spec.heads[task]["labels"] or ["score"]
    return None


def _with_rows_for_swrs(kernel: np.ndarray, model: nnx.Module, width: int) -> np.ndarray:
    """Adds rows of zeros for the SWRs, so that a model which gains +LF starts as it was."""
    interleave = getattr(model, "interleaves_swrs", False)
    parts = jnp.split(jnp.asarray(kernel.T), 2 if interleave else 1, axis=1)
    zeros = Syntax(finals=np.zeros((kernel.shape[1], 2, width), np.float32))
    return np.asarray(late_fusion(parts, zeros, interleave=interleave)).T


def _as_single_task(arrays: dict[str, np.ndarray], source: ModelSpec) -> dict[str, np.ndarray]:
    """Renames a multi-task model's answering head, if it is linear, to be an output layer."""
    if not source.heads or source.heads[task := source.architecture["task"]]["kind"] != "linear":
        return arrays
    return {name.removeprefix(f"heads.{task}."): array for name, array in arrays.items()}


def transfer_weights(
    arrays: dict[str, np.ndarray],
    source: ModelSpec,
    model: nnx.Module,
    spec: ModelSpec,
    whole: bool,
) -> None:
    """Copies into `model` each of the source's weights that fits it.

    Labels and heads are matched by name. Without `whole`, only the encoder is taken.
    """
    if spec.heads is None:
        arrays = _as_single_task(arrays, source)
    gains_swrs = spec.fusion.kind == "lf" and source.fusion.kind != "lf"
    new, used, lost_classes = [], set(), set()
    for name, variable in weights.variables(model).items():
        array, labels = arrays.get(name), _labels_of(name, spec)
        if (
            array is not None
            and gains_swrs
            and variable.shape[0] == spec.fusion.widened(len(array))
        ):
            array = _with_rows_for_swrs(array, model, spec.fusion.width)
        wanted = whole or name.startswith(("encoder.", "pooler.", "pooler_norm."))
        kept_axes = slice(None if labels is None else -1)  # An output layer may change its labels.
        if array is None or not wanted or array.shape[kept_axes] != variable.shape[kept_axes]:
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
    logger.info(
        "Loaded %d tensors. Dropped: %s. Newly initialised: %s.",
        len(used),
        ", ".join([*sorted(lost_classes), weights.summarise(arrays.keys() - used)]).removesuffix(
            ", nothing"
        ),
        weights.summarise(new),
    )
