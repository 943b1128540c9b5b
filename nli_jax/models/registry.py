"""Maps `model.name` to a model: a built-in one, or one that a user has registered."""

import difflib
import inspect
import re
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Literal, NamedTuple

from flax import nnx

from nli_jax.models.baselines import Majority, NgramOverlap, OneSentence
from nli_jax.models.bert import BertClassifier
from nli_jax.models.da import DecomposableAttention
from nli_jax.models.deiste import Deiste
from nli_jax.models.dgem import Dgem
from nli_jax.models.esim import Esim
from nli_jax.models.mtdnn import MultiTask
from nli_jax.models.re2 import Re2
from nli_jax.models.tree import TreeComparison
from parser_port.errors import InputError

ENTRY_POINTS = "nli_jax.models"
PARSER = "parser"  # This `model.name` trains the parser, which is not an NLI model.
FUSIONS = ("none", "lf", "sa")


class ModelKind(NamedTuple):
    """Describes one model to the rest of the toolkit: how to build it and what it reads."""

    build: Callable[..., nnx.Module]
    reads: Literal["words", "pieces"]
    config: str  # The shipped config that has its defaults.
    fusions: tuple[str, ...] = FUSIONS
    # The standard deviation of random vectors for unknown words. None matches the known vectors'.
    invented_deviation: float | None = None
    # Sets the initial weights from the number of training pairs of each class.
    set_label_counts: Callable[[Any, Any], None] | None = None
    # If set, the encoder must come from one of these models, and the advice says how to get one.
    starts_from: tuple[str, ...] = ()
    start_advice: str = ""
    multi_task: bool = False
    keeps_case: bool = False
    max_shapes: int = sys.maxsize  # Limits batch shapes, for a model that compiles slowly.
    structure: str | None = None  # Which of `syntax.structures` it reads, if any.
    registered_by: str = ""  # The module or file that a user's model comes from.


MODELS = {
    "da": ModelKind(DecomposableAttention, "words", "da"),
    "esim": ModelKind(Esim, "words", "esim"),
    "deiste": ModelKind(Deiste, "words", "deiste", invented_deviation=0.01),
    "tree": ModelKind(TreeComparison, "words", "tree", ("none",), structure="trees", max_shapes=8),
    "re2": ModelKind(Re2, "words", "re2"),
    "dgem": ModelKind(Dgem, "words", "dgem", ("none",), structure="phrases"),
    "ngram": ModelKind(NgramOverlap, "words", "ngram", ("none",), keeps_case=True),
    "one_sentence": ModelKind(
        OneSentence, "words", "hypothesis_only", ("none",), invented_deviation=0.01
    ),
    "majority": ModelKind(
        Majority, "words", "majority", ("none",), set_label_counts=Majority.set_label_counts
    ),
    "bert": ModelKind(BertClassifier, "pieces", "bert"),
    "mtdnn": ModelKind(  # Pang et al. change only the starting weights.
        BertClassifier,
        "pieces",
        "mtdnn",
        starts_from=("mtdnn", "mtdnn_multitask"),
        start_advice="mtdnn needs an MT-DNN encoder, and the published weights were withdrawn. "
        "Either convert a checkpoint that you have (convert --source=mt_dnn_base.pt --output=DIR) "
        "or train one (--config=mtdnn_multitask --workdir=DIR), then pass --config.encoder=DIR. "
        "For plain BERT, use the bert configs.",
    ),
    "mtdnn_multitask": ModelKind(
        MultiTask, "pieces", "mtdnn_multitask", ("none",), multi_task=True
    ),
}
_USERS_MODELS: dict[str, ModelKind] = {}


def register_model(
    name: str,
    build: Callable[..., nnx.Module],
    *,
    reads: Literal["words", "pieces"] = "words",
    fusions: Sequence[str] = FUSIONS,
) -> None:
    """Makes `name` a `model.name` that trains, saves and loads like the built-in models.

    `build`, usually a class, is called with the config's other `model` fields, and with `classes`,
    `fusion` and `rngs`. A model that reads words also gets `words` and `vector_size`, and one that
    reads `pieces` (subword tokens) gets `encoder`. Registering a name again replaces its model.
    """
    caller = inspect.stack(0)[1]
    module = caller.frame.f_globals.get("__name__", "__main__")
    is_script = module == "__main__" or module.startswith("<")
    _register(name, build, Path(caller.filename).name if is_script else module, reads, fusions)


def _register(
    name: str, build: Any, origin: str, reads: Any = "words", fusions: Sequence[str] = FUSIONS
) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name):
        raise InputError(f"Use only letters, digits, _, - and . in a model's name, not {name!r}.")
    if name in (*MODELS, PARSER):
        raise InputError(f"{name} is a built-in model. Choose another name.")
    if not callable(build) or isinstance(build, nnx.Module):
        raise InputError(f"Register {name} with its class, or with a function that builds it.")
    if reads not in ("words", "pieces") or not fusions or not set(fusions) <= set(FUSIONS):
        raise InputError(f"reads must be words or pieces, and fusions must be among {FUSIONS}.")
    config = "nli_base" if reads == "words" else "bert"
    _USERS_MODELS[name] = ModelKind(build, reads, config, tuple(fusions), registered_by=origin)


def find_model(name: str) -> ModelKind | None:
    """Returns the named model or None. An installed package is imported only if it offers it."""
    if name not in MODELS and name not in _USERS_MODELS:
        offered = {point.value: point for point in entry_points(group=ENTRY_POINTS, name=name)}
        if len(offered) > 1:
            raise InputError(f"Several packages offer the model {name}: {', '.join(offered)}.")
        for point in offered.values():
            try:
                loaded = point.load()
            except Exception as error:  # The package is the user's code.
                raise InputError(
                    f"The model {name} comes from {point.value}, which failed with "
                    f"{type(error).__name__}: {error}"
                ) from error
            if name not in _USERS_MODELS:  # Else importing the package has registered it.
                _register(name, loaded, point.module)
    return MODELS.get(name) or _USERS_MODELS.get(name)


def model_kind(name: str) -> ModelKind:
    """Returns the named model, or raises InputError with the closest known names."""
    if kind := find_model(name):
        return kind
    known = [*MODELS, PARSER, *_USERS_MODELS, *entry_points(group=ENTRY_POINTS).names]
    close = difflib.get_close_matches(name, known, n=1)
    raise InputError(
        f"model.name must be {' or '.join(close or known)}, not {name!r}. For a model of your own, "
        "call nli_jax.register_model first, as a config file can."
    )
