"""Finds and loads configs, and overrides their fields from the command line."""

from __future__ import annotations

import ast
import copy
import difflib
import functools
import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from nli_jax.runtime.user_code import run_file
from parser_port.errors import InputError

if TYPE_CHECKING:  # The training step imports this module, and must not need ml_collections.
    from ml_collections import ConfigDict

T = TypeVar("T")
_PACKAGE = Path(__file__).parent
# A wheel has the configs inside the package, and a clone beside it.
_CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_BASES = ("base", "nli_base", "convolution_base")
_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number"}
# The fields that were added after the first release, each with the value that keeps the earlier
# behaviour. A config or a workdir that lacks such a field is given that value.
ADDED_FIELDS: dict[str, Any] = {
    "train.steps_per_call": 0,
    "train.profile_steps": (),
    "train.keep_checkpoints": 2,
    "train.checkpoint_minutes": 0.0,
    "data.encoding": "",
    "data.made_pairs": 0.0,
    "data.made_from": "",
    "data.template": "",
    "data.ways": 0,
    "data.train_size": 0,
    "data.vector_norm": 0.0,
    "train.freeze": "",
    "train.class_weights": "",
    "optimizer.decay_biases_and_norms": True,
}
# The fields for which a config that was already released now has another value, each with the value
# that every config had then. A run or a record from those releases keeps that value.
FORMER_DEFAULTS: dict[str, Any] = {"data.vector_norm": 0.0, "syntax.scale": 1.0}


def config_names() -> list[str]:
    """Returns the names of the built-in configs, without the bases that they extend."""
    return sorted(path.stem for path in _CONFIGS.glob("[a-z]*.py") if path.stem not in _BASES)


def _find(name: str | os.PathLike[str]) -> Path:
    path = Path(name).expanduser()
    if str(name) in (*config_names(), *_BASES):
        path = _CONFIGS / f"{name}.py"
    elif not path.is_file() and path.parent == Path("configs") and path.stem in config_names():
        path = _CONFIGS / path.name  # The README's commands also work outside a clone.
    if not path.is_file():
        raise InputError(
            f"There is no config {str(name)!r}. "
            f"Give a Python file or one of: {', '.join(config_names())}."
        )
    return path


def summary(name: str) -> str:
    """Returns the first paragraph of a config's docstring, without running the config."""
    docstring = ast.get_docstring(ast.parse(_find(name).read_bytes())) or ""
    return " ".join(docstring.partition("\n\n")[0].split())


def field_meanings() -> dict[str, str]:
    """Returns each config field's description from `configs/fields.md`, as plain text."""
    page = (_CONFIGS / "fields.md").read_text(encoding="utf-8")
    plain = re.sub(r"\[(.+?)\]\(.+?\)", r"\1", page)
    rows = re.findall(r"^\| `(\S+)` \| (.+) \|$", plain, re.MULTILINE)
    return {field: meaning.replace("`", "") for field, meaning in rows}


def get_config(name: str | os.PathLike[str]) -> ConfigDict:
    """Returns a config, locked so that setting a misspelt field raises an error.

    Args:
        name: The name of a built-in config, such as `bert_lf`, or the path of a Python file whose
            `get_config()` returns a `ConfigDict`. `nli-jax configs` lists the built-in ones.
    """
    from ml_collections import ConfigDict

    path = _find(name)
    try:
        config = run_file(path)["get_config"]()
    except Exception as error:  # The file is the user's code, so it may raise anything.
        raise InputError(
            f"{path} must be a Python file whose get_config() returns a ConfigDict, but it "
            f"failed with {type(error).__name__}: {error}"
        ) from error
    if not isinstance(config, ConfigDict):
        raise InputError(f"get_config() in {path} must return an ml_collections.ConfigDict.")
    return with_added_fields(config)


def with_added_fields(config: ConfigDict) -> ConfigDict:
    """Returns a locked copy of a config, with the `ADDED_FIELDS` that it lacks filled in."""
    config = copy.deepcopy(config).unlock()
    for field, value in ADDED_FIELDS.items():
        section, name = field.split(".")
        if section in config and name not in config[section]:
            config[section][name] = value
    return config.lock()


@functools.cache
def shipped_fields(name: str) -> Mapping[str, Any]:
    """Returns a built-in config's values by dotted name."""
    return flatten(get_config(name).to_dict())


def former_defaults(name: str) -> dict[str, Any]:
    """Returns the `FORMER_DEFAULTS` that a built-in config no longer has."""
    present = shipped_fields(name)
    return {f: value for f, value in FORMER_DEFAULTS.items() if present.get(f, value) != value}


def settings_digest(settings: Mapping[str, Any]) -> str:
    """Returns a hash of a config's values.

    Fields that have their `ADDED_FIELDS` value are left out, so every release gives the same hash.
    """
    neutral = flatten(ADDED_FIELDS).items()
    defining = {f: value for f, value in flatten(settings).items() if (f, value) not in neutral}
    return hashlib.sha256(json.dumps(defining, sort_keys=True).encode()).hexdigest()


def named_tuple_from(cls: type[T], values: Mapping[str, Any]) -> T:
    """Builds the named tuple `cls` from `values`, ignoring the keys that it has no field for."""
    fields, defaults = cls._fields, cls._field_defaults  # type: ignore[attr-defined]
    if missing := [name for name in fields if name not in values and name not in defaults]:
        raise InputError(
            f"The config lacks the field {missing[0]}. Start yours from a built-in config, with "
            "nli_jax.config.extend."
        )
    return cls(**{name: values[name] for name in fields if name in values})


def extend(base: str, **changes: Any) -> ConfigDict:
    """Returns an unlocked copy of a config with changes, for your own `get_config()` to return.

    Args:
        base: The name of a built-in config, such as `bert` or `nli_base`, or a config file's path.
        **changes: The fields to change or add. A dictionary is merged into its section, so
            `train={"epochs": 2}` keeps the other fields of `train`.
    """
    config = get_config(base).unlock()
    config.update(type(config)(changes))
    return config


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flattens nested settings to dotted names. Tuples become lists, as they do in JSON."""
    flat = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = list(value) if isinstance(value, tuple) else value
    return flat


def override(config: ConfigDict, field: str, text: str) -> None:
    """Sets a field such as `train.epochs` from text, parsed as the type of its present value."""
    fields = flatten(config.to_dict())
    if field not in fields:
        close = difflib.get_close_matches(field, fields, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"It has: {', '.join(sorted(fields))}."
        raise InputError(f"This config has no field {field}. {hint}")
    try:
        config.update_from_flattened_dict({field: _parse(text, fields[field])})
    except (ValueError, SyntaxError, KeyError):
        current = fields[field]
        example = f"a list such as {as_text(current) if current else '300,200'}"
        expected = _TYPE_NAMES.get(type(current), example)
        raise InputError(f"{field} takes {expected}, not {text!r}.") from None


def as_text(value: Any) -> str:
    """Formats a field's value as it would be written on the command line."""
    if isinstance(value, list):
        return ",".join(map(as_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _parse(text: str, current: Any) -> Any:
    if isinstance(current, bool):
        return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
    if isinstance(current, list):
        items = filter(None, map(str.strip, text.strip().strip("[]()").split(",")))
        return tuple(_parse(item, current[0] if current else 0) for item in items)
    return ast.literal_eval(text) if current is None else type(current)(text)
