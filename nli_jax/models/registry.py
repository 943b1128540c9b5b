"""The models by the name that `model.name` gives."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from flax import nnx

from nli_jax.models.baselines import Majority, OneSentence
from nli_jax.models.bert import BertClassifier
from nli_jax.models.da import DecomposableAttention
from nli_jax.models.deiste import Deiste
from nli_jax.models.esim import Esim
from nli_jax.models.mtdnn import MultiTask


class ModelKind(NamedTuple):
    """`invented_deviation` is that of words without a vector; by default, the other words'."""

    build: Callable[..., nnx.Module]
    reads: Literal["words", "pieces"]
    fusions: tuple[str, ...] = ("none", "lf", "sa")
    invented_deviation: float | None = None


MODELS = {
    "da": ModelKind(DecomposableAttention, "words"),
    "esim": ModelKind(Esim, "words"),
    "deiste": ModelKind(Deiste, "words", invented_deviation=0.01),
    "one_sentence": ModelKind(OneSentence, "words", ("none",), invented_deviation=0.01),
    "majority": ModelKind(Majority, "words", ("none",)),
    "bert": ModelKind(BertClassifier, "pieces"),
    "mtdnn": ModelKind(BertClassifier, "pieces"),  # Pang et al. change only the starting weights.
    "mtdnn_multitask": ModelKind(MultiTask, "pieces", ("none",)),
}
