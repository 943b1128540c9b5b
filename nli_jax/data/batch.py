"""The one form in which examples travel from the data to a model, for every task."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from jaxtyping import ArrayLike, Bool

    from nli_jax.models.inputs import Syntax


class Batch(NamedTuple):
    """Padded arrays, each with a row for each example.

    A model is called with `inputs` and `syntax`. `targets` has a classifier's class numbers, and is
    None in prediction. `real` is false for the rows that only fill the batch's shape.
    """

    inputs: Any
    syntax: Syntax
    targets: Any
    real: Bool[ArrayLike, " batch"]
