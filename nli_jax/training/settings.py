"""Reads a config into typed settings, and refuses values that cannot work.

Each setting has the name of its config field, which `configs/fields.md` explains. A setting has a
default here only if some configs lack the field.
"""

import json
import math
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from nli_jax.config import (
    config_names,
    flatten,
    named_tuple_from,
    shipped_fields,
    with_added_fields,
)
from nli_jax.data.settings import MAX_MADE_PAIRS, DataSettings
from nli_jax.models.registry import FUSIONS, PARSER, model_kind
from nli_jax.runtime.devices import DTYPES
from nli_jax.training.optimizers import OPTIMIZERS, SCHEDULES, OptimizerSettings
from parser_port.errors import InputError
from parser_port.io.text_files import check_encoding
from parser_port.parser import MAX_PARSE_TOKENS

if TYPE_CHECKING:
    from ml_collections import ConfigDict


class SyntaxSettings(NamedTuple):
    """Holds the fields of a config's `syntax` section."""

    fusion: str = "none"
    parser: str = "bundled"
    scale: float = 1.0
    learn_scale: bool = False
    noise: bool = False


class ModelSettings(NamedTuple):
    """Holds the settings that decide which model a run starts from.

    `fields` is the config's `model` section without `name`. `non_default` has the dotted names of
    the fields that differ from the model's base config. `overrides` maps the fields that differ
    even from the closest shipped config to their values; the user must have set these by hand.
    """

    name: str
    fields: dict[str, Any]
    non_default: frozenset[str]
    overrides: Mapping[str, Any]
    syntax: SyntaxSettings
    vectors: str = "random"
    vector_norm: float = 0.0
    encoder: str = ""
    init_from: str = ""
    max_tokens: int = 0
    max_pieces: int = 0


class TrainSettings(NamedTuple):
    """Holds the fields of a config's `train` section that steer the training loop."""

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
    """Holds a whole config, typed. `saved` is the same config as plain data, for `config.json`."""

    seed: int
    data: DataSettings
    model: ModelSettings
    train: TrainSettings
    optimizer: OptimizerSettings
    saved: dict[str, Any]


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
# Fields are matched by the ends of their names, so that a new model's fields are checked too.
_POSITIVE = (
    *("size", "sizes", "layers", "max_tokens"),
    *("epochs", "learning_rate", "log_every", "micro_batches"),
)
_ZERO_IS_OFF = ("model.projection_size", "data.train_size")
_FRACTIONS = ("dropout", "warmup", "beta2", "average_decay")
_INT32 = ("size", "sizes", "layers", "epochs", "micro_batches")
# Training passes these arguments to a model's constructor, so a config cannot.
_SUPPLIED_ARGUMENTS = ("classes", "fusion", "rngs")
_SUPPLIED_BY_INPUT = {"words": ("words", "vector_size"), "pieces": ("encoder",)}
MAX_STEPS = 2**31  # The optimiser counts steps in 32 bits.
_MAX_STEPS_PER_CALL = 1024  # The host holds several dispatches, and a stop waits for them.


def _broken_rule(field: str, value: Any, is_user_model: bool) -> str | None:
    """Returns the words that complete "`field` must be ...", or None if `value` is valid."""
    try:
        json.dumps(value)
    except TypeError:
        return "a number, text, true or false, or a list of those, so that it can be saved"
    if is_user_model and field.startswith("model."):  # Only its author knows what is valid.
        return None
    if field in _CHOICES:
        return None if value in _CHOICES[field] else " or ".join(_CHOICES[field])
    if field == "train.profile_steps":
        in_order = isinstance(value, list) and len(value) == 2 and 0 <= value[0] <= value[1] > 0
        return None if in_order or not value else "a first and a last step, such as 20,30"
    if field == "train.steps_per_call" and value > _MAX_STEPS_PER_CALL:
        return f"at most {_MAX_STEPS_PER_CALL}"
    if field == "data.made_pairs" and value > MAX_MADE_PAIRS:
        return f"a share of the training pairs, such as 0.5, and at most {MAX_MADE_PAIRS}"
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
        if isinstance(number, int) and field.endswith(_INT32) and number >= MAX_STEPS:
            return "below 2**31"
    return None


def _validate(config: Mapping[str, Any]) -> None:
    """Raises InputError if a field's value is out of range or does not suit the model."""
    fields = flatten(config)
    name = str(fields.get("model.name"))
    kind = None if name == PARSER else model_kind(name)
    for field, value in fields.items():
        if rule := _broken_rule(field, value, is_user_model=bool(kind and kind.registered_by)):
            raise InputError(f"{field} must be {rule}, not {value!r}.")
    check_encoding(fields.get("data.encoding", ""))
    for field in ("train.class_weights", "data.made_pairs", "data.train_size", "data.template"):
        if fields.get(field) and (not kind or kind.multi_task):
            raise InputError(f"{field} is for a model with one set of classes, not {name}.")
    for field in ("train.class_weights", "data.made_pairs", "data.ways"):
        if fields.get(field) and fields.get("data.template"):
            raise InputError(f"{field} is for pairs, and does not apply with data.template.")
    if fields.get("data.made_from") and not fields.get("data.made_pairs"):
        raise InputError("data.made_from gives sentences for made pairs, so set data.made_pairs.")
    if fields.get("data.vector_norm") and not (kind and kind.reads == "words"):
        raise InputError(f"data.vector_norm is for NLI models on word vectors, not for {name}.")
    if fields.get("data.ways") and not kind:
        raise InputError("data.ways is for NLI's labels, not for the parser.")
    for argument in _SUPPLIED_ARGUMENTS + _SUPPLIED_BY_INPUT[kind.reads] if kind else ():
        if f"model.{argument}" in fields:
            raise InputError(f"model.{argument} cannot be a field: training sets it. Remove it.")
    fusion = fields.get("syntax.fusion", "none")
    if kind and fusion not in kind.fusions:
        raise InputError(f"{name} takes syntax.fusion {' or '.join(kind.fusions)}.")
    if kind and kind.structure and fields.get("data.max_tokens", 0) > MAX_PARSE_TOKENS:
        raise InputError(f"{name} reads trees, so data.max_tokens is at most {MAX_PARSE_TOKENS}.")
    if fields.get("syntax.noise") and fusion == "none":
        raise InputError("syntax.noise replaces the SWRs, so it needs syntax.fusion lf or sa.")


def _overrides(fields: dict[str, Any], base: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the fields that differ from the closest shipped config of the same model."""
    shipped = map(shipped_fields, config_names())
    variants = [config for config in shipped if config["model.name"] == fields["model.name"]]
    differences = (
        {field: value for field, value in fields.items() if value != config.get(field)}
        for config in (base, *variants)
    )
    return min(differences, key=lambda changed: (len(changed), "syntax.fusion" in changed))


def read_settings(config: "ConfigDict") -> Settings:
    """Returns the typed settings of `config`. Raises InputError if the config cannot work."""
    saved = with_added_fields(config).to_dict()
    _validate(saved)
    fields = json.loads(json.dumps(saved["model"]))  # Tuples become lists, as in a model folder.
    name = fields.pop("name")
    base = shipped_fields(PARSER if name == PARSER else model_kind(name).config)
    model = saved["data"] | saved["train"] | saved
    model |= {
        "name": name,
        "fields": fields,
        "non_default": frozenset(f for f, value in flatten(saved).items() if value != base.get(f)),
        "overrides": _overrides(flatten(saved), base) if saved["train"].get("init_from") else {},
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
