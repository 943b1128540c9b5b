"""Computes multi-head attention for every transformer, in XLA operations or one fused kernel."""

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

# Past LONG_PAIR tokens, queries run in blocks: at 8,192 tokens, a layer's scores take 3 GB.
LONG_PAIR, QUERY_BLOCK = 1024, 512


class Bias(NamedTuple):
    """Holds an attention bias, `term`, and the weight by which each head multiplies it."""

    term: Float[Array, "batch tokens tokens"]
    weights: Float[Array, "*layers heads"]


class Context(NamedTuple):
    """Holds what a transformer layer gets beside its states.

    `shared` is any input that is the same for all layers, and `per_layer` any input that differs.
    `fused` is set on a device that has the fused attention kernel.
    """

    packing: Packing
    bias: Bias | None = None
    shared: Any = None
    per_layer: Any = None
    fused: KernelLimits | None = None


def split_heads(
    values: Float[Array, "batch tokens size"], heads: int
) -> Float[Array, "batch heads tokens head_size"]:
    return values.reshape(*values.shape[:2], heads, -1).swapaxes(1, 2)


def attend(
    query: Float[Array, "batch heads rows head_size"],
    key: Float[Array, "batch heads tokens head_size"],
    value: Float[Array, "batch heads tokens head_size"],
    context: Context,
    sizes: Any,
    rngs: nnx.Rngs | None,
    *,
    scale: float | None = None,
    position_scores: Float[Array, "batch heads rows tokens"] | None = None,
    window: tuple[ArrayLike, ArrayLike] | None = None,
) -> Float[Array, "batch rows size"]:
    """Attends to the non-padding tokens, with dropout, and concatenates the heads' results.

    A score is `scale * (query · key + position_scores)` plus the context's bias, in float32. With a
    `window`, a query sees at most `window[0]` tokens before it and `window[1]` after it.
    """
    (_, heads, rows, size), length = query.shape, key.shape[2]
    packing, scale = context.packing, scale or size**-0.5
    mask, rate = packing.mask[:, None, None], sizes.attention_probs_dropout_prob
    dropout_key = rngs.dropout() if rngs is not None and rate else None

    def bias_and_kept(start: Any, count: int) -> tuple[Array | None, Array | None]:
        """Returns the attention bias and the dropout mask of `count` queries from `start`."""

        def sliced(array: Array, axis: int) -> Array:
            return jax.lax.dynamic_slice_in_dim(array, start, count, axis)

        biases = [] if position_scores is None else [scale * sliced(position_scores, 2)]
        if context.bias is not None:
            term, head_weights = context.bias
            biases.append(head_weights[:, None, None] * sliced(term, 1)[:, None])
        bias = sum(biases[1:], biases[0]) if biases else None
        if dropout_key is None:
            return bias, None
        places = heads * sliced(packing.rows, 1)[:, None] + jnp.arange(heads)[:, None]
        return bias, dropout_mask(dropout_key, rate, places, length, sizes.max_pieces)

    def with_xla(query: Array, start: Any) -> Array:
        bias, kept = bias_and_kept(start, query.shape[2])
        scores = scale * jnp.matmul(
            query, key.mT, precision=score_precision(), preferred_element_type=jnp.float32
        )
        positions = start + jnp.arange(query.shape[2])
        allowed = mask & flash_attention.window_mask(window, positions, length)
        weights = masked_softmax(scores if bias is None else scores + bias, allowed)
        weights = weights if kept is None else jnp.where(kept, weights / (1 - rate), 0)
        return weights.astype(value.dtype) @ value

    if flash_attention.supports(query, context.fused):
        bias, kept = bias_and_kept(0, rows)
        bias = None if bias is None else bias.astype(query.dtype)  # The kernel adds it in float32.
        attended = flash_attention.attend(query, key, value, mask, bias, scale, window, kept)
        attended = attended if kept is None else attended / (1 - rate)
    elif rows <= LONG_PAIR:
        attended = with_xla(query, 0)
    else:
        block = math.gcd(rows, QUERY_BLOCK)
        blocks = jnp.moveaxis(query.reshape(-1, heads, rows // block, block, size), 2, 0)
        # Each block's scores are recomputed for the gradient, so only one block is held at a time.
        run = jax.checkpoint(lambda both: with_xla(*both), prevent_cse=False)
        attended = jax.lax.map(run, (blocks, jnp.arange(0, rows, block)))
        attended = jnp.moveaxis(attended, 0, 2).reshape(query.shape)
    return saved_for_backward(attended.swapaxes(1, 2).reshape(-1, rows, heads * size))
