"""The arrays that models read."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

PADDING_ID = 0
UNSEEN_ID = 1


class WordIds(NamedTuple):
    """`unseen` has the vectors of the tokens whose id is `UNSEEN_ID`; training has none."""

    ids: Int[ArrayLike, "batch tokens"]
    unseen: Float[ArrayLike, "batch tokens vector_size"] | None = None

    @property
    def mask(self) -> Bool[Array, "batch tokens"]:
        return jnp.asarray(self.ids) != PADDING_ID


class WordPairs(NamedTuple):
    premise: WordIds
    hypothesis: WordIds


class PiecePairs(NamedTuple):
    """Both sentences as one sequence of word pieces.

    Only the shape of `room` counts: it promises that the real pieces number at most its size.
    """

    ids: Int[ArrayLike, "batch pieces"]
    segments: Int[ArrayLike, "batch pieces"]
    mask: Bool[ArrayLike, "batch pieces"]
    room: Bool[ArrayLike, "batch mean_pieces"] | None = None


class Syntax(NamedTuple):
    """What the parser gives a model: `finals` under +LF, `term` under +SA, else neither."""

    finals: Float[ArrayLike, "batch 2 width"] | None = None
    term: Float[ArrayLike, "batch rows columns"] | None = None  # Laid out as the attention scores.
