"""Data parallelism: the only module that knows of `pmap` and of devices."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

AXIS = "devices"


def padded_rows(rows: int) -> int:
    """The least number of rows, from `rows` up, that this host's devices divide."""
    return rows + -rows % jax.local_device_count()


def padded_lengths(buckets: list[int]) -> list[int]:
    """An accelerator pads both sentences to one power of two.

    It runs a word model's step in milliseconds either way, and takes seconds to compile a shape.
    """
    if len(buckets) == 1 or jax.default_backend() == "cpu":
        return buckets
    return [max(32, 1 << (max(buckets) - 1).bit_length())] * len(buckets)


def replicate(tree: Any) -> Any:
    """Puts a whole copy on each of this host's devices, once, so that no call has to."""
    mesh = jax.sharding.Mesh(np.array(jax.local_devices()), (AXIS,))
    return jax.device_put(tree, jax.NamedSharding(mesh, jax.sharding.PartitionSpec()))


def own_rows(batch: Any) -> Any:
    """This host's slice of a batch that all devices divide, with a leading axis of devices."""
    shape = (jax.process_count(), jax.local_device_count(), -1)
    return jax.tree.map(lambda a: a.reshape(*shape, *a.shape[1:])[jax.process_index()], batch)


def total(tree: Any) -> Any:
    """The sum over devices, within `parallel_update`. For one device XLA would copy it all."""
    return jax.lax.psum(tree, AXIS) if jax.device_count() > 1 else tree


def parallel_update(update: Callable) -> Callable:
    """Maps `update(state, counters, batch)` over all hosts' devices, and donates the state.

    The outputs must be the same on every device; `pmap` does not check that.
    """
    mapped = jax.pmap(update, AXIS, in_axes=(None, None, 0), out_axes=None, donate_argnums=0)
    return lambda state, counters, batch: mapped(state, counters, own_rows(batch))


def parallel_forward(forward: Callable) -> Callable:
    """Maps `forward(weights, batch)` over the batch's rows on this host alone, without waiting."""
    local = jax.sharding.Mesh(np.array(jax.local_devices()), (AXIS,))
    whole, by_row = jax.sharding.PartitionSpec(), jax.sharding.PartitionSpec(AXIS)
    specs: dict[str, Any] = {"in_specs": (whole, by_row), "out_specs": by_row, "check_vma": False}
    return jax.jit(jax.shard_map(forward, mesh=local, **specs))  # A pmap would span all hosts.


def training_dtype(setting: str) -> str:
    """`auto` is bfloat16 on TPUs and on GPUs that have it: NVIDIA's from Ampere on."""
    if setting != "auto":
        return setting
    device = jax.local_devices()[0]
    generation = str(getattr(device, "compute_capability", "")).partition(".")[0]
    has_it = device.platform == "tpu" or (generation.isdigit() and int(generation) >= 8)
    return "bfloat16" if has_it else "float32"


def describe() -> str:
    hosts = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    return f"{jax.device_count()} x {jax.local_devices()[0].device_kind}{hosts}"
