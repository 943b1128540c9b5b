"""Finds each row's baselines, and says what the difference from each shows."""

import functools
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from nli_jax.evaluation.intervals import difference_interval
from nli_jax.evaluation.outcomes import Outcomes, unpack_outcomes
from nli_jax.experiments.predictions import unpack
from nli_jax.experiments.records import Record
from nli_jax.experiments.report.rows import Row, Section, accuracies

_SAME_SIZES = {"esim_lf": "esim_wide", "esim_sa": "esim_wide"}
# A change to one of these makes a variant of a config; others are the conditions that it ran in.
_VARIANT_FIELDS = ("syntax.", "model.", "optimizer.", "data.made_pairs")


class Comparison(NamedTuple):
    """A row's difference from a baseline on one set.

    In points of accuracy. There is no interval without both rows' outcomes on the same pairs.
    """

    row: Row
    baseline: Row
    split: str
    difference: float
    interval: tuple[float, float] | None

    @property
    def one_seed(self) -> bool:
        return min(len(side.scores(self.split)) for side in (self.row, self.baseline)) < 2

    @property
    def verdict(self) -> str:
        if self.one_seed:
            return "inconclusive: one seed"
        if self.interval is None:
            return "inconclusive: not paired"
        low, high = self.interval
        return "better" if low > 0 else "worse" if high < 0 else "no clear difference"


def unequal_conditions(row: Row, other: Row) -> list[str]:
    fields = sorted(row.settings.keys() | other.settings.keys())
    unequal = [f for f in fields if row.settings.get(f) != other.settings.get(f)]
    return [field for field in unequal if not field.startswith("syntax.")]


def _variations(row: Row) -> set[tuple[str, str]]:
    return {(f, str(value)) for f, value in row.settings.items() if f.startswith(_VARIANT_FIELDS)}


def _steps(row: Row) -> float:
    return fmean(record.get("steps", 0) for record in row.records)


def baselines(row: Row, rows: Sequence[Row]) -> Iterator[Row]:
    """Yields the rows that a row is compared with.

    `da_sa_noise` has `da`, `da_sa`, and itself with fewer changes: of each, the likest row. A row
    with two changes has both rows that lack one of them.
    """

    def distance(other: Row) -> tuple[int, int]:
        return len(unequal_conditions(row, other)), len(_variations(other) ^ _variations(row))

    parts = row.config.split("_")
    configs = ["_".join(parts[:end]) for end in range(1, len(parts))]
    for config in [*configs, _SAME_SIZES.get(row.config), row.config]:
        candidates = [
            other
            for other in rows
            if (other.config, other.encoder) == (config, row.encoder)
            and (config != row.config or _variations(other) < _variations(row))
        ]
        least = min(map(distance, candidates), default=None)
        likest = [own for own in candidates if distance(own) == least]
        likest.sort(key=lambda other: (-len(other.records), abs(_steps(other) - _steps(row))))
        yield from likest if config == row.config else likest[:1]


def _packed(record: Record, name: str) -> tuple[object, Callable[[], Outcomes]] | None:
    """What tells the pairs of a split or further set from others, and a reader of its outcomes."""
    if name in record["evaluations"]:
        packed = record["evaluations"][name].get("outcomes")
        return packed and (packed["pairs"], lambda: unpack_outcomes(packed))
    scores = record[name]
    if "gold" not in scores:
        return None
    return (scores["gold"], scores["hypotheses"]), lambda: unpack(scores, record["labels"])


def _interval(row: Row, baseline: Row, name: str) -> tuple[float, float] | None:
    sides = [
        {r["seed"]: _packed(r, name) for r in side.records if name in accuracies(r)}
        for side in (row, baseline)
    ]
    pairs = {packed and packed[0] for side in sides for packed in side.values()}
    if len(pairs) > 1 or None in pairs:
        return None
    outcomes = [{seed: packed[1]() for seed, packed in side.items() if packed} for side in sides]
    low, high = difference_interval(*outcomes)
    return 100 * low, 100 * high


@functools.cache
def compare(section: Section) -> list[Comparison]:
    """Every row's differences from its baselines.

    On the further sets, and on every split but dev, which chose the models, if there is one.
    """
    splits = [split for split in section.splits if split != "dev"] or section.splits
    return [
        Comparison(row, base, name, fmean(ours) - fmean(theirs), _interval(row, base, name))
        for name in dict.fromkeys([*splits, *section.further_sets])
        for row in section.rows
        for base in baselines(row, section.rows)
        if (ours := row.scores(name)) and (theirs := base.scores(name))
    ]
