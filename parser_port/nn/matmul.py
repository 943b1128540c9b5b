"""Matrix products that multiply in the weights' precision and sum in float32.

XLA uses a CPU's bfloat16 instructions only for two row-major bfloat16 factors and a float32 result.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name

if TYPE_CHECKING:
    from jaxtyping import Array, Float


_KEPT = "saved_for_backward"
# For `jax.checkpoint`: it keeps what `saved_for_backward` marks, and computes the rest again.
KEEP_MARKED = jax.checkpoint_policies.save_only_these_names(_KEPT)


def saved_for_backward(values: Array) -> Array:
    """Marks a matmul's result, after its rounding, as worth keeping for the backward pass."""
    return checkpoint_name(values, _KEPT)


def score_precision() -> str:
    """The matmul precision for attention scores: the one in force, or else full float32.

    JAX's own default would round float32 vectors on an accelerator without being asked.
    """
    return jax.config.jax_default_matmul_precision or "highest"  # type: ignore[attr-defined]


def matmul(
    values: Float[Array, "*batch input"], kernel: Float[Array, "input size"]
) -> Float[Array, "*batch size"]:
    multiply = _summed if kernel.dtype == jnp.float32 else _summed_with_rounded_gradient
    return multiply(values.astype(kernel.dtype), kernel)


def kernel_gradient(
    values: Float[Array, "*batch input"], gradient: Float[Array, "*batch size"], dtype: jnp.dtype
) -> Float[Array, "input size"]:
    values, gradient = (
        part.astype(dtype).reshape(-1, part.shape[-1]) for part in (values, gradient)
    )
    return _summed(transposed(values), gradient).astype(dtype)


def transposed(matrix: Float[Array, "rows columns"]) -> Float[Array, "columns rows"]:
    def copied(matrix: Array) -> Array:  # Flat, since XLA would otherwise merely relabel the axes.
        return jax.lax.optimization_barrier(matrix.T.ravel()).reshape(matrix.shape[::-1])

    if matrix.dtype == jnp.float32:
        return matrix.T
    return jax.lax.platform_dependent(matrix, cpu=copied, default=jnp.transpose)


def _summed(values: Array, kernel: Array) -> Array:
    return jnp.matmul(values, kernel, preferred_element_type=jnp.float32)


def _forward(values: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    return _summed(values, kernel), (values, kernel)


def _backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    """Autodiff would keep the gradient in float32, and so both of these products."""
    values, kernel = saved
    rows = gradient.astype(kernel.dtype).reshape(-1, kernel.shape[1])
    to_values = _summed(rows, transposed(kernel)).reshape(values.shape)
    return to_values.astype(values.dtype), kernel_gradient(values, rows, kernel.dtype)


_summed_with_rounded_gradient = jax.custom_vjp(_summed)
_summed_with_rounded_gradient.defvjp(_forward, _backward)
