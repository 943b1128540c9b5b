"""Reads a config into typed settings, and refuses values that cannot work.

A setting has the name and the meaning that it has in the config. Those with a default here are
absent from some configs.
"""

import functools
import json
import math
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from nli_jax.config import config_names, flatten, get_config, named_tuple_from, with_added_fields
from nli_jax.data.settings import MOST_MADE_PAIRS, DataSettings
from nli_jax.models.registry import FUSIONS, PARSER, model_kind
from nli_jax.runtime.devices import DTYPES
from nli_jax.training.optimizers import OPTIMIZERS, SCHEDULES, OptimizerSettings
from parser_port.errors import InputError
from parser_port.io.text_files import check_encoding
from parser_port.parser import MAX_PARSE_TOKENS

if TYPE_CHECKING:
    from ml_collections import ConfigDict

_CHOICES: dict[str, Collection[str]] = {
    "model.attention_kernel": ("xla", "pallas"),
    "model.wiring": ("released", "paper"),
    "model.sentence": ("premise", "hypothesis"),
    "model.arcs": ("parser", "chain"),
    "model.pair_head": ("san", "linear"),
    "train.dtype": DTYPES,
    "optimizer.name": OPTIMIZERS,
    "optimizer.schedule": SCHEDULES,
    "syntax.fusion": FUSIONS,
}
# Fields are recognised by how their names end, so that a new model's are checked too.
_POSITIVE = (
    *("size", "sizes", "layers", "max_tokens"),
    *("epochs", "learning_rate", "log_every", "micro_batches"),
)
_ZERO_IS_OFF = ("model.projection_size", "data.train_size")
_FRACTIONS = ("dropout", "warmup", "beta2", "average_decay")
_COUNTED = ("size", "sizes", "layers", "epochs", "micro_batches")  # A device counts these.
_GIVEN_TO_MODELS = ("classes", "fusion", "rngs")
_GIVEN_BY_INPUT = {"words": ("words", "vector_size"), "pieces": ("encoder",)}
MOST_STEPS = 2**31  # The optimiser counts them in 32 bits.
_MOST_STEPS_PER_CALL = 1024  # The host holds several calls' batches, and a stop waits for them.


class SyntaxSettings(NamedTuple):
    fusion: str = "none"
    parser: str = "bundled"
    scale: float = 1.0
    learn_scale: bool = False
    noise: bool = False


class ModelSettings(NamedTuple):
    """All that decides which model a run starts from.

    `fields` is the config's `model`, less its name. `asked` has the dotted fields that differ from
    the model's plain config. `typed` has those that differ even from the nearest shipped config,
    with their values: the user set them, and did not just choose a config.
    """

    name: str
    fields: dict[str, Any]
    asked: frozenset[str]
    typed: Mapping[str, Any]
    syntax: SyntaxSettings
    vectors: str = "random"
    encoder: str = ""
    init_from: str = ""
    max_tokens: int = 0
    max_pieces: int = 0


class TrainSettings(NamedTuple):
    batch_size: int
    epochs: int
    max_steps: int
    patience: int
    eval_every: int
    log_every: int
    checkpoint_every: int
    checkpoint_minutes: float
    keep_checkpoints: int
    steps_per_call: int
    profile_steps: tuple[int, ...]
    dtype: str
    micro_batches: int
    average_decay: float
    freeze: str
    class_weights: str
    rematerialize: bool = False


class Settings(NamedTuple):
    """A whole config.

    `saved` is the whole config as plain data, for the workdir to keep and compare.
    """

    seed: int
    data: DataSettings
    model: ModelSettings
    train: TrainSettings
    optimizer: OptimizerSettings
    saved: dict[str, Any]


def _unsaved_rule(value: Any) -> str | None:
    try:
        json.dumps(value)
    except TypeError:
        return "a number, text, true or false, or a list of those, so that it can be saved"
    return None


def _unmet_rule(field: str, value: Any) -> str | None:
    if field in _CHOICES:
        return None if value in _CHOICES[field] else " or ".join(_CHOICES[field])
    if field == "train.profile_steps":
        in_order = isinstance(value, list) and len(value) == 2 and 0 <= value[0] <= value[1] > 0
        return None if in_order or not value else "a first and a last step, such as 20,30"
    if field == "train.steps_per_call" and value > _MOST_STEPS_PER_CALL:
        return f"at most {_MOST_STEPS_PER_CALL}"
    if field == "data.made_pairs" and value > MOST_MADE_PAIRS:
        return f"a share of the training pairs, such as 0.5, and at most {MOST_MADE_PAIRS}"
    if field == "data.ways" and value not in (0, 2, 3):
        return "2 or 3, or 0 to go by the labels"
    if field == "optimizer.plateau_factor" and value > 1:
        return "at most 1"
    if isinstance(value, str | bool) or (field in _ZERO_IS_OFF and value == 0):
        return None
    if value is None or value == []:
        return "given a value"
    for number in value if isinstance(value, list) else [value]:
        if field.endswith(_POSITIVE) and not number > 0:
            return "above 0"
        if field.endswith(_FRACTIONS) and not 0 <= number < 1:
            return "at least 0 and below 1"
        if not 0 <= number < (2**32 if field == "seed" else math.inf):
            return "at least 0 and below 2**32" if field == "seed" else "finite and at least 0"
        if isinstance(number, int) and field.endswith(_COUNTED) and number >= MOST_STEPS:
            return "below 2**31"
    return None


def validate(config: Mapping[str, Any]) -> None:
    fields = flatten(config)
    name = str(fields.get("model.name"))
    kind = None if name == PARSER else model_kind(name)
    for field, value in fields.items():
        # What the fields of a user's own model may hold is theirs to say.
        theirs = kind and kind.registered_by and field.startswith("model.")
        if rule := _unsaved_rule(value) or (None if theirs else _unmet_rule(field, value)):
            raise InputError(f"{field} must be {rule}, not {value!r}.")
    check_encoding(fields.get("data.encoding", ""))
    for field in ("train.class_weights", "data.made_pairs", "data.train_size"):
        if fields.get(field) and (not kind or kind.multi_task):
            raise InputError(f"{field} is for a model with one set of classes, not {name}.")
    if fields.get("data.ways") and not kind:
        raise InputError("data.ways is for NLI's labels, not for the parser.")
    given = _GIVEN_TO_MODELS + _GIVEN_BY_INPUT[kind.reads] if kind else ()
    if taken := [own for own in given if f"model.{own}" in fields]:
        raise InputError(f"model.{taken[0]} cannot be a field: every model is given its own.")
    fusion = fields.get("syntax.fusion", "none")
    if kind and fusion not in kind.fusions:
        raise InputError(f"{name} takes syntax.fusion {' or '.join(kind.fusions)}.")
    if kind and kind.structure and fields.get("data.max_tokens", 0) > MAX_PARSE_TOKENS:
        raise InputError(f"{name} reads trees, so data.max_tokens is at most {MAX_PARSE_TOKENS}.")
    if fields.get("syntax.noise") and fusion == "none":
        raise InputError("syntax.noise replaces the SWRs, so it needs syntax.fusion lf or sa.")


@functools.cache
def _shipped_fields(name: str) -> dict[str, Any]:
    return flatten(get_config(name).to_dict())


def _typed_fields(fields: dict[str, Any], plain: dict[str, Any]) -> dict[str, Any]:
    """Returns the fields that differ from the nearest shipped config of the same model."""
    shipped = [own for own in map(_shipped_fields, config_names()) if own != plain]
    changes = (
        {field: value for field, value in fields.items() if value != own.get(field)}
        for own in (plain, *shipped)
        if own is plain or own["model.name"] == fields["model.name"]
    )
    return min(changes, key=len)


def read_settings(config: "ConfigDict") -> Settings:
    """Refuses a config that cannot work."""
    saved = with_added_fields(config).to_dict()
    validate(saved)
    fields = json.loads(json.dumps(saved["model"]))  # As a model folder will give them back.
    name = fields.pop("name")
    plain = _shipped_fields(PARSER if name == PARSER else model_kind(name).config)
    model = saved["data"] | saved["train"] | saved
    model |= {
        "name": name,
        "fields": fields,
        "asked": frozenset(f for f, value in flatten(saved).items() if value != plain.get(f)),
        "typed": _typed_fields(flatten(saved), plain) if saved["train"].get("init_from") else {},
        "syntax": named_tuple_from(SyntaxSettings, saved.get("syntax", {})),
    }
    return Settings(
        saved["seed"],
        named_tuple_from(DataSettings, saved["data"]),
        named_tuple_from(ModelSettings, model),
        named_tuple_from(TrainSettings, saved["train"]),
        named_tuple_from(OptimizerSettings, saved["optimizer"]),
        saved,
    )
