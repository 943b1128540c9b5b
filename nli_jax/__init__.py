"""Trains and runs syntax-aware NLI models in JAX. The public names are those in `__all__`."""

# ruff: noqa: F401  (Ruff cannot read a computed `__all__`.)
import importlib
from typing import TYPE_CHECKING, Any

from parser_port.errors import InputError

if TYPE_CHECKING:
    from nli_jax.config import get_config
    from nli_jax.exporting import export
    from nli_jax.inference.scorer import Prediction
    from nli_jax.loading import load
    from nli_jax.models.attention import SyntacticTerm, align
    from nli_jax.models.encoders.table import build_encoder
    from nli_jax.models.fusion import Fusion, late_fusion
    from nli_jax.models.inputs import Batch, PiecePairs, Syntax, WordPairs
    from nli_jax.models.layers import WordEmbedding, masked_max, masked_sum
    from nli_jax.models.registry import register_model
    from nli_jax.predictor import Predictor
    from nli_jax.scoring import compare, evaluate
    from nli_jax.syntax.features import syntax_features
    from nli_jax.training.own_loop import Prepared
    from nli_jax.training.run import train_and_evaluate
    from parser_port.nn.dropout import dropout

__version__ = "0.1.0"

# The public names by module. Each is imported on first use, so that `--help` is instant and the
# models need only JAX and Flax. The imports above repeat this table for type checkers.
_MODULES = {
    "nli_jax.config": ("get_config",),
    "nli_jax.loading": ("load",),
    "nli_jax.scoring": ("compare", "evaluate"),
    "nli_jax.exporting": ("export",),
    "nli_jax.inference.scorer": ("Prediction",),
    "nli_jax.predictor": ("Predictor",),
    "nli_jax.models.attention": ("SyntacticTerm", "align"),
    "nli_jax.models.encoders.table": ("build_encoder",),
    "nli_jax.models.fusion": ("Fusion", "late_fusion"),
    "nli_jax.models.inputs": ("Batch", "PiecePairs", "Syntax", "WordPairs"),
    "nli_jax.models.layers": ("WordEmbedding", "masked_max", "masked_sum"),
    "nli_jax.models.registry": ("register_model",),
    "nli_jax.syntax.features": ("syntax_features",),
    "nli_jax.training.own_loop": ("Prepared",),
    "nli_jax.training.run": ("train_and_evaluate",),
    "parser_port.nn.dropout": ("dropout",),
}
__all__ = sorted(["InputError", *(name for names in _MODULES.values() for name in names)])


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
