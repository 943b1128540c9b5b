"""Describes how a model takes syntax, and does late fusion (Equation 2 of Pang et al., 2019)."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

import jax.numpy as jnp

from nli_jax.models.inputs import Syntax

if TYPE_CHECKING:
    from jaxtyping import Array, Float


@dataclasses.dataclass(frozen=True)
class Fusion:
    """Says how a model takes syntax: `kind` is `none`, `lf` (late fusion) or `sa` (attention).

    `width` is the size of a syntactic word representation (SWR). `scale` multiplies +SA's attention
    bias, and `learn_scale` adds a trained factor.
    """

    kind: str = "none"
    width: int = 0
    scale: float = 1.0
    learn_scale: bool = False

    def widened(self, size: int) -> int:
        """Returns the width of `late_fusion`'s result for parts with `size` features in all."""
        return size + (2 * self.width if self.kind == "lf" else 0)


def late_fusion(
    parts: Sequence[Float[Array, "batch _"]], syntax: Syntax, *, interleave: bool = False
) -> Float[Array, "batch size"]:
    """Concatenates [batch, size] features and, under +LF, both sentences' last SWRs.

    With `interleave`, `parts` are the premise's and the hypothesis's features, and each is followed
    by that sentence's SWR. That is the order in the authors' DA+LF.
    """
    if syntax.finals is None:
        return jnp.concatenate(parts, axis=-1)
    premise, hypothesis = jnp.unstack(jnp.asarray(syntax.finals), axis=1)
    if interleave:
        return jnp.concatenate([parts[0], premise, parts[1], hypothesis], axis=-1)
    return jnp.concatenate([*parts, premise, hypothesis], axis=-1)
