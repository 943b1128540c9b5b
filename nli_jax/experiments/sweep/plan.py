"""Expands a sweep's flags into the list of runs to train."""

import dataclasses
import functools
import itertools
import logging
import re
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from nli_jax.config import flatten, get_config, named_tuple_from, override
from nli_jax.data.settings import DataSettings
from nli_jax.experiments.papers import TABLES, TableRow, paper_settings
from nli_jax.training.start_digests import start_digests
from nli_jax.training.workdir.folder import default_workdir
from parser_port.errors import InputError

logger = logging.getLogger(__name__)
_REGISTERING = threading.Lock()


class Request(NamedTuple):
    """Holds what a sweep is asked to run. Each field is the flag of the same name."""

    configs: Sequence[str]
    table: str | None
    data: list[str]
    seeds: list[str]
    overrides: Mapping[str, str]
    grid: Sequence[str]
    search: int | None
    search_seed: int
    mtdnn_encoder: str | None
    evaluate: Sequence[str]


@dataclasses.dataclass(frozen=True)
class Run:
    """Describes one training run: a config's name or file, and the fields that override it."""

    source: str
    overrides: Mapping[str, str]
    evaluate: tuple[str, ...] = ()
    trial: bool = False
    search: Mapping[str, int] | None = None  # The search that chose its settings.

    @functools.cached_property
    def config(self) -> ConfigDict:
        config = get_config(self.source)
        for field, text in self.overrides.items():
            override(config, field, text)
        return config

    def start_digests(self) -> dict[str, str]:
        """Hashes the starting weights that are on this machine now, and a user's model code."""
        with _REGISTERING:
            get_config(self.source)  # Another config file may have registered the same name since.
            return start_digests(self.config.to_dict())

    @property
    def data(self) -> DataSettings:
        return named_tuple_from(DataSettings, self.config.data.to_dict())

    @property
    def config_name(self) -> str:
        return Path(self.source).stem

    @property
    def name(self) -> str:
        """Returns the workdir name that the training command would choose, so both share runs."""
        return default_workdir(self.config_name, self.config).name

    def changed(self, overrides: Mapping[str, str], **others: Any) -> "Run":
        """Returns a copy of the run with more config overrides, and with `others` replaced."""
        return dataclasses.replace(self, overrides={**self.overrides, **overrides}, **others)


def training_arguments(source: str, overrides: Mapping[str, str]) -> list[str]:
    """Returns the command-line arguments that train the config `source` with these overrides."""
    return [f"--config={source}", *(f"--config.{f}={text}" for f, text in overrides.items())]


def distinct(runs: Sequence[Run]) -> list[Run]:
    """Returns the runs without duplicates, which are runs with the same workdir name."""
    return list({run.name: run for run in runs}.values())


def group_seeds(runs: Sequence[Run]) -> list[list[Run]]:
    """Groups the runs that differ only in their seed, and so can be trained together."""
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(run.changed({"seed": "0"}).name, []).append(run)
    return list(groups.values())


def _grid(request: Request) -> dict[str, list[str]]:
    """Returns the values to try for each config field. A plain override has a single value."""
    axes = [(field, [text]) for field, text in request.overrides.items()]
    for text in request.grid:
        field, _, listed = text.partition("=")
        if not (values := re.findall(r"\[[^\]]*\]|[^,]+", listed)):
            raise InputError(f"--grid takes FIELD=A,B,..., such as syntax.scale=0.1,1, not {text}.")
        axes.append((field, values))
    axes += [("data.name", request.data), ("seed", request.seeds)]
    grid: dict[str, list[str]] = {}
    for field, values in axes:
        if values and grid.setdefault(field, values) is not values:
            raise InputError(f"{field} is set twice; give all of its values in one place.")
    return grid


def _table_rows(table: str, configs: Sequence[str], data: Sequence[str]) -> list[TableRow]:
    rows = TABLES[table]
    for field, wanted in (("config", configs), ("data", data)):
        known = dict.fromkeys(getattr(row, field) for row in rows)
        if unknown := [name for name in wanted if name not in known]:
            raise InputError(f"{table} has no row for {unknown[0]}; it has {', '.join(known)}.")
        rows = [row for row in rows if not wanted or getattr(row, field) in wanted]
    return rows


def _with_mtdnn_encoder(runs: list[Run], request: Request) -> list[Run]:
    """Gives the MT-DNN runs their encoder, or drops them from a table if there is none."""
    mtdnn = [run for run in runs if run.config.model.name == "mtdnn"]
    if request.mtdnn_encoder:
        encoder = {"encoder": request.mtdnn_encoder}
        return [run.changed(encoder) if run in mtdnn else run for run in runs]
    if not request.table or not mtdnn:
        return runs
    if request.configs:
        raise InputError("The MT-DNN rows need an encoder: give --mtdnn_encoder=DIR.")
    logger.warning("The MT-DNN rows are left out: they need --mtdnn_encoder=DIR.")
    return [run for run in runs if run not in mtdnn]


def plan(request: Request) -> tuple[list[Run], list[dict[str, str]]]:
    """Returns the requested runs without their seeds, and the config override for each seed."""
    grid = _grid(request)
    seeds = [{"seed": seed} for seed in grid.pop("seed", [])] or [{}]
    if request.table:
        rows = _table_rows(request.table, request.configs, grid.pop("data.name", []))
        bases = [
            Run(config, {"data.name": data, **paper_settings(config, data)}, evaluate)
            for config, data, evaluate in rows
        ]
    elif request.configs:
        bases = [Run(source, {}) for source in request.configs]
    else:
        raise InputError("Give --configs, such as da,da_sa, or --table.")
    bases = _with_mtdnn_encoder(bases, request)
    fields = [flatten(base.config.to_dict()) for base in bases]
    # A field that no config has goes to all of them, which refuse it by name.
    unknown = {field for field in grid if not any(field in known for known in fields)}
    runs = []
    for base, known in zip(bases, fields, strict=True):
        axes = {f: values for f, values in grid.items() if f in known or f in unknown}
        if "encoder" in base.overrides:
            axes.pop("encoder", None)
        evaluate = tuple(dict.fromkeys([*base.evaluate, *request.evaluate]))
        runs += [
            base.changed(dict(zip(axes, values, strict=True)), evaluate=evaluate)
            for values in itertools.product(*axes.values())
        ]
    return distinct(runs), seeds
