"""Lets XLA compile for an NVIDIA GPU on a machine that has none, as `--card` does.

XLA's GPU compiler needs only a description of the GPU. The compiled program cannot run here, but it
shows the memory, kernels and precision that the GPU would use.
"""

import importlib.util
import os
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from nli_jax.runtime.process_settings import tune_gpu_compiler
from parser_port.errors import InputError

_INSTALL = "pip install '.[cards]' in a clone of nli-jax, on Linux"
_JAX_MEMORY_FRACTION = 0.75  # The share of a GPU's memory that JAX takes by default.


class Card(NamedTuple):
    """The hardware specifications of an NVIDIA GPU model that XLA's compiler needs."""

    name: str
    compute_capability: str
    memory_bytes: int
    bytes_per_second: int
    multiprocessors: int
    float32_units: int  # This, `threads` and `shared_bytes` are per multiprocessor.
    threads: int
    shared_bytes: int
    cache_bytes: int
    gigahertz: float

    @property
    def usable_bytes(self) -> int:
        """Returns the GPU memory that JAX would allocate, as set by `XLA_CLIENT_MEM_FRACTION`."""
        names = ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION")
        fraction = next(filter(None, map(os.environ.get, names)), _JAX_MEMORY_FRACTION)
        return int(float(fraction) * self.memory_bytes)

    def target_config(self) -> str:
        """Describes the GPU as XLA's `GpuTargetConfigProto`, in protobuf's text format."""
        major, minor = self.compute_capability.split(".")
        return f"""
            platform_name: "CUDA"
            device_description_str: "{self.name}"
            dnn_version_info {{ major: 9 minor: 12 }}
            runtime_version {{ major: 13 }}
            gpu_device_info {{
                cuda_compute_capability {{ major: {major} minor: {minor} }}
                device_memory_size: {self.memory_bytes}
                memory_bandwidth: {self.bytes_per_second}
                l2_cache_size: {self.cache_bytes}
                clock_rate_ghz: {self.gigahertz}
                core_count: {self.multiprocessors}
                fpus_per_core: {self.float32_units}
                threads_per_core_limit: {self.threads}
                threads_per_block_limit: 1024
                threads_per_warp: 32
                shared_memory_per_core: {self.shared_bytes}
                shared_memory_per_block_optin: {self.shared_bytes - 1024}
                shared_memory_per_block: 49152
                registers_per_core_limit: 65536
                registers_per_block_limit: 65536
                block_dim_limit_x: {2**31 - 1}
                block_dim_limit_y: 65535
                block_dim_limit_z: 65535
            }}"""


# fmt: off
CARDS = {
    "h100": Card("NVIDIA H100 80GB HBM3", "9.0", 84_942_979_072, 3352 * 10**9,
                 132, 128, 2048, 228 * 2**10, 50 * 2**20, 1.98),
    "a100": Card("NVIDIA A100-SXM4-80GB", "8.0", 85_100_068_864, 2039 * 10**9,
                 108, 64, 2048, 164 * 2**10, 40 * 2**20, 1.41),
    "l4": Card("NVIDIA L4", "8.9", 22 * 2**30, 300 * 10**9,  # 24 GB, less error correction.
               58, 128, 1536, 100 * 2**10, 48 * 2**20, 2.04),
}
# fmt: on


def prepare_compiler() -> None:
    """Sets up this process to compile for an absent GPU. Call it before JAX first uses a device."""
    # The plugin registers itself without a driver only if it is not asked to run anything.
    os.environ["JAX_PLATFORMS"] = "cpu"
    tune_gpu_compiler()
    if toolkit := _cuda_toolkit():
        os.environ.setdefault("CUDA_ROOT", str(toolkit))
    import jax

    jax.config.update("jax_platforms", "cpu")


def _cuda_toolkit() -> Path | None:
    """Finds the folder with `ptxas` and libdevice, in NVIDIA's wheels or on the system."""
    wheels = importlib.util.find_spec("nvidia")
    folders = [
        Path(location, name)
        for location in (wheels and wheels.submodule_search_locations) or ()
        for name in ("cu13", "cuda_nvcc")
    ]
    folders += [Path(os.environ[n]) for n in ("CUDA_ROOT", "CUDA_HOME") if n in os.environ]
    folders += [Path(ptxas).resolve().parents[1] for ptxas in [shutil.which("ptxas")] if ptxas]
    folders += [Path("/usr/local/cuda")]
    needed = ("bin/ptxas", "nvvm/libdevice")
    return next((f for f in folders if all((f / name).exists() for name in needed)), None)


def compile_only_devices(card: Card, count: int = 1) -> tuple[Any, ...]:
    """Returns `count` JAX devices of a GPU model, for which programs compile but do not run."""
    from jax.experimental import topologies

    try:
        found = topologies.get_topology_desc(
            platform="cuda", target_config=card.target_config(), topology=f"1x1x{count}"
        )
    except NotImplementedError:
        raise InputError(
            f"Compiling for a GPU needs JAX's CUDA plugin, at the same version as JAX: {_INSTALL}."
        ) from None
    if _cuda_toolkit() is None:
        raise InputError(
            f"Compiling for a GPU needs CUDA's ptxas and libdevice: {_INSTALL}, or set CUDA_HOME."
        )
    return tuple(found.devices)
