"""Compares float32 and bfloat16 matmuls with NumPy."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from parser_port.nn.matmul import matmul


def value_and_gradients(values, kernel, gradient):
    result, pullback = jax.vjp(matmul, values, kernel)
    return result, *pullback(gradient)


@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-5), (jnp.bfloat16, 2**-8)])
@pytest.mark.parametrize("batch", [(), (6,), (3, 6)])
def test_matmul_and_its_gradients_match_numpy_on_rounded_inputs(batch, dtype, tolerance):
    random = np.random.default_rng(0)
    given = [random.normal(size=s).astype("float32") for s in ((*batch, 5), (5, 7), (*batch, 7))]
    found = value_and_gradients(given[0], jnp.asarray(given[1], dtype), given[2])
    values, kernel, gradient = (array.astype(dtype).astype("float64") for array in given)
    assert [array.dtype for array in found] == [jnp.float32, jnp.float32, dtype]
    np.testing.assert_allclose(found[0], values @ kernel, atol=1e-5)
    expected = gradient @ kernel.T, values.reshape(-1, 5).T @ gradient.reshape(-1, 7)
    for actual, exact in zip(found[1:], expected, strict=True):
        np.testing.assert_allclose(np.asarray(actual, "float64"), exact, rtol=tolerance, atol=1e-5)


def test_the_gradients_too_multiply_in_bfloat16_and_sum_in_float32():
    arrays = jnp.ones((6, 5)), jnp.ones((5, 7), jnp.bfloat16), jnp.ones((6, 7))
    text = jax.jit(value_and_gradients).lower(*arrays).as_text()
    types = re.findall(r"dot_general.*x(\w+)>, tensor<\d+x\d+x(\w+)>\) -> .*x(\w+)>", text)
    assert types == [("bf16", "bf16", "f32")] * 3
