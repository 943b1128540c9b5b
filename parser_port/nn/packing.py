"""Lets dense layers skip a batch's padding: they see its real tokens in one list."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Self

import jax
import jax.numpy as jnp

if TYPE_CHECKING:
    from jaxtyping import Array, ArrayLike, Bool, Int


class Packing(NamedTuple):
    """Where a batch's real tokens are, to move values between its padded and listed forms.

    Without `places`, the list is simply the whole padded batch.
    """

    mask: Bool[Array, "batch tokens"]
    rows: Int[Array, "batch tokens"]  # Each real token's number; past the end for padding.
    places: Int[Array, " rows"] | None  # Each listed row's index among the padded tokens.

    @classmethod
    def of(cls, mask: Bool[ArrayLike, "batch tokens"], token_budget: ArrayLike | None) -> Self:
        """The packing of a batch with this mask.

        Only the size of `token_budget` counts: it promises that there are no more real tokens.
        """
        mask = jnp.asarray(mask)
        rows = jnp.where(mask, mask.cumsum().reshape(mask.shape) - 1, mask.size)
        if token_budget is None:
            return cls(mask, rows, None)
        unused = jnp.full(jnp.size(token_budget), mask.size)
        return cls(mask, rows, unused.at[rows.ravel()].set(jnp.arange(mask.size), mode="drop"))

    @property
    def numbers(self) -> Int[Array, " rows"]:
        """A number for each listed token, for dropout. Neither padding nor packing changes it."""
        return self.rows.ravel() if self.places is None else jnp.arange(len(self.places))

    def listed(self, values: Array) -> Array:
        values = values.reshape(self.mask.size, *values.shape[2:])
        return values if self.places is None else _moved(values, self.places, self.rows.ravel())

    def padded(self, values: Array) -> Array:
        if self.places is not None:
            values = _moved(values, self.rows.ravel(), self.places)
        return values.reshape(*self.mask.shape, *values.shape[1:])


@jax.custom_vjp
def _moved(values: Array, sources: Array, targets: Array) -> Array:
    """No row goes to two places, so the gradient is another look-up and not a scatter."""
    return jnp.take(values, sources, 0, fill_value=0)


_moved.defvjp(
    lambda values, sources, targets: (_moved(values, sources, targets), (targets, sources)),
    lambda way_back, gradient: (_moved(gradient, *way_back), None, None),
)
