"""Groups records that differ only by seed into rows, and rows into sections by training data."""

import dataclasses
import itertools
import json
from collections.abc import Iterable, Mapping
from typing import Any

from nli_jax.config import as_text, config_names, get_config
from nli_jax.data.sets.named import NAMED_SETS, official_count, split_to_score
from nli_jax.experiments.identity import NEUTRAL_FIELDS, differences, identity
from nli_jax.experiments.papers import paper_figures
from nli_jax.experiments.records import Record

_UNIMPORTANT = ("data.name", "data.train", *NEUTRAL_FIELDS)
_DATA_TITLES = {"scitail": "SciTail", "snli": "SNLI", "mnli": "MNLI"}
_FAMILIES = (
    *("baselines", "da", "esim", "dgem", "attentive"),
    *("deiste", "re2", "tree", "bert", "mtdnn"),
)
_BASELINES = ("majority", "premise_only", "hypothesis_only", "ngram")


def format_settings(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{field}={as_text(value)}" for field, value in settings.items())


def accuracies(record: Record) -> dict[str, float]:
    """Returns a record's accuracies in percent, by split, evaluation set and HANS cell."""
    found = {}
    for name, scores in (record | record["evaluations"]).items():
        if isinstance(scores, dict) and "accuracy" in scores:
            found[name] = 100 * scores["accuracy"]
            for label, cells in scores.get("hans", {}).items():
                found |= {f"{name}/{label}/{case}": 100 * cell for case, cell in cells.items()}
    return found


@dataclasses.dataclass(eq=False)
class Row:
    """Holds the records of one config and its settings, one record for each seed."""

    config: str
    settings: dict[str, Any]
    records: list[Record] = dataclasses.field(default_factory=list)
    label: str = ""
    paper: dict[str, float] = dataclasses.field(default_factory=dict)

    @property
    def family(self) -> str:
        return "baselines" if self.config in _BASELINES else self.config.split("_")[0]

    @property
    def encoder(self) -> str:
        return self.settings.get("encoder", "")

    @property
    def has_made_pairs(self) -> bool:
        """Returns whether the runs also trained on pairs generated from parse trees."""
        default = self.config in config_names() and get_config(self.config).data.made_pairs
        return bool(self.settings.get("data.made_pairs", default))

    def scores(self, name: str) -> list[float]:
        """Returns the accuracy on the set `name` of each seed that was scored on that set."""
        return [found[name] for found in map(accuracies, self.records) if name in found]


@dataclasses.dataclass(eq=False)
class Section:
    """Holds the rows that were trained on the same data."""

    data: str
    train_count: int | None
    rows: list[Row]

    @property
    def official_count(self) -> int:
        return official_count(self.data, "train")

    @property
    def is_subset(self) -> bool:
        return 0 < (self.train_count or 0) < self.official_count

    @property
    def title(self) -> str:
        return _DATA_TITLES.get(self.data, self.data) + (" subset" if self.is_subset else "")

    @property
    def evaluation_sets(self) -> list[str]:
        """Returns the names of the sets that were given to `sweep --evaluate`."""
        found = {name for row in self.rows for r in row.records for name in r["evaluations"]}
        return sorted(found, key=lambda name: name if ":" in name else f"{name}:test")

    @property
    def splits(self) -> list[str]:
        """Returns the names of the training data's splits on which any row was scored."""
        names = {
            name
            for row in self.rows
            for record in row.records
            for name in accuracies(record).keys() & record.keys()
            if "tasks" not in record  # A multi-task run's dev and test are of one task only.
        }
        return sorted(names - {"dev"} if "dev_matched" in names else names)


def _order(row: Row) -> tuple:
    family = _FAMILIES.index(row.family) if row.family in _FAMILIES else len(_FAMILIES)
    config = row.config.replace("_wide", "_0")  # A baseline goes before its variants.
    return family, row.family, row.encoder, config, len(row.settings), format_settings(row.settings)


def _label(row: Row, rows: list[Row]) -> str:
    """Returns a row's name: its config, its encoder, and the settings that set it apart."""
    similar = [
        other for other in rows if (other.config, other.encoder) == (row.config, row.encoder)
    ]
    differing = {
        field: value
        for field, value in row.settings.items()
        if field.startswith("syntax.") or any(o.settings.get(field) != value for o in similar)
    }
    label = f"{row.config} on {row.encoder.rpartition('/')[2]}" if row.encoder else row.config
    return f"{label} ({format_settings(differing)})" if differing else label


def _add(similar: list[Row], new: Row, record: Record) -> None:
    """Adds a record as another seed of a row in `similar`, or else appends the row `new` for it."""
    new_identity = identity(record)
    for row in similar:
        if not any(differences(new_identity, identity(other)) for other in row.records):
            same_seed = [other for other in row.records if other["seed"] == record["seed"]]
            if not same_seed:
                row.records = sorted([*row.records, record], key=lambda each: each["seed"])
            if not same_seed or same_seed[0].get("dev") == record.get("dev"):
                return
    new.records.append(record)
    similar.append(new)


def _tell_apart(similar: list[Row]) -> None:
    """Adds the differing hashes or fields to the settings of rows that would look identical."""
    known = [{k: v for r in row.records for k, v in identity(r).items()} for row in similar]
    differing = {key for one in known for other in known for key in differences(one, other)}
    for number, (row, fields) in enumerate(zip(similar, known, strict=True), 1):
        row.settings = row.settings | {
            key: fields[key] for key in sorted(differing) if key in fields
        }
        if any(row.settings == other.settings for other in similar[: number - 1]):
            row.settings["run"] = number


def _with_subsets_named(record: Record) -> Record:
    """Adds the size to the name of any published set that an old record scored only in part."""

    def title(name: str, split: str, scores: Mapping[str, Any]) -> str:
        split = split_to_score(split, NAMED_SETS[name].counts) if name in NAMED_SETS else ""
        is_part = scores.get("count", 0) + scores.get("left_out", 0) < official_count(name, split)
        return f" ({scores['count']:,} pairs)" if "count" in scores and is_part else ""

    evaluations = {
        name + title(name.partition(":")[0], name.partition(":")[2], scores): scores
        for name, scores in record["evaluations"].items()
    }
    named = [split for split in ("dev", "test") if f"data.{split}" not in record["settings"]]
    parts = [f", {s}{size}" for s in named if (size := title(record["data"], s, record.get(s, {})))]
    return record | {"evaluations": evaluations, "data": record["data"] + "".join(parts)}


def group(records: Iterable[Record]) -> list[Section]:
    """Returns the report's sections, with their rows sorted, labelled and given paper figures."""
    by_data: dict[tuple[str, int | None], dict[str, list[Row]]] = {}
    for record in map(_with_subsets_named, records):
        settings = {f: v for f, v in sorted(record["settings"].items()) if f not in _UNIMPORTANT}
        rows = by_data.setdefault((record["data"], record.get("train_count")), {})
        similar = rows.setdefault(json.dumps([record["config"], settings]), [])
        _add(similar, Row(record["config"], settings), record)
    sections = []
    for data, rows in by_data.items():
        for similar in rows.values():
            _tell_apart(similar)
        sections.append(Section(*data, sorted(itertools.chain(*rows.values()), key=_order)))
    for section in sections:
        for row in section.rows:
            row.label = _label(row, section.rows)
            if not section.is_subset:
                searched = any("search" in record for record in row.records)
                row.paper = paper_figures(row.config, section.data, row.settings, searched=searched)
    known = list(_DATA_TITLES)
    return sorted(
        sections, key=lambda s: ([*known, s.data].index(s.data), s.data, -(s.train_count or 0))
    )
