"""Finding configs, and changing their fields from the command line."""

from __future__ import annotations

import ast
import copy
import difflib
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
_KINDS = {bool: "true or false", int: "a whole number", float: "a number"}
# Each field that the first release lacks, with the value at which a run does as it did without it.
# A config or a workdir that lacks such a field has that value.
ADDED_FIELDS: dict[str, Any] = {
    "train.steps_per_call": 0,
    "train.profile_steps": (),
    "train.keep_checkpoints": 2,
    "train.checkpoint_minutes": 0.0,
    "data.encoding": "",
    "data.made_pairs": 0.0,
    "data.ways": 0,
    "data.train_size": 0,
    "train.freeze": "",
    "train.class_weights": "",
    "optimizer.decay_biases_and_norms": True,
}


def config_names() -> list[str]:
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
    """The first paragraph of a config's docstring."""
    docstring = ast.get_docstring(ast.parse(_find(name).read_bytes())) or ""
    return " ".join(docstring.partition("\n\n")[0].split())


def field_meanings() -> dict[str, str]:
    """The tables of `fields.md`, as plain text."""
    page = (_CONFIGS / "fields.md").read_text(encoding="utf-8")
    plain = re.sub(r"\[(.+?)\]\(.+?\)", r"\1", page)
    rows = re.findall(r"^\| `(\S+)` \| (.+) \|$", plain, re.MULTILINE)
    return {field: meaning.replace("`", "") for field, meaning in rows}


def get_config(name: str | os.PathLike[str]) -> ConfigDict:
    """A config by name (`bert_lf`) or file. It is locked, so a misspelt field is an error."""
    from ml_collections import ConfigDict

    path = _find(name)
    try:
        config = run_file(path)["get_config"]()
    except Exception as error:  # The file is the user's code, so any error is theirs to mend.
        raise InputError(
            f"{path} must be a Python file whose get_config() returns a ConfigDict, but it "
            f"failed with {type(error).__name__}: {error}"
        ) from error
    if not isinstance(config, ConfigDict):
        raise InputError(f"get_config() in {path} must return an ml_collections.ConfigDict.")
    return with_added_fields(config)


def with_added_fields(config: ConfigDict) -> ConfigDict:
    """A locked copy, with the fields that were added after this config was written."""
    config = copy.deepcopy(config).unlock()
    for field, value in ADDED_FIELDS.items():
        section, name = field.split(".")
        if section in config and name not in config[section]:
            config[section][name] = value
    return config.lock()


def settings_digest(settings: Mapping[str, Any]) -> str:
    """A hash of a config's values.

    The same in every release, since it leaves out the added fields that change nothing.
    """
    neutral = flatten(ADDED_FIELDS).items()
    defining = {f: value for f, value in flatten(settings).items() if (f, value) not in neutral}
    return hashlib.sha256(json.dumps(defining, sort_keys=True).encode()).hexdigest()


def named_tuple_from(kind: type[T], values: Mapping[str, Any]) -> T:
    """A named tuple, from those of `values` that it has a field for."""
    fields, defaults = kind._fields, kind._field_defaults  # type: ignore[attr-defined]
    if missing := [name for name in fields if name not in values and name not in defaults]:
        raise InputError(
            f"The config lacks the field {missing[0]}. Start yours from one of ours, with "
            "nli_jax.config.extend."
        )
    return kind(**{name: values[name] for name in fields if name in values})


def extend(base: str, **changes: Any) -> ConfigDict:
    """A config with fields changed or added; a dictionary changes only the fields that it has."""
    config = get_config(base).unlock()
    config.update(type(config)(changes))
    return config


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by dotted name, with tuples as lists, as JSON has them."""
    flat = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = list(value) if isinstance(value, tuple) else value
    return flat


def override(config: ConfigDict, field: str, text: str) -> None:
    """Sets a dotted field from text, read as the type that the field has."""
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
        kind = _KINDS.get(type(current), example)
        raise InputError(f"{field} takes {kind}, not {text!r}.") from None


def as_text(value: Any) -> str:
    """A field's value as the command line takes it."""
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
