"""The arrays that models read.

Only the shape of a `token_budget` counts: it promises that the real tokens number at most its size.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp

from parser_port.nn.packing import Packing

if TYPE_CHECKING:
    from jaxtyping import Array, ArrayLike, Bool, Float, Int

PADDING_ID = 0
UNSEEN_ID = 1
EDGE_PREPOSITIONS = (
    *("of", "in", "to", "for", "with", "on", "by", "from", "at", "as", "into", "through"),
    *("during", "between", "about", "than", "over", "around", "after", "without"),
)
# The labels of the edges in the phrase graphs that DGEM reads.
EDGE_LABELS = ("object", "subject", "subject to object", "another preposition", *EDGE_PREPOSITIONS)


class WordIds(NamedTuple):
    """A batch of sentences as word ids.

    `unseen` has the vectors of the tokens whose id is `UNSEEN_ID`; training has none. `stride` is
    the length that a training batch would have alone. Seeds that share a step pad it further, and
    must still draw their own dropout masks.
    """

    ids: Int[ArrayLike, "batch tokens"]
    unseen: Float[ArrayLike, "batch tokens vector_size"] | None = None
    stride: Int[ArrayLike, " batch"] | None = None
    token_budget: Bool[ArrayLike, "batch mean_tokens"] | None = None

    @property
    def mask(self) -> Bool[Array, "batch tokens"]:
        return jnp.asarray(self.ids) != PADDING_ID

    @property
    def packing(self) -> Packing:
        return Packing.of(self.mask, self.token_budget)

    @property
    def places(self) -> Int[Array, "batch tokens"]:
        """Each token's number, for `dropout`."""
        rows, length = jnp.shape(self.ids)
        starts = jnp.arange(rows) * (length if self.stride is None else self.stride)
        return starts[:, None] + jnp.arange(length)


class WordPairs(NamedTuple):
    premise: WordIds
    hypothesis: WordIds


class PiecePairs(NamedTuple):
    """Both sentences as one sequence of word pieces."""

    ids: Int[ArrayLike, "batch pieces"]
    segments: Int[ArrayLike, "batch pieces"]
    mask: Bool[ArrayLike, "batch pieces"]
    token_budget: Bool[ArrayLike, "batch mean_pieces"] | None = None


class Syntax(NamedTuple):
    """What the parser gives a model: `finals` under +LF, `term` under +SA, else neither.

    `structure` is for the models that read the parse itself, as `syntax.structures` lays it out.
    """

    finals: Float[ArrayLike, "batch 2 width"] | None = None
    term: Float[ArrayLike, "batch rows columns"] | None = None  # Laid out as the attention scores.
    structure: Int[ArrayLike, "batch 4 tokens"] | None = None


class Batch(NamedTuple):
    """Padded arrays, each with a row for each example.

    A model is called with `inputs` and `syntax`. `targets` has a classifier's class numbers, and is
    None in prediction. `real` is false for the rows that only fill the batch's shape.
    """

    inputs: Any
    syntax: Syntax
    targets: Any
    real: Bool[ArrayLike, " batch"]
