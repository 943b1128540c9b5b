"""Matmuls that multiply in the weights' precision and accumulate in float32.

XLA uses a CPU's bfloat16 instructions only for two row-major bfloat16 factors and a float32 result.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name

if TYPE_CHECKING:
    from jaxtyping import Array, Float


_SAVED_NAME = "saved_for_backward"
# A `jax.checkpoint` policy that saves what `saved_for_backward` marks, and recomputes the rest.
KEEP_MARKED = jax.checkpoint_policies.save_only_these_names(_SAVED_NAME)


def saved_for_backward(values: Array) -> Array:
    """Marks a rounded matmul result to be saved for the backward pass instead of recomputed."""
    return checkpoint_name(values, _SAVED_NAME)


def score_precision() -> str:
    """Returns the matmul precision for attention scores: the configured one, or full float32.

    JAX's default would silently round float32 inputs on an accelerator.
    """
    return jax.config.jax_default_matmul_precision or "highest"  # type: ignore[attr-defined]


def matmul(
    values: Float[Array, "*batch input"], kernel: Float[Array, "input size"]
) -> Float[Array, "*batch size"]:
    """Returns `values @ kernel` in float32, after casting `values` to the kernel's dtype."""
    multiply = _dot if kernel.dtype == jnp.float32 else _dot_with_rounded_gradient
    return multiply(values.astype(kernel.dtype), kernel)


def kernel_gradient(
    values: Float[Array, "*batch input"], gradient: Float[Array, "*batch size"], dtype: jnp.dtype
) -> Float[Array, "input size"]:
    """Returns a matmul's gradient for its kernel, given its input and its output's gradient."""
    values, gradient = (
        part.astype(dtype).reshape(-1, part.shape[-1]) for part in (values, gradient)
    )
    return _dot(transposed(values), gradient).astype(dtype)


def transposed(matrix: Float[Array, "rows columns"]) -> Float[Array, "columns rows"]:
    """Transposes a matrix. On a CPU, a bfloat16 result is copied so that it is row-major."""

    def copied(matrix: Array) -> Array:  # Flattening stops XLA from merely relabelling the axes.
        return jax.lax.optimization_barrier(matrix.T.ravel()).reshape(matrix.shape[::-1])

    if matrix.dtype == jnp.float32:
        return matrix.T
    return jax.lax.platform_dependent(matrix, cpu=copied, default=jnp.transpose)


def _dot(values: Array, kernel: Array) -> Array:
    return jnp.matmul(values, kernel, preferred_element_type=jnp.float32)


def _forward(values: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    return _dot(values, kernel), (values, kernel)


def _backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    """Computes both gradients in the kernel's precision, where autodiff would use float32."""
    values, kernel = saved
    rows = gradient.astype(kernel.dtype).reshape(-1, kernel.shape[1])
    to_values = _dot(rows, transposed(kernel)).reshape(values.shape)
    return to_values.astype(values.dtype), kernel_gradient(values, rows, kernel.dtype)


_dot_with_rounded_gradient = jax.custom_vjp(_dot)
_dot_with_rounded_gradient.defvjp(_forward, _backward)
