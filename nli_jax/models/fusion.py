"""Late fusion (+LF): Equation 2 of Pang et al. (2019)."""

from collections.abc import Sequence

import jax.numpy as jnp
from jaxtyping import Array, Float

from nli_jax.models.inputs import Syntax


def fused_size(size: int, fusion: str, syntax_width: int) -> int:
    return size + (2 * syntax_width if fusion == "lf" else 0)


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
    order = (
        [parts[0], premise, parts[1], hypothesis] if interleave else [*parts, premise, hypothesis]
    )
    return jnp.concatenate(order, axis=-1)
