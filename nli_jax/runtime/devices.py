"""Data parallelism in training: the only module that knows of `pmap`."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax

from parser_port.errors import InputError
from parser_port.nn.device_profile import DeviceProfile, compute_capability, current_device_profile
from parser_port.nn.local_devices import AXIS

DTYPES = ("auto", "float32", "bfloat16")


class Cluster(NamedTuple):
    """The devices that share a batch, and which of them are this host's.

    `targets` are devices to compile for in place of this machine's own.
    """

    device_profile: DeviceProfile
    hosts: int = 1
    host: int = 0
    local_devices: int = 1
    targets: tuple[Any, ...] | None = None

    @classmethod
    def present(cls) -> Self:
        counts = jax.process_count(), jax.process_index(), jax.local_device_count()
        return cls(current_device_profile(), *counts)

    @classmethod
    def of(cls, targets: tuple[Any, ...]) -> Self:
        return cls(
            current_device_profile(device=targets[0]), local_devices=len(targets), targets=targets
        )

    @property
    def devices(self) -> int:
        return self.hosts * self.local_devices

    def local_rows(self, rows: int) -> slice:
        return slice(self.host * rows // self.hosts, (self.host + 1) * rows // self.hosts)


def count() -> int:
    """The number of all hosts' devices, within `parallel_update`."""
    return jax.lax.axis_size(AXIS)


def total(tree: Any) -> Any:
    """The sum over devices, within `parallel_update`. For one device XLA would copy it all."""
    return jax.lax.psum(tree, AXIS) if count() > 1 else tree


@jax.custom_vjp
def with_total_gradient(weights: Any) -> Any:
    """Returns the weights as they are, and sums their gradient over the devices at that point."""
    return weights


with_total_gradient.defvjp(lambda weights: (weights, None), lambda _, gradient: (total(gradient),))


def parallel_update(update: Callable, targets: tuple[Any, ...] | None = None) -> Any:
    """Maps `update(state, own)` over all hosts' devices, and donates the state.

    `own` has a leading axis of this host's devices. The outputs must be the same on every device;
    `pmap` does not check that.
    """
    return jax.pmap(
        update, AXIS, in_axes=(None, 0), out_axes=None, donate_argnums=0, devices=targets
    )


def program_memory(compiled: Any) -> int:
    """The bytes that the compiler sets aside on each device: arguments, results and scratch."""
    sizes = compiled.memory_analysis()
    results = sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return sizes.argument_size_in_bytes + results + sizes.temp_size_in_bytes


def chosen_dtype(setting: str, device: Any = None) -> str:
    """The precision that a setting stands for on `device`, or else on this machine.

    `auto` is bfloat16 on TPUs and on GPUs that have it: NVIDIA's from Ampere on.
    """
    if setting not in DTYPES:
        raise InputError(f"dtype must be {' or '.join(DTYPES)}, not {setting!r}.")
    if setting != "auto":
        return setting
    device = device or jax.local_devices()[0]
    has_it = device.platform == "tpu" or compute_capability(device) >= 8
    return "bfloat16" if has_it else "float32"


def describe() -> str:
    hosts = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    return f"{jax.device_count()} x {jax.local_devices()[0].device_kind}{hosts}"
