"""Runs a network on all of this host's devices, splitting each batch's rows between them."""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from flax import nnx

from parser_port.nn.device_errors import require_unforked

T = TypeVar("T")
AXIS = "devices"
_BATCHES_AHEAD = 2


def _mesh(devices: Sequence[Any] | None = None) -> jax.sharding.Mesh:
    return jax.sharding.Mesh(np.array(devices or jax.local_devices()), (AXIS,))


def replicate(tree: Any) -> Any:
    """Copies a pytree to every local device, so that later dispatches need not transfer it."""
    require_unforked()
    return jax.device_put(tree, jax.NamedSharding(_mesh(), jax.P()))


def distribute(tree: Any) -> Any:
    """Shards a pytree's arrays along their first axis, equally across the local devices."""
    return jax.device_put(tree, jax.NamedSharding(_mesh(), jax.P(AXIS)))


@functools.lru_cache(maxsize=16)
def _mapped(
    function: Callable, graph: nnx.GraphDef, precision: str, mesh: jax.sharding.Mesh
) -> Any:
    """Jits `function` across `mesh`. The cache lets networks of one architecture compile once."""

    def forward(state: nnx.State, batch: tuple) -> Any:
        with jax.default_matmul_precision(precision):
            return function(nnx.merge(graph, state), *batch)

    specs: dict[str, Any] = {"in_specs": (jax.P(), jax.P(AXIS)), "out_specs": jax.P(AXIS)}
    # Not a pmap, which would span all hosts.
    return jax.jit(jax.shard_map(forward, mesh=mesh, check_vma=False, **specs))


class Forward:
    """Runs a network's forward pass on all local devices, at a given matmul precision.

    Given `targets`, it can only compile for those devices, and the weights may be abstract.
    """

    def __init__(self, network: nnx.Module, precision: str, targets: Sequence[Any] | None = None):
        (graph, state), mesh = nnx.split(network), _mesh(targets)
        if targets:
            replicated = jax.NamedSharding(mesh, jax.P())
            state = jax.tree.map(
                lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=replicated), state
            )
        self._state = state if targets else replicate(state)
        # Held here too, so that other networks cannot push its programs out of the shared cache.
        self._mapped = functools.cache(lambda function: _mapped(function, graph, precision, mesh))

    def compile(self, function: Callable, batch: tuple) -> Any:
        """Compiles `function(network, *batch)` for this batch's shape, ahead of `run`."""
        require_unforked()
        return self._mapped(function).lower(self._state, batch).compile()

    def run(
        self, function: Callable, batches: Iterable[T], stack: Callable[[T], tuple]
    ) -> Iterator[tuple[T, Any]]:
        """Yields each batch with the result of `function(network, *stack(batch))`, on the host.

        The devices work on the next batches while the caller reads a result.
        """
        require_unforked()
        compiled = self._mapped(function)
        running: collections.deque[tuple[T, Any]] = collections.deque()
        for batch in batches:
            running.append((batch, compiled(self._state, stack(batch))))
            if len(running) > _BATCHES_AHEAD:
                oldest, output = running.popleft()
                yield oldest, jax.device_get(output)
        for batch, output in running:
            yield batch, jax.device_get(output)
