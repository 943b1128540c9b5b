"""Finds which arcs of two aligned dependency trees agree, and which clash."""

from typing import Literal

import numpy as np
from jaxtyping import Float

from parser_port.parser import Parse

ArcStatus = Literal["agrees", "clashes", "unmatched"]


def _matches(tree: Parse, other: Parse, scores: np.ndarray) -> dict[int, int]:
    """Maps each word to its best match, if that is mutual or the same word. Words count from 1."""
    return {
        word + 1: int(best) + 1
        for word, best in enumerate(scores.argmax(1) if scores.size else ())
        if scores[:, best].argmax() == word
        or tree.tokens[word].lower() == other.tokens[best].lower()
    }


def arc_statuses(
    tree: Parse, other: Parse, scores: Float[np.ndarray, "tree other"]
) -> list[ArcStatus]:
    """Returns whether the arc to each word of `tree` agrees with the tree `other`.

    An arc is unmatched unless both of its ends have a match. It agrees if `other` joins the two
    matches by the same relation, and clashes otherwise.
    """
    matches = _matches(tree, other, scores) | {0: 0}  # The roots match.

    def status(word: int, head: int, relation: str) -> ArcStatus:
        if word not in matches or head not in matches:
            return "unmatched"
        other_arc = other.heads[matches[word] - 1], other.labels[matches[word] - 1]
        return "agrees" if other_arc == (matches[head], relation) else "clashes"

    return [
        status(word, *arc) for word, arc in enumerate(zip(tree.heads, tree.labels, strict=True), 1)
    ]
