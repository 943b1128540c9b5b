"""Applies process-wide settings for speed, without overriding any that the user has set.

Only the command line applies them. A program that imports nli_jax keeps its settings.
"""

import atexit
import ctypes
import gc
import importlib.metadata
import importlib.util
import os
import platform

from nli_jax.runtime.locations import cache_folder

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # From malloc.h.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_AMPLE_MEMORY_BYTES = 20 * 2**30  # Keeping freed memory raises BERT-base's peak to 17 GB.


def prepare_process() -> None:
    """Applies the device settings and enables the compilation cache, before a model is run."""
    _collect_garbage_rarely()
    tune_for_installed_devices()
    enable_compilation_cache()


def _collect_garbage_rarely() -> None:
    """Spares the seconds that the collector would spend on walking the libraries' objects."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Python would walk them all once more as it exits.


def tune_for_installed_devices() -> None:
    """Applies the GPU or CPU settings, by installed plugin. Call it before JAX uses a device."""
    has_plugin = importlib.util.find_spec("jax_plugins")
    if has_plugin:
        tune_gpu_compiler()
    on_cpu = not has_plugin or os.environ.get("JAX_PLATFORMS") == "cpu"
    if on_cpu and not importlib.util.find_spec("libtpu"):
        _keep_freed_memory()


def tune_gpu_compiler() -> None:
    """Sets the XLA flags that speed up compilation and multi-device training on GPUs."""
    # XLA would try out Triton kernels for each matmul: half a minute for one parser shape.
    set_xla_flag("--xla_gpu_enable_triton_gemm", "false")
    # A layer's gradients are then summed over the devices while the next one's are computed.
    set_xla_flag("--xla_gpu_enable_pipelined_all_reduce", "true")


def ignore_absent_gpu() -> None:
    """Restricts JAX to the CPU if CUDA is its only plugin and there is no NVIDIA driver.

    This happens with the `cards` extra on a laptop, where JAX would start with a long error.
    """
    plugins = importlib.metadata.entry_points(group="jax_plugins").names
    if plugins and all("cuda" in name for name in plugins):
        try:
            ctypes.CDLL("libcuda.so.1")
        except OSError:
            if not importlib.util.find_spec("libtpu"):
                os.environ.setdefault("JAX_PLATFORMS", "cpu")


def keep_to_this_host() -> None:
    """Restricts libtpu to this host's chips, so that it does not wait for a pod's other hosts."""
    if not any(name in os.environ for name in ("TPU_PROCESS_BOUNDS", "TPU_VISIBLE_CHIPS")):
        # The variable's present name, and the older one that a TPU VM may have set to the slice.
        os.environ["TPU_PROCESS_BOUNDS"] = os.environ["TPU_HOST_BOUNDS"] = "1,1,1"


def set_xla_flag(name: str, value: str) -> None:
    """Sets an XLA flag unless the user has set it. XLA reads flags when JAX first uses a device."""
    flags = os.environ.get("XLA_FLAGS", "")
    if name not in flags:
        os.environ["XLA_FLAGS"] = f"{name}={value} {flags}".strip()


def _keep_freed_memory() -> None:
    """Tells glibc not to return freed memory to the system, on a machine with plenty of memory.

    XLA on a CPU frees its temporaries after each step, and fresh pages cost a fifth of a step.
    """
    chosen = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if chosen or platform.libc_ver()[0] != "glibc":
        return
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >= _AMPLE_MEMORY_BYTES:
        # One arena, because the others hold no block above 64 MB.
        for option, value in ((_MMAP_MAX, 0), (_TRIM_THRESHOLD, -1), (_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)


def enable_compilation_cache() -> None:
    """Turns on JAX's persistent compilation cache in the cache folder, unless it is already on."""
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = cache_folder() / "compiled"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return
    if os.access(folder, os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        # Start-up runs dozens of small programs, which together take seconds to compile.
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
