"""Matrix products that multiply in the weights' precision and sum in float32.

XLA uses a CPU's bfloat16 instructions only for two row-major bfloat16 factors and a float32 result.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

if TYPE_CHECKING:
    from jaxtyping import Array, Float


def product(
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
    if matrix.dtype == jnp.float32 or jax.default_backend() != "cpu":
        return matrix.T
    # A flat copy, since XLA would otherwise merely relabel the axes.
    return jax.lax.optimization_barrier(matrix.T.ravel()).reshape(matrix.shape[::-1])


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
