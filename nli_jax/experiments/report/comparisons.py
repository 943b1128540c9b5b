"""Finds the baselines of each report row, and computes the row's difference from each."""

import functools
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from nli_jax.evaluation.intervals import OutcomesBySeed, difference_intervals
from nli_jax.evaluation.packed import unpack
from nli_jax.experiments.report.rows import Row, Section, accuracies

_SAME_SIZES = {"esim_lf": "esim_wide", "esim_sa": "esim_wide"}
# Changing one of these fields makes a variant of a config. Other fields are run conditions.
_VARIANT_FIELDS = ("syntax.", "model.", "optimizer.", "data.made_pairs", "data.vector_norm")


class Comparison(NamedTuple):
    """Holds a row's difference from a baseline on one set, in points of accuracy.

    `interval` is None unless both rows have predictions for the same pairs.
    """

    row: Row
    baseline: Row
    split: str
    difference: float
    interval: tuple[float, float] | None = None

    @property
    def one_seed(self) -> bool:
        """Returns whether either side has only one seed."""
        return min(len(side.scores(self.split)) for side in (self.row, self.baseline)) < 2

    @property
    def verdict(self) -> str:
        """Returns what the interval shows, in words for the report."""
        if self.one_seed:
            return "inconclusive: one seed"
        if self.interval is None:
            return "inconclusive: not paired"
        low, high = self.interval
        return "better" if low > 0 else "worse" if high < 0 else "no clear difference"


def unequal_conditions(row: Row, other: Row) -> list[str]:
    """Returns the config fields outside `syntax` in which two rows differ."""
    fields = sorted(row.settings.keys() | other.settings.keys())
    unequal = [f for f in fields if row.settings.get(f) != other.settings.get(f)]
    return [field for field in unequal if not field.startswith("syntax.")]


def _variations(row: Row) -> set[tuple[str, str]]:
    return {(f, str(value)) for f, value in row.settings.items() if f.startswith(_VARIANT_FIELDS)}


def _steps(row: Row) -> float:
    return fmean(record.get("steps", 0) for record in row.records)


def baselines(row: Row, rows: Sequence[Row]) -> Iterator[Row]:
    """Yields the rows with which `row` is compared.

    For `da_sa_noise` they are the closest row of `da`, of `da_sa`, and of `da_sa_noise` with fewer
    overrides. A row with two overrides is compared with both rows that lack one of them.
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
        closest = [other for other in candidates if distance(other) == least]
        closest.sort(key=lambda other: (-len(other.records), abs(_steps(other) - _steps(row))))
        yield from closest if config == row.config else closest[:1]


def _paired_outcomes(comparison: Comparison) -> tuple[OutcomesBySeed, OutcomesBySeed] | None:
    """Returns both rows' outcomes by seed, or None unless all were scored on the same pairs."""
    sides: tuple[dict, dict] = {}, {}
    pair_sets = set()
    for outcomes, row in zip(sides, (comparison.row, comparison.baseline), strict=True):
        for record in (r for r in row.records if comparison.split in accuracies(r)):
            scores = (record | record["evaluations"])[comparison.split]
            if "gold" not in scores:
                return None
            pair_sets.add(scores.get("pairs_digest") or (scores["gold"], scores["hypotheses"]))
            outcomes[record["seed"]] = unpack(scores, scores.get("labels") or record["labels"])
    return sides if len(pair_sets) == 1 else None


@functools.cache
def compare(section: Section) -> list[Comparison]:
    """Returns every row's differences from its baselines, on each split and evaluation set.

    Dev chose the models, so it is left out unless it is the only split.
    """
    splits = [split for split in section.splits if split != "dev"] or section.splits
    found = [
        Comparison(row, base, name, fmean(row.scores(name)) - fmean(base.scores(name)))
        for name in dict.fromkeys([*splits, *section.evaluation_sets])
        for row in section.rows
        for base in baselines(row, section.rows)
        if row.scores(name) and base.scores(name)
    ]
    paired = {n: sides for n, each in enumerate(found) if (sides := _paired_outcomes(each))}
    for n, (low, high) in zip(paired, difference_intervals(list(paired.values())), strict=True):
        found[n] = found[n]._replace(interval=(100 * low, 100 * high))
    return found
