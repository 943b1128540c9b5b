"""Computes attention between two sentences, with +SA's bias (Equation 4 of Pang et al., 2019)."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx

from nli_jax.models import flash_attention
from nli_jax.models.fusion import Fusion
from nli_jax.models.inputs import Syntax
from nli_jax.models.layers import masked_softmax
from parser_port.nn.device_profile import KernelLimits
from parser_port.nn.matmul import score_precision

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float


class SyntacticTerm(nnx.Module):
    """Returns +SA's attention bias, `syntax.term`, times a fixed or learned scale, or else None."""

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
    """Holds one sentence's scores for the other's tokens, and the values that it attends to."""

    scores: Float[Array, "batch tokens other_tokens"]
    attended: Float[Array, "batch tokens size"]


def align(
    keys: Sequence[Float[Array, "batch _ key_size"]],
    values: Sequence[Float[Array, "batch _ size"]],
    masks: Sequence[Bool[Array, "batch _"]],
    term: Float[Array, "batch premise hypothesis"] | None,
) -> tuple[Alignment, Alignment]:
    """Lets the premise and the hypothesis attend to each other, and returns an `Alignment` each.

    `keys`, `values`, `masks` and the result are each (premise, hypothesis). The scores are `keys[0]
    · keys[1] + term`, where `term` is +SA's bias, s · s' in [p; s] · [h; s']. They are unscaled and
    reach the hundreds, so they and their softmax are float32 whatever the keys are. The attended
    vectors have the values' dtype.
    """
    return _both_views(*_with_xla(keys, values, masks, term))


def align_with_pallas(
    keys: Sequence[Array], values: Sequence[Array], masks: Sequence[Array], term: Array | None
) -> tuple[Alignment, Alignment]:
    """Computes `align` in one Pallas kernel, compiled on a TPU and interpreted on a CPU.

    Other devices, and pairs too large for the kernel, get the XLA form. The choice is made when
    the program is lowered, so a model runs on any machine.
    """
    from nli_jax.models.attention_kernel import fits_on_chip, fused_attention

    if not fits_on_chip(keys, values):
        return align(keys, values, masks, term)
    return _both_views(
        *jax.lax.platform_dependent(
            *(tuple(keys), tuple(values), tuple(masks), term),
            tpu=functools.partial(fused_attention, False),
            cpu=functools.partial(fused_attention, True),
            default=_with_xla,
        )
    )


def align_on_gpu(
    keys: Sequence[Float[Array, "batch _ key_size"]],
    values: Sequence[Float[Array, "batch _ size"]],
    masks: Sequence[Bool[Array, "batch _"]],
    term: Float[Array, "batch premise hypothesis"] | None,
    *,
    limits: KernelLimits,
) -> tuple[Alignment, Alignment]:
    """Computes `align` with the fused GPU kernel, if both sentences are within its `limits`.

    The scores are still in the result, but XLA computes them only for a model that reads them.
    """

    def attend(side: int, other: int, bias: Array | None) -> Array:
        query, key, value = (array[:, None] for array in (keys[side], keys[other], values[other]))
        mask, bias = masks[other][:, None, None], None if bias is None else bias[:, None]
        attended = flash_attention.attend(query, key, value, mask, bias, scale=1.0)
        return (attended * mask.any(axis=-1, keepdims=True))[:, 0]

    (scores, attended), arrays = _with_xla(keys, values, masks, term), (*keys, *values)
    if all(a.dtype == keys[0].dtype and flash_attention.supports(a, limits) for a in arrays):
        attended = attend(0, 1, term), attend(1, 0, None if term is None else term.mT)
    return _both_views(scores, attended)


KERNELS = {"xla": align, "pallas": align_with_pallas}


def _with_xla(
    keys: Sequence[Array], values: Sequence[Array], masks: Sequence[Array], term: Array | None
) -> tuple[Array, tuple[Array, Array]]:
    scores = jnp.einsum(
        "bpd,bhd->bph", *keys, precision=score_precision(), preferred_element_type=jnp.float32
    )
    if term is not None:
        scores += term

    def attend(scores: Array, other: int) -> Array:
        weights = masked_softmax(scores, masks[other][:, None])
        return weights.astype(values[other].dtype) @ values[other]

    return scores, (attend(scores, 1), attend(scores.mT, 0))


def _both_views(scores: Array, attended: Sequence[Array]) -> tuple[Alignment, Alignment]:
    return Alignment(scores, attended[0]), Alignment(scores.mT, attended[1])
