"""Reports what a score hides: merged classes, rows left out, and rows matched by position."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

logger = logging.getLogger(__name__)
KEYS = ("merged", "left_out", "matched_by")


def caveats(merged: Sequence[str], left_out: int = 0) -> dict[str, Any]:
    """Returns the `merged` and `left_out` fields of a score's JSON, omitting empty ones."""
    return {key: value for key, value in (("merged", merged), ("left_out", left_out)) if value}


def warn_about_caveats(scores: Mapping[str, Any], name: str, *, as_read: bool = False) -> None:
    """Logs a warning if the scores on the set `name` merged classes or left out rows.

    Pass `as_read` if the rows that were left out were already reported when the data was read.
    """
    if merged := scores.get("merged"):
        classes = " and ".join(merged)
        logger.warning("%s is scored two-way, with %s merged into non-entailment.", name, classes)
    if scores.get("left_out") and not as_read:
        logger.warning("%s: left out %d unlabelled row(s).", name, scores["left_out"])
