"""Data parallelism: the only module that knows of `pmap` and of devices."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

AXIS = "devices"


def padded_rows(rows: int) -> int:
    """The least number of rows, from `rows` up, that the devices divide."""
    return rows + -rows % jax.local_device_count()


def replicate(tree: Any) -> Any:
    """Puts a whole copy on each device, once, so that no call has to."""
    mesh = jax.sharding.Mesh(np.array(jax.local_devices()), (AXIS,))
    return jax.device_put(tree, jax.NamedSharding(mesh, jax.sharding.PartitionSpec()))


def _split_rows(batch: Any) -> Any:
    count = jax.local_device_count()
    return jax.tree.map(lambda a: a.reshape(count, len(a) // count, *a.shape[1:]), batch)


def parallel_update(update: Callable) -> Callable:
    """Maps `update(state, counters, batch)` over the batch's rows, and donates the state.

    The outputs must be the same on every device; `pmap` does not check that.
    """
    mapped = jax.pmap(update, AXIS, in_axes=(None, None, 0), out_axes=None, donate_argnums=0)
    return lambda state, counters, batch: mapped(state, counters, _split_rows(batch))


def parallel_forward(forward: Callable) -> Callable:
    """Maps `forward(weights, batch)` over the batch's rows, and fetches its output."""
    mapped = jax.pmap(forward, AXIS, in_axes=(None, 0))
    return lambda weights, batch: np.concatenate(np.asarray(mapped(weights, _split_rows(batch))))


def describe() -> str:
    return f"{jax.local_device_count()} x {jax.local_devices()[0].device_kind}"
