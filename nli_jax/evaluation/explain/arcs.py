"""Which arcs of two aligned trees agree, and which clash."""

from typing import Literal

import numpy as np
from jaxtyping import Float

from parser_port.parser import Parse

Fate = Literal["agrees", "clashes", "unmatched"]


def _matches(own: Parse, other: Parse, scores: np.ndarray) -> dict[int, int]:
    """Each word's best match, if that is the same word or chooses it back. Words count from 1."""
    return {
        word + 1: int(best) + 1
        for word, best in enumerate(scores.argmax(1) if scores.size else ())
        if scores[:, best].argmax() == word
        or own.tokens[word].lower() == other.tokens[best].lower()
    }


def arc_fates(own: Parse, other: Parse, scores: Float[np.ndarray, "own other"]) -> list[Fate]:
    """The fate of the arc to each of `own`'s words.

    Where both of its ends have a match, it agrees if the other tree joins those by the same
    relation, and clashes otherwise.
    """
    matches = _matches(own, other, scores) | {0: 0}  # The roots match.

    def fate(word: int, head: int, relation: str) -> Fate:
        if word not in matches or head not in matches:
            return "unmatched"
        theirs = other.heads[matches[word] - 1], other.labels[matches[word] - 1]
        return "agrees" if theirs == (matches[head], relation) else "clashes"

    return [fate(word, *arc) for word, arc in enumerate(zip(own.heads, own.labels, strict=True), 1)]
