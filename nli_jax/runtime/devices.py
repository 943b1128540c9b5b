"""Spreads the training step over devices for data parallelism. No other module uses `pmap`."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax

from parser_port.errors import InputError
from parser_port.nn.device_profile import DeviceProfile, compute_capability, current_device_profile
from parser_port.nn.local_devices import AXIS

DTYPES = ("auto", "float32", "bfloat16")


class Cluster(NamedTuple):
    """The hosts and devices that share each batch, and this host's index among the hosts.

    `targets`, if given, are compile-only devices to use in place of this machine's devices.
    """

    device_profile: DeviceProfile
    hosts: int = 1
    host: int = 0
    local_devices: int = 1
    targets: tuple[Any, ...] | None = None

    @classmethod
    def present(cls) -> Self:
        """Returns the cluster of the hosts and devices that JAX is running on."""
        counts = jax.process_count(), jax.process_index(), jax.local_device_count()
        return cls(current_device_profile(), *counts)

    @classmethod
    def of(cls, targets: tuple[Any, ...]) -> Self:
        """Returns a cluster of one host that has the compile-only devices `targets`."""
        profile = current_device_profile(device=targets[0])
        return cls(profile, local_devices=len(targets), targets=targets)

    @property
    def devices(self) -> int:
        return self.hosts * self.local_devices

    def local_rows(self, rows: int) -> slice:
        """Returns this host's slice of a global batch of `rows` rows."""
        return slice(self.host * rows // self.hosts, (self.host + 1) * rows // self.hosts)


def count() -> int:
    """Returns the number of devices on all hosts. It works only inside `parallel_update`."""
    return jax.lax.axis_size(AXIS)


def total(tree: Any) -> Any:
    """Sums a pytree over devices inside `parallel_update`. One device skips psum, which copies."""
    return jax.lax.psum(tree, AXIS) if count() > 1 else tree


@jax.custom_vjp
def with_summed_gradient(weights: Any) -> Any:
    """Returns the weights unchanged, and sums their gradient over devices in the backward pass."""
    return weights


with_summed_gradient.defvjp(lambda weights: (weights, None), lambda _, gradient: (total(gradient),))


def parallel_update(update: Callable, targets: tuple[Any, ...] | None = None) -> Any:
    """Maps `update(state, inputs)` over all hosts' devices with `pmap`, and donates the state.

    `inputs` has a leading axis of this host's devices. The outputs must be the same on every
    device, which `pmap` does not check.
    """
    return jax.pmap(
        update, AXIS, in_axes=(None, 0), out_axes=None, donate_argnums=0, devices=targets
    )


def program_memory(compiled: Any) -> int:
    """Returns a compiled program's bytes per device, for its arguments, results and temporaries."""
    sizes = compiled.memory_analysis()
    results = sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return sizes.argument_size_in_bytes + results + sizes.temp_size_in_bytes


def chosen_dtype(setting: str, device: Any = None) -> str:
    """Returns "float32" or "bfloat16" for a dtype setting, on `device` or on this machine.

    `auto` means bfloat16 on TPUs and on NVIDIA GPUs from Ampere on, and float32 elsewhere.
    """
    if setting not in DTYPES:
        raise InputError(f"dtype must be {' or '.join(DTYPES)}, not {setting!r}.")
    if setting != "auto":
        return setting
    device = device or jax.local_devices()[0]
    has_bfloat16 = device.platform == "tpu" or compute_capability(device) >= 8
    return "bfloat16" if has_bfloat16 else "float32"


def describe() -> str:
    """Returns a description of all devices, such as "4 x cpu on 2 hosts"."""
    hosts = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    return f"{jax.device_count()} x {jax.local_devices()[0].device_kind}{hosts}"
