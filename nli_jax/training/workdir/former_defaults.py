"""Finds the fields in which a config differs from an earlier run only through a new default."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from nli_jax.config import ADDED_FIELDS, FORMER_DEFAULTS, config_names, flatten, shipped_fields


def new_defaults(config: Mapping[str, Any]) -> list[str]:
    """Returns the fields whose default has changed for the config's model, and that it keeps."""
    values = flatten(config)

    def is_shipped(field: str) -> bool:
        keys = ("model.name", "syntax.fusion", field)
        configs = map(shipped_fields, config_names())
        return any(all(shipped.get(key) == values.get(key) for key in keys) for shipped in configs)

    return [f for f, old in FORMER_DEFAULTS.items() if values.get(f, old) != old and is_shipped(f)]


def as_released(config: Mapping[str, Any], fields: Iterable[str]) -> dict[str, Any]:
    """Returns a copy of `config` as a release would have written it before `fields` changed."""
    earlier = copy.deepcopy(dict(config))
    for field in fields:
        section, name = field.split(".")
        if field in ADDED_FIELDS:
            del earlier[section][name]
        else:
            earlier[section][name] = FORMER_DEFAULTS[field]
    return earlier
