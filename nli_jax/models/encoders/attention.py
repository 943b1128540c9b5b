"""Multi-head attention for every transformer: in XLA's own operations, or as one fused kernel."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx

from nli_jax.models import flash_attention
from nli_jax.models.layers import masked_softmax
from parser_port.nn.device_profile import KernelLimits
from parser_port.nn.dropout import dropout_mask
from parser_port.nn.matmul import saved_for_backward, score_precision
from parser_port.nn.packing import Packing

if TYPE_CHECKING:
    from jaxtyping import Array, ArrayLike, Float

# Beyond so many pieces, the queries take turns in blocks: at 8,192, a layer's scores are 3 GB.
LONG_PAIR, QUERY_BLOCK = 1024, 512


class Bias(NamedTuple):
    """A term that joins the attention scores, with a weight for each head."""

    term: Float[Array, "batch pieces pieces"]
    weights: Float[Array, "*layers heads"]


class Context(NamedTuple):
    """What a layer gets beside its states.

    `shared` is the same for all layers, and `own` is not. `fused` is set on a device that has
    the fused kernel.
    """

    packing: Packing
    bias: Bias | None = None
    shared: Any = None
    own: Any = None
    fused: KernelLimits | None = None


def by_head(
    values: Float[Array, "batch pieces size"], heads: int
) -> Float[Array, "batch heads pieces head_size"]:
    return values.reshape(*values.shape[:2], heads, -1).swapaxes(1, 2)


def attend(
    query: Float[Array, "batch heads rows head_size"],
    key: Float[Array, "batch heads pieces head_size"],
    value: Float[Array, "batch heads pieces head_size"],
    context: Context,
    sizes: Any,
    rngs: nnx.Rngs | None,
    *,
    scale: float | None = None,
    position_scores: Float[Array, "batch heads rows pieces"] | None = None,
    window: tuple[ArrayLike, ArrayLike] | None = None,
) -> Float[Array, "batch rows size"]:
    """Attends to the real pieces, with dropout, and returns the heads' results side by side.

    A score is `scale * (query · key + position_scores)` plus the context's bias, in float32. With
    a `window`, a query sees only so many pieces before it and after it.
    """
    (_, heads, rows, size), length = query.shape, key.shape[2]
    packing, scale = context.packing, scale or size**-0.5
    mask, rate = packing.mask[:, None, None], sizes.attention_probs_dropout_prob
    dropout_key = rngs.dropout() if rngs is not None and rate else None

    def bias_and_kept(start: Any, count: int) -> tuple[Array | None, Array | None]:
        """Returns what joins the scores of `count` queries, and which of them dropout keeps."""

        def cut(array: Array, axis: int) -> Array:
            return jax.lax.dynamic_slice_in_dim(array, start, count, axis)

        terms = [] if position_scores is None else [scale * cut(position_scores, 2)]
        if context.bias is not None:
            terms.append(context.bias.weights[:, None, None] * cut(context.bias.term, 1)[:, None])
        bias = sum(terms[1:], terms[0]) if terms else None
        if dropout_key is None:
            return bias, None
        places = heads * cut(packing.rows, 1)[:, None] + jnp.arange(heads)[:, None]
        return bias, dropout_mask(dropout_key, rate, places, length, sizes.max_pieces)

    def with_xla(query: Array, start: Any) -> Array:
        bias, kept = bias_and_kept(start, query.shape[2])
        scores = scale * jnp.matmul(
            query, key.mT, precision=score_precision(), preferred_element_type=jnp.float32
        )
        allowed = mask & flash_attention.within(window, start + jnp.arange(query.shape[2]), length)
        weights = masked_softmax(scores if bias is None else scores + bias, allowed)
        weights = weights if kept is None else jnp.where(kept, weights / (1 - rate), 0)
        return weights.astype(value.dtype) @ value

    if flash_attention.suits(query, context.fused):
        bias, kept = bias_and_kept(0, rows)
        bias = None if bias is None else bias.astype(query.dtype)  # The kernel adds it in float32.
        attended = flash_attention.attend(query, key, value, mask, bias, scale, window, kept)
        attended = attended if kept is None else attended / (1 - rate)
    elif rows <= LONG_PAIR:
        attended = with_xla(query, 0)
    else:
        block = math.gcd(rows, QUERY_BLOCK)
        blocks = jnp.moveaxis(query.reshape(-1, heads, rows // block, block, size), 2, 0)
        # Each block's scores are made again for the gradient, so one block's are held at a time.
        run = jax.checkpoint(lambda both: with_xla(*both), prevent_cse=False)
        attended = jax.lax.map(run, (blocks, jnp.arange(0, rows, block)))
        attended = jnp.moveaxis(attended, 0, 2).reshape(query.shape)
    return saved_for_backward(attended.swapaxes(1, 2).reshape(-1, rows, heads * size))
