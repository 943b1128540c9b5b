"""Checks the rules for every model. A model that broke one would fail obscurely or silently."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from flax import nnx

from parser_port.errors import InputError


def checked_build(name: str, build: Callable, arguments: Mapping[str, Any]) -> nnx.Module:
    """Builds a model. Raises InputError if the arguments do not fit or it has unsavable state."""
    try:
        if inspect.isclass(build):
            inspect.signature(build.__init__).bind(None, **arguments)  # None stands for `self`.
        else:
            inspect.signature(build).bind(**arguments)
    except TypeError as error:
        raise InputError(
            f"The model {name} cannot be built: {error}. It is called with {', '.join(arguments)}."
        ) from None
    model = build(**arguments)
    if not isinstance(model, nnx.Module):
        raise InputError(f"The model {name} must be an nnx.Module, not {type(model).__name__}.")
    for keys, variable in nnx.iter_graph(model):
        path = ".".join(map(str, keys))
        if isinstance(variable, jax.Array | np.ndarray):
            raise InputError(
                f"The model {name} holds {path} as a bare array, which would not be saved. Wrap it "
                "in nnx.Param, or in nnx.Variable if it is not trained."
            )
        # The step keeps only the optimiser's changes, so such state would never be updated.
        if isinstance(variable, nnx.RngState | nnx.BatchStat):
            raise InputError(
                f"The model {name} holds {path}, which a forward pass changes, but only weights "
                "are kept. Use nli_jax.dropout with the rngs argument, LayerNorm in place of "
                "BatchNorm, and rngs=False for nnx.RNN."
            )
    return model


def require_logits(logits: Any, rows: int, classes: int) -> None:
    """Raises InputError unless a model's output has the shape [rows, classes]."""
    if (found := getattr(logits, "shape", type(logits).__name__)) != (rows, classes):
        raise InputError(
            f"A model must return logits of shape (rows, classes), here {(rows, classes)}, "
            f"but this one returned {found}."
        )
