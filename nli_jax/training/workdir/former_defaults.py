"""Finds the fields in which a config differs from an earlier run only through a new default."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from nli_jax.config import flatten, former_defaults, get_config
from nli_jax.models.registry import MODELS


def new_defaults(config: Mapping[str, Any]) -> list[str]:
    """Returns the fields whose default has changed for the config's model, and that it keeps."""
    values = flatten(config)
    if not (kind := MODELS.get(values.get("model.name", ""))):
        return []
    shipped = flatten(get_config(kind.config).to_dict())
    return [field for field in former_defaults(kind.config) if values.get(field) == shipped[field]]


def without_fields(config: Mapping[str, Any], fields: Iterable[str]) -> dict[str, Any]:
    """Returns a copy of `config` as a release would have written it before it had `fields`."""
    earlier = copy.deepcopy(dict(config))
    for section, name in (field.split(".") for field in fields):
        del earlier[section][name]
    return earlier
