"""Measures the ceiling on a step's speed: the FLOP/s of a large matmul on all local devices."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness.timing import Timer
from parser_port.nn.local_devices import distribute, replicate

_CPU_SIZE, _ACCELERATOR_SIZE = 2048, 8192


class Ceiling(Timer):
    """A timer of a large square matmul, whose rounds alternate with a training step's."""

    def __init__(self, dtype: str):
        super().__init__(self._multiply)
        self._size = _CPU_SIZE if jax.default_backend() == "cpu" else _ACCELERATOR_SIZE
        self._matmul = jax.jit(functools.partial(jnp.matmul, precision="highest"))
        values = np.random.default_rng(0).standard_normal((self._size, self._size), np.float32)
        matrix = values.astype(jnp.dtype(dtype))
        rows = np.tile(matrix, (jax.local_device_count(), 1))
        self._operands = distribute(rows), replicate(matrix)

    def _multiply(self, passes: int) -> None:
        last = None
        for _ in range(passes):  # At most two are in flight, since each holds its result's memory.
            previous, last = last, self._matmul(*self._operands)
            jax.block_until_ready(previous)
        jax.block_until_ready(last)

    @property
    def flops_per_second(self) -> float:
        """Returns the FLOP/s of the fastest round, since noise only ever slows a matmul down."""
        return jax.local_device_count() * 2 * self._size**3 / min(self.rounds)
