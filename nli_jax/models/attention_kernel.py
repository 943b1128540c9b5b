"""Computes both directions of a pair's attention in one Pallas kernel, and gradients in another.

Each program of the grid takes one whole pair, so the attention weights never leave the chip. The
backward pass recomputes them from the scores, which are an output anyway.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

if TYPE_CHECKING:
    from jaxtyping import Array

_Sides = tuple[jax.Array, jax.Array]  # The premise's and the hypothesis's.
_Outputs = tuple[jax.Array, _Sides]  # The scores, and what each sentence attends to.

_VECTOR_MEMORY = 16 * 2**20  # The least that a TPU core gives a kernel, in bytes.
_LANES = 128  # On the chip, a matrix's rows are padded to a multiple of this.


def fits_on_chip(keys: Sequence[Array], values: Sequence[Array]) -> bool:
    """Returns whether such a pair fits a TPU core's memory in the larger, backward kernel."""

    def size(rows: int, columns: int) -> int:
        return 4 * rows * (columns + -columns % _LANES)

    premise, hypothesis = (side.shape[1] for side in keys)
    scores = max(size(premise, hypothesis), size(hypothesis, premise))
    key, value = (size(premise + hypothesis, sides[0].shape[2]) for sides in (keys, values))
    blocks = 3 * scores + 2 * key + 3 * value
    # Inputs and outputs are double-buffered; a third copy allows for the intermediate values.
    return 3 * blocks <= _VECTOR_MEMORY


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def fused_attention(
    interpret: bool, keys: _Sides, values: _Sides, masks: _Sides, term: Array | None
) -> _Outputs:
    """Returns the scores and both sentences' attended values, as `attention.align` defines them."""
    (batch, premise, _), (_, hypothesis, _) = (side.shape for side in keys)
    scores = jax.ShapeDtypeStruct((batch, premise, hypothesis), jnp.float32)
    attended = tuple(
        jax.ShapeDtypeStruct((batch, tokens, other.shape[2]), other.dtype)
        for tokens, other in ((premise, values[1]), (hypothesis, values[0]))
    )
    inputs = (keys, values, _as_rows(masks), term)
    return _for_each_pair(_forward_kernel, inputs, (scores, attended), interpret)


def _forward(
    interpret: bool, keys: _Sides, values: _Sides, masks: _Sides, term: Array | None
) -> tuple[_Outputs, tuple]:
    scores, attended = fused_attention(interpret, keys, values, masks, term)
    return (scores, attended), (keys, values, masks, term, scores)


def _backward(interpret: bool, saved: tuple, cotangents: _Outputs) -> tuple:
    keys, values, masks, term, scores = saved
    inputs = (keys, values, _as_rows(masks), scores, *cotangents)
    d_keys, d_values, d_scores = _for_each_pair(
        _backward_kernel, inputs, (keys, values, scores), interpret
    )
    return d_keys, d_values, None, None if term is None else d_scores.astype(term.dtype)


fused_attention.defvjp(_forward, _backward)


def _forward_kernel(keys: _Sides, values: _Sides, masks: _Sides, term: Array | None) -> _Outputs:
    scores = _matmul(keys[0], keys[1], transposed=True)
    if term is not None:
        scores += term
    return scores, (
        _matmul(_softmax(scores, masks[1]), values[1]),
        _matmul(_softmax(scores.T, masks[0]), values[0]),
    )


def _backward_kernel(
    keys: _Sides, values: _Sides, masks: _Sides, scores: Array, d_scores: Array, d_attended: _Sides
) -> tuple[_Sides, _Sides, Array]:
    def through_attention(scores: Array, side: int, other: int) -> _Sides:
        """Returns the gradients of one sentence's scores and of the other sentence's values."""
        weights = _softmax(scores, masks[other])
        d_weights = _matmul(d_attended[side], values[other], transposed=True)
        centred = d_weights - (weights * d_weights).sum(axis=1, keepdims=True)
        return weights * centred, _matmul(weights.T, d_attended[side])

    d_rows, d_hypothesis = through_attention(scores, 0, 1)
    d_columns, d_premise = through_attention(scores.T, 1, 0)
    d_scores += d_rows + d_columns.T
    d_keys = _matmul(d_scores, keys[1]), _matmul(d_scores.T, keys[0])
    return d_keys, (d_premise, d_hypothesis), d_scores


def _matmul(left: Array, right: Array, *, transposed: bool = False) -> Array:
    """Returns `left @ right` or `left @ right.T`, multiplied in `right`'s dtype, as float32."""
    return jax.lax.dot_general(
        left.astype(right.dtype),
        right,
        (((1,), (int(transposed),)), ((), ())),
        # Explicit, since a caller may have made `highest` the default, and that needs float32.
        precision="highest" if right.dtype == jnp.float32 else "default",
        preferred_element_type=jnp.float32,
    )


def _softmax(scores: Array, mask: Array) -> Array:
    """Computes a masked softmax in operations that Pallas lowers. `mask` is float, [1, keys]."""
    scores = jnp.where(mask > 0, scores, jnp.finfo(scores.dtype).min)
    exponentials = jnp.exp(scores - scores.max(axis=1, keepdims=True))
    return mask * exponentials / exponentials.sum(axis=1, keepdims=True)


def _as_rows(masks: _Sides) -> tuple[Array, ...]:
    """Turns [batch, tokens] masks into float [batch, 1, tokens], as TPU blocks are matrices."""
    return tuple(mask[:, None].astype(jnp.float32) for mask in masks)


def _for_each_pair(function: Callable, inputs: tuple, outputs: tuple, interpret: bool) -> Any:
    """Runs `function` on each pair's matrices. `outputs` gives the results' shapes and dtypes."""

    def kernel(input_refs: tuple, *output_refs: Any) -> None:
        results = function(*jax.tree.map(lambda ref: ref[...], input_refs))
        for ref, result in zip(jax.tree.leaves(output_refs), jax.tree.leaves(results), strict=True):
            ref[...] = result.astype(ref.dtype)

    def one_pair(array: Array) -> pl.BlockSpec:
        return pl.BlockSpec((None, *array.shape[1:]), lambda pair: (pair, 0, 0))

    return pl.pallas_call(
        kernel,
        out_shape=jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), outputs),
        grid=(len(inputs[0][0]),),
        in_specs=[jax.tree.map(one_pair, inputs)],
        out_specs=jax.tree.map(one_pair, outputs),
        compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel",)),
        interpret=interpret,
        name=f"swr_attention{function.__name__}",
    )(inputs)
