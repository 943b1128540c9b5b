"""Counts small programs, compiled for an H100, whose right counts are known."""

import jax
import jax.numpy as jnp
import pytest

from benchmarks.accelerator.program_counts import count_program
from nli_jax.runtime.devices import program_memory

SIZE = 512
MATRIX = 4 * SIZE**2  # In bytes.


@pytest.fixture
def compiled(h100):
    def compile_it(function, *shapes, dtype=jnp.float32):
        place = jax.sharding.SingleDeviceSharding(h100)
        arrays = [jax.ShapeDtypeStruct(s, dtype, sharding=place) for s in shapes or [(SIZE, SIZE)]]
        return jax.jit(function).lower(*arrays).compile()

    return compile_it


@pytest.fixture
def count(compiled):
    return lambda *arguments, **options: count_program(compiled(*arguments, **options).as_text())


def test_a_chain_of_elementwise_operations_is_one_kernel(compiled):
    program = compiled(lambda x: jnp.tanh(2 * x) + x)
    counts = count_program(program.as_text())
    assert (counts.kernels, counts.host_waits, counts.matmul_flops) == (1, 0, 0)
    assert counts.bytes_moved == program_memory(program) == 2 * MATRIX


def test_a_slice_reads_only_its_part(count):
    assert count(lambda x: jnp.tanh(x[: SIZE // 4])).bytes_moved == MATRIX / 2


@pytest.mark.parametrize(
    ("dtype", "precision", "passes", "share"),
    [
        (jnp.float32, "highest", 1, 1),
        (jnp.float32, "F32_F32_F32", 1, 1),
        (jnp.float32, "default", 1, 0),
        (jnp.float32, "TF32_TF32_F32_X3", 3, 0),
        (jnp.bfloat16, "highest", 1, 0),
    ],
)
def test_only_full_float32_misses_the_tensor_cores(count, dtype, precision, passes, share):
    shapes = (4, 128, 256), (4, 256, 64)
    counts = count(lambda a, b: jnp.matmul(a, b, precision=precision), *shapes, dtype=dtype)
    assert counts.matmul_flops == passes * 2 * 4 * 128 * 256 * 64
    assert counts.float32_share == share


def test_the_share_is_of_arithmetic_and_not_of_matmuls(count):
    counts = count(lambda x: (jnp.matmul(x[:128], x, precision="highest"), jnp.tanh(x) @ x.T))
    assert counts.float32_share == pytest.approx(1 / 5)


def test_a_loop_of_known_length_counts_each_trip_and_never_waits(count):
    short, long = (
        count(lambda x, n=n: jax.lax.fori_loop(0, n, lambda _, y: jnp.tanh(y @ x), x))
        for n in (10, 30)
    )
    assert (long.host_waits, long.matmul_flops) == (0, 30 * 2 * SIZE**3)
    assert long.kernels - short.kernels == 20 * 3  # The matmul, tanh, and the counter.


def test_a_branch_and_a_loop_of_unknown_length_wait_for_the_host(count):
    def branch(x):
        return jax.lax.cond(x[0, 0] > 0, lambda: x @ x, lambda: x.T @ jnp.tanh(x))

    assert count(branch).host_waits == 1
    assert count(lambda x: jax.lax.while_loop(lambda y: y[0, 0] < 1, branch, x)).host_waits == 2
    assert count(lambda x: jax.lax.fori_loop(0, 5, lambda _, y: branch(y), x)).host_waits == 5
