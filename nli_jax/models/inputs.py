"""Defines the padded arrays that models read.

A `token_budget` array carries only a shape: its size is an upper bound on the batch's non-padding
tokens, which lets dense layers skip the padding.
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
    """Holds a padded batch of sentences as word ids.

    `unseen` has the vectors of out-of-vocabulary tokens, whose id is `UNSEEN_ID`; training has
    none. `stride` is the length that a training batch would have alone. Seeds that share a step pad
    the batch further, and `stride` keeps their dropout masks from changing.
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
        """Returns a number for each token, which selects the token's dropout mask."""
        rows, length = jnp.shape(self.ids)
        starts = jnp.arange(rows) * (length if self.stride is None else self.stride)
        return starts[:, None] + jnp.arange(length)


class WordPairs(NamedTuple):
    """Holds a batch of pairs for a word model. Iterating gives the premise, then the hypothesis."""

    premise: WordIds
    hypothesis: WordIds


class PiecePairs(NamedTuple):
    """Holds a batch of pairs for a transformer, each pair as one sequence of subword tokens."""

    ids: Int[ArrayLike, "batch tokens"]
    segments: Int[ArrayLike, "batch tokens"]
    mask: Bool[ArrayLike, "batch tokens"]
    token_budget: Bool[ArrayLike, "batch mean_tokens"] | None = None


class Syntax(NamedTuple):
    """Holds what the parser gives a model. Fields that the model does not use are None.

    `finals`, for +LF, is each sentence's last syntactic word representation (SWR). `term`, for +SA,
    is an attention bias: the SWRs' dot products. `structure` is the parse itself, as
    `syntax.structures` lays it out.
    """

    finals: Float[ArrayLike, "batch 2 width"] | None = None
    term: Float[ArrayLike, "batch rows columns"] | None = None  # Laid out as the attention scores.
    structure: Int[ArrayLike, "batch 4 tokens"] | None = None


class Batch(NamedTuple):
    """Holds a batch of examples as padded arrays, with a row for each example.

    A model is called with `inputs` and `syntax`. `targets` has a classifier's class numbers, and is
    None in prediction. `real` is the row mask: it is false for padding rows.
    """

    inputs: Any
    syntax: Syntax
    targets: Any
    real: Bool[ArrayLike, " batch"]
