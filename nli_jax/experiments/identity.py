"""Tells whether two runs differ only in their seed, from their settings, data and weights."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nli_jax.config import ADDED_FIELDS, config_names, flatten
from nli_jax.runtime.locations import portable
from nli_jax.runtime.workdir_paths import WorkdirPaths
from nli_jax.training.workdir.start import read_start
from parser_port.errors import InputError
from parser_port.io.storage import read_json

# These config fields do not affect any score.
NEUTRAL_FIELDS = (
    *("train.log_every", "train.checkpoint_every", "train.checkpoint_minutes"),
    *("train.keep_checkpoints", "train.profile_steps"),
)


def all_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a config's values by dotted name, without the seed and with paths shortened."""
    fields = sorted((flatten(ADDED_FIELDS) | flatten(config)).items())
    return {name: portable(v) for name, v in fields if name not in ("seed", "format_version")}


def origin_of(workdir: WorkdirPaths) -> dict[str, Any]:
    """Returns the record fields that hold a run's settings and hashes of its starting weights."""
    settings, (digests, dev_by_row) = all_settings(read_json(workdir.config)), read_start(workdir)
    return {"all_settings": settings, "start_digests": digests, "dev_by_row": dev_by_row}


def identity(record: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a record's settings and hashes, except the seed, under names fit for messages."""
    settings = record.get("settings", {}) | record.get("all_settings", {})
    found = {field: value for field, value in settings.items() if field not in NEUTRAL_FIELDS}
    if "config" in record and record["config"] not in config_names():
        # Without its settings, a user's config file may have held anything.
        found["settings recorded"] = "all_settings" in record
    found |= {f"{field} hash": digest for field, digest in record.get("start_digests", {}).items()}
    found |= {
        f"{split} data hash": digest for split, digest in record.get("data_digests", {}).items()
    }
    for name, scores in record.get("evaluations", {}).items():
        found |= {f"{name} data hash": scores["data_digest"]} if "data_digest" in scores else {}
    if "dev" in record and settings.get("data.train") and not settings.get("data.dev"):
        found["dev held out by"] = "row" if record.get("dev_by_row", True) else "sentence"
    return found


def differences(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    """Returns the keys that two identities both have, with different values."""
    return sorted(key for key in one.keys() & other if one[key] != other[key])


def require_seeds(folders: Mapping[str, Path]) -> None:
    """Raises InputError unless the model folders, keyed by name, differ in their seed alone."""
    found = {name: _identity_of_model(folder) for name, folder in folders.items()}
    for first, second in itertools.combinations(found, 2):
        differing = differences(found[first], found[second])
        if besides_seed := [key for key in differing if key != "seed"]:
            raise InputError(
                f"{first} and {second} differ in {', '.join(besides_seed[:5])}, so they are not "
                "seeds of one run. Compare them one at a time."
            )
        if "seed" in found[first].keys() & found[second] and not differing:
            raise InputError(f"{first} and {second} have one seed, so they are one run twice.")


def _identity_of_model(folder: Path) -> dict[str, Any]:
    found = flatten({"model": read_json(folder / "model.json")})
    found.pop("model.registered_by", None)
    workdir = WorkdirPaths(folder.resolve().parent)
    if workdir.model == folder.resolve() and workdir.config.is_file():
        results = read_json(workdir.results) if workdir.results.is_file() else {}
        found |= identity(results | origin_of(workdir))
        found["seed"] = read_json(workdir.config)["seed"]
    return found
