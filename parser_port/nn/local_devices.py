"""Runs a network on all of this host's devices, each with its share of a batch's rows."""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np
from flax import nnx

from parser_port.nn.forks import require_unforked

T = TypeVar("T")
AXIS = "devices"
_CALLS_AHEAD = 2


def _mesh() -> jax.sharding.Mesh:
    return jax.sharding.Mesh(np.array(jax.local_devices()), (AXIS,))


def replicate(tree: Any) -> Any:
    """Puts a whole copy on each device, once, so that no call has to."""
    require_unforked()
    return jax.device_put(tree, jax.NamedSharding(_mesh(), jax.P()))


def distribute(tree: Any) -> Any:
    """Puts an equal slice of the leading axis on each device."""
    return jax.device_put(tree, jax.NamedSharding(_mesh(), jax.P(AXIS)))


@functools.lru_cache(maxsize=16)
def _compiled(function: Callable, graph: nnx.GraphDef) -> Callable:
    """Networks of one architecture, such as those of a run's dev scorings, compile once."""

    def forward(state: nnx.State, batch: tuple) -> Any:
        # Accelerators round float32 products by default, and a score should not depend on one.
        with jax.default_matmul_precision("highest"):
            return function(nnx.merge(graph, state), *batch)

    specs: dict[str, Any] = {"in_specs": (jax.P(), jax.P(AXIS)), "out_specs": jax.P(AXIS)}
    # Not a pmap, which would span all hosts.
    return jax.jit(jax.shard_map(forward, mesh=_mesh(), check_vma=False, **specs))


class Forward:
    """A network's weights on every device."""

    def __init__(self, network: nnx.Module):
        self._graph, state = nnx.split(network)
        self._state = replicate(state)

    def run(
        self, function: Callable, calls: Iterable[T], stack: Callable[[T], tuple]
    ) -> Iterator[tuple[T, Any]]:
        """Yields each call with `function(network, *stack(call))`, as host arrays.

        The devices work on the next calls while the caller reads a result.
        """
        require_unforked()
        compiled = _compiled(function, self._graph)
        running: collections.deque[tuple[T, Any]] = collections.deque()

        def finished(leave: int) -> Iterator[tuple[T, Any]]:
            while len(running) > leave:
                call, output = running.popleft()
                yield call, jax.device_get(output)

        for call in calls:
            running.append((call, compiled(self._state, stack(call))))
            yield from finished(leave=_CALLS_AHEAD)
        yield from finished(leave=0)
