"""The one place where a run reads its config."""

import functools
import json
from typing import Any

from ml_collections import ConfigDict

from nli_jax.config import completed, config_names, flatten, get_config, picked
from nli_jax.data.settings import DataSettings
from nli_jax.models.registry import PARSER, model_kind
from nli_jax.training.settings import (
    ModelSettings,
    OptimizerSettings,
    Settings,
    SyntaxSettings,
    TrainSettings,
)
from nli_jax.training.validation import validate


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


def read_settings(config: ConfigDict) -> Settings:
    """Refuses a config that cannot work."""
    saved = completed(config).to_dict()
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
        "syntax": picked(SyntaxSettings, saved.get("syntax", {})),
    }
    return Settings(
        saved["seed"],
        picked(DataSettings, saved["data"]),
        picked(ModelSettings, model),
        picked(TrainSettings, saved["train"]),
        picked(OptimizerSettings, saved["optimizer"]),
        saved,
    )
