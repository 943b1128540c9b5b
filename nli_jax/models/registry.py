"""The models by the name that `model.name` gives."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from flax import nnx

from nli_jax.models.bert import BertClassifier
from nli_jax.models.da import DecomposableAttention


class ModelKind(NamedTuple):
    build: Callable[..., nnx.Module]
    reads: Literal["words", "pieces"]
    fusions: tuple[str, ...] = ("none", "lf", "sa")


MODELS = {
    "da": ModelKind(DecomposableAttention, "words"),
    "bert": ModelKind(BertClassifier, "pieces", ("none", "lf")),
}
