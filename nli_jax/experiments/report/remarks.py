"""Warnings about a run that its accuracy does not show."""

import collections

from nli_jax.experiments.records import Record
from nli_jax.experiments.report.rows import Row

_NEARLY_ALL = 0.99
KEY = (
    f"A run has collapsed if it gives one class to {_NEARLY_ALL:.0%} of the dev pairs. It was "
    "still improving if the last of several dev scorings was its best."
)


def _is_one_class(labels: str) -> bool:
    return max(collections.Counter(labels).values(), default=0) >= _NEARLY_ALL * max(len(labels), 1)


def has_collapsed(record: Record) -> bool:
    dev: Record = next(
        (record[s] for s in ("dev", "dev_matched") if "predictions" in record.get(s, ())), {}
    )
    return _is_one_class(dev.get("predictions", "")) and not _is_one_class(dev.get("gold", ""))


def was_still_improving(record: Record) -> bool:
    scorings = len(record.get("dev_accuracy_by_step", "").split())
    return scorings > 1 and record.get("best_step", -1) == record.get("steps")


def remarks(row: Row) -> str:
    found = []
    for remark, applies in (("collapsed", has_collapsed), ("still improving", was_still_improving)):
        if seeds := [str(record["seed"]) for record in row.records if applies(record)]:
            which = f" (seed{'s' * (len(seeds) > 1)} {', '.join(seeds)})"
            found.append(remark + which * (len(row.records) > 1))
    return "; ".join(found)
