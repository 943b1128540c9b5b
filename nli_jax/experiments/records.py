"""Builds and reads a run's record: one small JSON file with all that a report needs."""

import functools
import hashlib
import itertools
import json
import logging
import shlex
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import Any

from nli_jax.config import (
    ADDED_FIELDS,
    as_text,
    config_names,
    flatten,
    former_defaults,
    get_config,
    named_tuple_from,
    shipped_fields,
)
from nli_jax.data.sets.named import NAMED_SETS, user_files
from nli_jax.data.settings import DataSettings
from nli_jax.data.splits import read_source, read_splits
from nli_jax.data.text_splits import read_text_splits
from nli_jax.evaluation.packed import migrate_evaluation, pack_gold, pack_labels, unpack
from nli_jax.experiments.evaluations import current_evaluations
from nli_jax.experiments.identity import all_settings, origin_of
from nli_jax.experiments.sweep.plan import training_arguments
from nli_jax.models.registry import MODELS, PARSER
from nli_jax.runtime.locations import portable
from nli_jax.runtime.workdir_paths import WorkdirPaths
from nli_jax.training.workdir.results import PREDICTION_DIGESTS
from nli_jax.training.workdir.start import read_start
from parser_port.errors import InputError
from parser_port.io.storage import read_json, read_versioned

logger = logging.getLogger(__name__)
Record = dict[str, Any]
FORMAT_VERSION = 1
_CURVE_POINTS = 50


def changed_settings(source: str, config: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the fields, except the seed, in which `config` differs from the config `source`."""
    defaults = flatten(get_config(source).to_dict())
    values = flatten(ADDED_FIELDS) | flatten(config)
    return {
        field: portable(value)
        for field, value in sorted(values.items())
        if value != defaults.get(field) and field not in ("seed", "format_version")
    }


def record_names(source: str, config: Mapping[str, Any]) -> Iterator[str]:
    """Yields candidate file names for a run's record, of which the first free one is used.

    The names are the same on every machine, so a repeated run replaces its record.
    """
    settings = json.dumps(changed_settings(source, config))
    digest = hashlib.sha256(settings.encode()).hexdigest()[:6]
    for suffix in itertools.chain([""], (f".{number}" for number in itertools.count(2))):
        yield f"{Path(source).stem}-{digest}{suffix}-seed{config['seed']}.json"


def _is_users_model(config: Mapping[str, Any]) -> bool:
    return config["model"]["name"] not in (*MODELS, PARSER)


def _nearest_config(workdir: WorkdirPaths, config: Mapping[str, Any]) -> str:
    """Returns the name of the shipped config that is most like a workdir's config.

    A workdir does not store which config it came from, although its default name shows it.
    """
    if (named := workdir.path.name.rpartition("-")[0]) in config_names():
        return named
    if _is_users_model(config):
        return "nli_base"

    def distance(name: str) -> tuple[int, int]:
        changed = changed_settings(name, config)
        defining = {"model.name", "model.sentence", "syntax.fusion", "syntax.noise"}
        return len(defining & changed.keys()), len(changed)

    return min(config_names(), key=distance)


def _json_lines(path: Path) -> list[dict[str, Any]]:
    try:
        return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from None


def _costs(workdir: WorkdirPaths, devices: str | None) -> Record:
    """Returns a run's time, memory and hardware, over all the times that a sweep started it."""
    if not workdir.attempts.exists():
        return {}
    attempts = _json_lines(workdir.attempts)
    hosts = ", then ".join(dict.fromkeys(attempt["host"] for attempt in attempts))
    return {
        "commit": ", then ".join(dict.fromkeys(attempt["commit"] for attempt in attempts)),
        "hardware": f"{hosts} on {devices}" if devices else hosts,
        "jobs": max(attempt["jobs"] for attempt in attempts),
        "seconds": round(sum(attempt["seconds"] for attempt in attempts)),
        "peak_memory_gb": max(attempt["peak_memory_gb"] for attempt in attempts),
    }


def _curves(workdir: WorkdirPaths) -> Record:
    """Returns a run's learning curves, each as a string of at most 50 `step:value` points."""
    logged, curves = _json_lines(workdir.metrics), {}
    for split, score in (("train", "loss"), ("dev", "accuracy"), ("dev", "las")):
        if rows := [row for row in logged if row["split"] == split and score in row]:
            thinned = rows[:: len(rows) // -_CURVE_POINTS][::-1]  # Always keeps the last point.
            points = (f"{row['step']}:{row[score]:.4f}" for row in thinned)
            curves[f"{split}_{score}_by_step"] = " ".join(points)
    return curves


@functools.cache
def read_packed_gold(data: DataSettings, split: str) -> dict[str, Any]:
    """Returns a split's packed gold labels. Raises InputError rather than download the data."""
    if data.template:
        return pack_gold(read_text_splits(data)[0][split])
    files = user_files(data)
    if "train" not in files and (named := NAMED_SETS.get(data.name)):
        for needed in {"train", split} - files.keys() if files else {split}:
            if needed in named.counts and not named.local_file(needed):
                raise InputError(f"{data.name}:{needed} is not in NLI_JAX_DATA or the cache")
    # Only `read_splits` knows a held-out dev split, but it would read all of SNLI's train too.
    needs_all = files or data.name not in NAMED_SETS or data.labels or data.columns
    pairs = read_splits(data)[split] if needs_all else read_source(f"{data.name}:{split}")
    return pack_gold([pair for pair in pairs if pair.label is not None])


def _add_predictions(record: Record, workdir: WorkdirPaths, data: DataSettings) -> None:
    """Adds the packed predictions and gold labels to each split of `record`, in place."""
    for split, scores in sorted(record.items()):
        path = workdir.split_predictions(split)
        if not path.exists() or "accuracy" not in scores:
            continue
        rows = _json_lines(path)
        record["labels"] = labels = list(rows[0]["probabilities"])
        try:
            scores["predictions"] = pack_labels([row["label"] for row in rows], labels)
            gold = read_packed_gold(data, split)
            if (
                len(gold["gold"]) != len(rows)
                or abs(unpack(scores | gold, labels).right.mean() - scores["accuracy"]) > 1e-6
            ):
                raise InputError("the data has changed since it was scored")
            scores.update(gold)
        except InputError as error:
            logger.warning("%s cannot be compared pair by pair: %s", path, error)


def is_outdated(record: Record, workdir: WorkdirPaths) -> bool:
    """Returns whether the run in `workdir` was trained or scored again after `record` was made."""
    if not workdir.results.exists():
        return False
    results = read_json(workdir.results)
    return any(record.get(key) != results.get(key) for key in ("steps", "data_digests"))


def _trusted_evaluations(workdir: WorkdirPaths) -> Container[str] | None:
    """Returns the sets that the workdir's record lists if up to date, or None without a record."""
    if not workdir.record.exists():
        return None
    record = read_record(workdir.record)
    return () if is_outdated(record, workdir) else record["evaluations"]


def describe_run(workdir: WorkdirPaths, source: str | None = None) -> Record:
    """Returns the record of a finished run. `source` names its config, or else that is inferred."""
    config, results = read_json(workdir.config), read_json(workdir.results)
    source = source or _nearest_config(workdir, config)
    settings = changed_settings(source, config)
    data = named_tuple_from(DataSettings, config["data"])
    data = data._replace(dev_by_row=read_start(workdir).dev_by_row)
    texts = {field: as_text(v) for field, v in {**settings, "seed": config["seed"]}.items()}
    record = {
        "config": Path(source).stem,
        "settings": settings,
        "seed": config["seed"],
        "data": portable(data.train) or data.name,
        "command": shlex.join(["python", "main.py", *training_arguments(portable(source), texts)]),
        "workdir": workdir.path.name,
        **origin_of(workdir),
        **_costs(workdir, results.get("devices")),
        **{key: value for key, value in results.items() if key != PREDICTION_DIGESTS},
        **_curves(workdir),
        "evaluations": current_evaluations(workdir, _trusted_evaluations(workdir)),
    }
    if source == "nli_base":  # The user's config is not known, so the model names the row.
        del record["command"]
        parts = [settings.pop(field, "") for field in ("model.name", "syntax.fusion")]
        record["config"] = "_".join(filter(None, parts))
    _add_predictions(record, workdir, data)
    return record


def _with_former_defaults(record: Record) -> Record:
    """Restates an old record's settings against the defaults that its config has today.

    Otherwise a run with a former default would pass for another seed of today's config.
    """
    recorded = record["settings"] | record.get("all_settings", {})
    settings, flags = dict(record["settings"]), []
    former = former_defaults(record["config"]) if record["config"] in config_names() else {}
    for field, old in former.items():
        value = recorded.get(field, old)
        if value == shipped_fields(record["config"])[field]:
            settings.pop(field, None)
        elif field not in settings:
            settings[field] = value
            flags.append(f"--config.{field}={as_text(value)}")
    updated: Record = {"settings": dict(sorted(settings.items()))}
    if "all_settings" in record:
        updated["all_settings"] = all_settings(record["all_settings"])
    if "command" in record:
        updated["command"] = " ".join([record["command"], *flags])
    return record | updated


def read_record(path: Path) -> Record:
    """Reads and validates one record file, and migrates it to today's format and configs."""
    record = read_versioned(path, FORMAT_VERSION)
    needed = {"config": str, "settings": dict, "seed": int, "data": str, "evaluations": dict}
    for key, expected_type in needed.items():
        if not isinstance(record.get(key), expected_type):
            raise InputError(f"{path} has no {key}, so it is not a record that sweep wrote.")
    evaluations = {name: migrate_evaluation(s) for name, s in record["evaluations"].items()}
    return _with_former_defaults(record) | {"evaluations": evaluations}


def _read_workdir(workdir: WorkdirPaths) -> Iterator[Record]:
    if not workdir.results.exists():
        logger.warning("%s is left out: its run has not finished.", workdir.path)
        return
    record = read_record(workdir.record) if workdir.record.exists() else None
    # Without a sweep there is no record, and training further outdates one.
    is_current = record and not is_outdated(record, workdir)
    yield record | origin_of(workdir) if record and is_current else describe_run(workdir)


def read_records(source: Path) -> Iterator[Record]:
    """Yields the records in a record file, a workdir, or a folder of either."""
    if source.is_file():
        yield read_record(source)
    elif WorkdirPaths(source).config.exists():
        yield from _read_workdir(WorkdirPaths(source))
    elif source.is_dir():
        for path in sorted(source.iterdir()):
            if path.suffix == ".json" or WorkdirPaths(path).metrics.exists():
                yield from read_records(path)
    else:
        raise InputError(f"{source} does not exist. Give records, workdirs, or folders of them.")
