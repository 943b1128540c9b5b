"""Syntax-aware natural language inference in JAX. The public names are those in `__all__`."""

import importlib
from typing import TYPE_CHECKING, Any

from parser_port.errors import InputError

if TYPE_CHECKING:
    from nli_jax.config import get_config
    from nli_jax.inference.model_folder import load
    from nli_jax.inference.predictor import Prediction, Predictor
    from nli_jax.training.run import train_and_evaluate

__all__ = ["InputError", "Prediction", "Predictor", "get_config", "load", "train_and_evaluate"]

# Imported on first use, so that `--help` is instant and the models need only JAX and Flax.
_HOMES = {
    "get_config": "config",
    "load": "inference.model_folder",
    "Prediction": "inference.predictor",
    "Predictor": "inference.predictor",
    "train_and_evaluate": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
