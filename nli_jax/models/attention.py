"""Attention between two sentences, with the syntactic term of Pang et al.'s Equation 4."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from nli_jax.models.fusion import Fusion
from nli_jax.models.inputs import Syntax
from nli_jax.models.layers import masked_softmax


class SyntacticTerm(nnx.Module):
    """+SA's term times a fixed or learned scale; None under any other fusion."""

    def __init__(self, fusion: Fusion):
        self.scale = fusion.scale
        learned = fusion.kind == "sa" and fusion.learn_scale
        self.log_factor = nnx.Param(jnp.zeros(1)) if learned else None

    def __call__(self, syntax: Syntax) -> Float[Array, "batch rows columns"] | None:
        if syntax.term is None:
            return None
        factor = 1.0 if self.log_factor is None else jnp.exp(self.log_factor[...])
        return self.scale * factor * jnp.asarray(syntax.term)


class Alignment(NamedTuple):
    """One sentence's view of the other."""

    scores: Float[Array, "batch tokens other_tokens"]
    attended: Float[Array, "batch tokens size"]


def align(
    keys: Sequence[Float[Array, "batch _ key_size"]],
    values: Sequence[Float[Array, "batch _ size"]],
    masks: Sequence[Bool[Array, "batch _"]],
    term: Float[Array, "batch premise hypothesis"] | None,
) -> tuple[Alignment, Alignment]:
    """Each sequence is (premise, hypothesis), and so is the result.

    [p; s] · [h; s'] is computed as p · h + s · s', whose second part is `term`. The scores are
    unscaled and reach the hundreds, so they need full float32 precision.
    """
    scores = jnp.einsum("bpd,bhd->bph", *keys, precision="highest")
    if term is not None:
        scores += term
    return (
        Alignment(scores, masked_softmax(scores, masks[1][:, None]) @ values[1]),
        Alignment(scores.mT, masked_softmax(scores.mT, masks[0][:, None]) @ values[0]),
    )
