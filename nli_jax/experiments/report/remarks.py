"""Flags runs that collapsed to one class, or that were still improving when they ended."""

import collections

from nli_jax.experiments.records import Record
from nli_jax.experiments.report.rows import Row

_NEARLY_ALL = 0.99
KEY = (
    f"A run has collapsed if it gives one class to {_NEARLY_ALL:.0%} of the dev pairs. It was "
    "still improving if the last of several dev evaluations was its best."
)


def _is_one_class(labels: str) -> bool:
    return max(collections.Counter(labels).values(), default=0) >= _NEARLY_ALL * max(len(labels), 1)


def _has_collapsed(record: Record) -> bool:
    dev: Record = next(
        (record[s] for s in ("dev", "dev_matched") if "predictions" in record.get(s, ())), {}
    )
    return _is_one_class(dev.get("predictions", "")) and not _is_one_class(dev.get("gold", ""))


def _was_still_improving(record: Record) -> bool:
    evaluations = len(record.get("dev_accuracy_by_step", "").split())
    return evaluations > 1 and record.get("best_step", -1) == record.get("steps")


def remarks(row: Row) -> str:
    """Returns the text of a row's remarks column, which names the seeds that each applies to."""
    found = []
    for remark, applies in (
        ("collapsed", _has_collapsed),
        ("still improving", _was_still_improving),
    ):
        if seeds := [str(record["seed"]) for record in row.records if applies(record)]:
            which = f"{'seeds' if len(seeds) > 1 else 'seed'} {', '.join(seeds)}"
            found.append(f"{remark} ({which})" if len(row.records) > 1 else remark)
    return "; ".join(found)
