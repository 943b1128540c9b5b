"""What a score does not show by itself: merged classes, rows left out, a match by position."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

logger = logging.getLogger(__name__)
KEYS = ("merged", "left_out", "matched_by")


def caveats(merged: Sequence[str], left_out: int = 0) -> dict[str, Any]:
    """The fields for a score's JSON. One that does not apply is absent."""
    return {key: value for key, value in (("merged", merged), ("left_out", left_out)) if value}


def announce(scores: Mapping[str, Any], name: str, *, as_read: bool = False) -> None:
    """Warns of merged classes and of rows that were left out.

    With `as_read`, the reader has already told of the rows that it left out.
    """
    if merged := scores.get("merged"):
        logger.warning(
            "%s is scored two-way, with %s merged into non-entailment.",
            *(name, " and ".join(merged)),
        )
    if scores.get("left_out") and not as_read:
        logger.warning("%s: left out %d unlabelled row(s).", name, scores["left_out"])
