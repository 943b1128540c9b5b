"""Packs a batch's non-padding tokens into one flat list, so that dense layers skip padding."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Self

import jax
import jax.numpy as jnp

if TYPE_CHECKING:
    from jaxtyping import Array, ArrayLike, Bool, Int


class Packing(NamedTuple):
    """Moves a batch's values between the padded layout and a packed list of non-padding tokens.

    If `places` is None, nothing is packed, and the list is the flattened padded batch.
    """

    mask: Bool[Array, "batch tokens"]
    rows: Int[Array, "batch tokens"]  # Each token's packed index; out of range for padding.
    places: Int[Array, " rows"] | None  # Each packed token's index in the flattened padded batch.

    @classmethod
    def of(cls, mask: Bool[ArrayLike, "batch tokens"], token_budget: ArrayLike | None) -> Self:
        """Builds the packing for a padding mask. Without a `token_budget`, it only flattens.

        Only the size of the `token_budget` array matters. It is the length of the packed list, and
        must be at least the number of non-padding tokens.
        """
        mask = jnp.asarray(mask)
        rows = jnp.where(mask, mask.cumsum().reshape(mask.shape) - 1, mask.size)
        if token_budget is None:
            return cls(mask, rows, None)
        unused = jnp.full(jnp.size(token_budget), mask.size)
        return cls(mask, rows, unused.at[rows.ravel()].set(jnp.arange(mask.size), mode="drop"))

    @property
    def numbers(self) -> Int[Array, " rows"]:
        """Returns a dropout id for each packed token, which padding and packing do not change."""
        return self.rows.ravel() if self.places is None else jnp.arange(len(self.places))

    def pack(self, values: Array) -> Array:
        """Packs values of shape [batch, tokens, ...] into [packed tokens, ...]."""
        values = values.reshape(self.mask.size, *values.shape[2:])
        return values if self.places is None else _gather(values, self.places, self.rows.ravel())

    def unpack(self, values: Array) -> Array:
        """Unpacks values of shape [packed tokens, ...] into [batch, tokens, ...]."""
        if self.places is not None:
            values = _gather(values, self.rows.ravel(), self.places)
        return values.reshape(*self.mask.shape, *values.shape[1:])


@jax.custom_vjp
def _gather(values: Array, sources: Array, targets: Array) -> Array:
    """Gathers the rows `sources`. The inverse map, `targets`, spares the gradient a scatter."""
    return jnp.take(values, sources, 0, fill_value=0)


_gather.defvjp(
    lambda values, sources, targets: (_gather(values, sources, targets), (targets, sources)),
    lambda inverse, gradient: (_gather(gradient, *inverse), None, None),
)
