"""How a model takes syntax, and late fusion (+LF): Equation 2 of Pang et al. (2019)."""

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
    """How a model takes syntax.

    `kind` is `none`, `lf` or `sa`; `width` is an SWR's; `scale` multiplies +SA's term.
    """

    kind: str = "none"
    width: int = 0
    scale: float = 1.0
    learn_scale: bool = False

    def widened(self, size: int) -> int:
        """The size of what `late_fusion` makes of `size` features."""
        return size + (2 * self.width if self.kind == "lf" else 0)


def late_fusion(
    parts: Sequence[Float[Array, "batch _"]], syntax: Syntax, *, interleave: bool = False
) -> Float[Array, "batch size"]:
    """Joins `parts` and, under +LF, both sentences' final SWRs.

    With `interleave`, `parts` are the premise's and the hypothesis's, and each is followed by its
    own SWR. That is the order of the authors' DA+LF.
    """
    if syntax.finals is None:
        return jnp.concatenate(parts, axis=-1)
    premise, hypothesis = jnp.unstack(jnp.asarray(syntax.finals), axis=1)
    if interleave:
        return jnp.concatenate([parts[0], premise, parts[1], hypothesis], axis=-1)
    return jnp.concatenate([*parts, premise, hypothesis], axis=-1)
