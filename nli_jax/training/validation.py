"""Refuses settings that cannot work, before any time is spent on them."""

import math
from collections.abc import Collection
from typing import Any

from ml_collections import ConfigDict

from nli_jax.config import flatten
from nli_jax.models.registry import MODELS
from nli_jax.runtime.devices import DTYPES
from nli_jax.training.optimizers import OPTIMIZERS, SCHEDULES
from nli_jax.training.timetable import MOST_STEPS
from parser_port.errors import InputError
from parser_port.io.text_files import check_encoding

_CHOICES: dict[str, Collection[str]] = {
    "model.name": (*MODELS, "parser"),
    "model.attention_kernel": ("xla", "pallas"),
    "model.wiring": ("released", "paper"),
    "model.sentence": ("premise", "hypothesis"),
    "model.pair_head": ("san", "linear"),
    "train.dtype": DTYPES,
    "optimizer.name": OPTIMIZERS,
    "optimizer.schedule": SCHEDULES,
    "syntax.fusion": ("none", "lf", "sa"),
}
# Fields are recognised by how their names end, so that a new model's are checked too.
_POSITIVE = (
    *("size", "sizes", "layers", "max_tokens"),
    *("epochs", "learning_rate", "log_every", "micro_batches"),
)
_FRACTIONS = ("dropout", "warmup", "beta2", "average_decay")
_COUNTED = ("size", "sizes", "layers", "epochs", "micro_batches")  # A device counts these.
_MOST_STEPS_PER_CALL = 1024  # The host holds several calls' batches, and a stop waits for them.


def _unmet_rule(field: str, value: Any) -> str | None:
    if field in _CHOICES:
        return None if value in _CHOICES[field] else " or ".join(_CHOICES[field])
    if field == "train.profile_steps":
        in_order = isinstance(value, list) and len(value) == 2 and 0 <= value[0] <= value[1] > 0
        return None if in_order or not value else "a first and a last step, such as 20,30"
    if field == "train.steps_per_call" and value > _MOST_STEPS_PER_CALL:
        return f"at most {_MOST_STEPS_PER_CALL}"
    if field == "optimizer.plateau_factor" and value > 1:
        return "at most 1"
    if isinstance(value, str | bool) or (field, value) == ("model.projection_size", 0):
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


def validate(config: ConfigDict) -> None:
    for field, value in flatten(config.to_dict()).items():
        if rule := _unmet_rule(field, value):
            raise InputError(f"{field} must be {rule}, not {value!r}.")
    check_encoding(config.data.encoding)
    if config.model.name in MODELS:
        fusions = MODELS[config.model.name].fusions
        if config.syntax.fusion not in fusions:
            raise InputError(f"{config.model.name} takes syntax.fusion {' or '.join(fusions)}.")
        if config.syntax.noise and config.syntax.fusion == "none":
            raise InputError("syntax.noise replaces the SWRs, so it needs syntax.fusion lf or sa.")
