"""Attention between two sentences, with the syntactic term of Pang et al.'s Equation 4."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from nli_jax.models.layers import masked_softmax


def similarity(
    premise: Float[Array, "batch premise size"],
    hypothesis: Float[Array, "batch hypothesis size"],
    term: Float[ArrayLike, "batch premise hypothesis"] | None,
) -> Float[Array, "batch premise hypothesis"]:
    """[p; s] · [h; s'] as p · h + s · s', where the second term comes ready-made.

    The scores are unscaled and reach the hundreds, so they need full float32 precision.
    """
    scores = jnp.einsum("bpd,bhd->bph", premise, hypothesis, precision="highest")
    return scores if term is None else scores + term


def align(
    scores: Float[Array, "batch premise hypothesis"],
    premise: Float[Array, "batch premise size"],
    hypothesis: Float[Array, "batch hypothesis size"],
    premise_mask: Bool[Array, "batch premise"],
    hypothesis_mask: Bool[Array, "batch hypothesis"],
) -> tuple[Float[Array, "batch premise size"], Float[Array, "batch hypothesis size"]]:
    """What each premise token attends to in the hypothesis, and the reverse."""
    return (
        masked_softmax(scores, hypothesis_mask[:, None]) @ hypothesis,
        masked_softmax(scores.mT, premise_mask[:, None]) @ premise,
    )
