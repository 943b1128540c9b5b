"""The ceiling of a step's arithmetic: the rate of a large matrix product on all local devices."""

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness.timing import Task
from parser_port.nn.local_devices import distribute, replicate

_SIZES = {"cpu": 2048}
_ACCELERATOR_SIZE = 8192


class Ceiling:
    """Its rounds alternate with a step's, and the fastest counts.

    Noise only ever slows a product, and a ceiling from one slow moment can lie below the step.
    """

    def __init__(self, dtype: str):
        self._dtype, self._size = dtype, _SIZES.get(jax.default_backend(), _ACCELERATOR_SIZE)
        self._product = jax.jit(lambda left, right: jnp.matmul(left, right, precision="highest"))
        self._factors: tuple = ()
        self.task = Task(self._run)

    def _run(self, passes: int) -> None:
        if not self._factors:  # Only now, so that a step's peak memory can be read before.
            values = np.random.default_rng(0).standard_normal((self._size,) * 2, np.float32)
            matrix = values.astype(jnp.dtype(self._dtype))
            rows = np.tile(matrix, (jax.local_device_count(), 1))
            self._factors = distribute(rows), replicate(matrix)
        last = None
        for _ in range(passes):  # Two at most are under way, since each holds its result's memory.
            before, last = last, self._product(*self._factors)
            jax.block_until_ready(before)
        jax.block_until_ready(last)

    @property
    def flops_per_second(self) -> float:
        return jax.local_device_count() * 2 * self._size**3 / min(self.task.rounds)
