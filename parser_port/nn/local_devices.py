"""Runs a network on all of this host's devices, each with its share of a batch's rows."""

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
_CALLS_AHEAD = 2


def _mesh(devices: Sequence[Any] | None = None) -> jax.sharding.Mesh:
    return jax.sharding.Mesh(np.array(devices or jax.local_devices()), (AXIS,))


def replicate(tree: Any) -> Any:
    """Puts a whole copy on each device, once, so that no call has to."""
    require_unforked()
    return jax.device_put(tree, jax.NamedSharding(_mesh(), jax.P()))


def distribute(tree: Any) -> Any:
    """Puts an equal slice of the leading axis on each device."""
    return jax.device_put(tree, jax.NamedSharding(_mesh(), jax.P(AXIS)))


@functools.lru_cache(maxsize=16)
def _mapped(
    function: Callable, graph: nnx.GraphDef, precision: str, mesh: jax.sharding.Mesh
) -> Any:
    """Networks of one architecture, such as those of a run's dev scorings, compile once."""

    def forward(state: nnx.State, batch: tuple) -> Any:
        with jax.default_matmul_precision(precision):
            return function(nnx.merge(graph, state), *batch)

    specs: dict[str, Any] = {"in_specs": (jax.P(), jax.P(AXIS)), "out_specs": jax.P(AXIS)}
    # Not a pmap, which would span all hosts.
    return jax.jit(jax.shard_map(forward, mesh=mesh, check_vma=False, **specs))


class Forward:
    """A network's weights on every device, and the matmul precision in which it runs.

    With `targets`, it only compiles, for those devices, and the weights may be shapes alone.
    """

    def __init__(self, network: nnx.Module, precision: str, targets: Sequence[Any] | None = None):
        (graph, state), mesh = nnx.split(network), _mesh(targets)
        if targets:
            whole = jax.NamedSharding(mesh, jax.P())
            state = jax.tree.map(
                lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=whole), state
            )
        self._state = state if targets else replicate(state)
        # Held here too, so that other networks cannot push its programs out of the shared cache.
        self._mapped = functools.cache(lambda function: _mapped(function, graph, precision, mesh))

    def compile(self, function: Callable, batch: tuple) -> Any:
        """Compiles `function(network, *batch)`, which `run` then need not do for this shape."""
        require_unforked()
        return self._mapped(function).lower(self._state, batch).compile()

    def run(
        self, function: Callable, calls: Iterable[T], stack: Callable[[T], tuple]
    ) -> Iterator[tuple[T, Any]]:
        """Yields each call with `function(network, *stack(call))`, as host arrays.

        The devices work on the next calls while the caller reads a result.
        """
        require_unforked()
        compiled = self._mapped(function)
        running: collections.deque[tuple[T, Any]] = collections.deque()

        def finished(leave: int) -> Iterator[tuple[T, Any]]:
            while len(running) > leave:
                call, output = running.popleft()
                yield call, jax.device_get(output)

        for call in calls:
            running.append((call, compiled(self._state, stack(call))))
            yield from finished(leave=_CALLS_AHEAD)
        yield from finished(leave=0)
