"""Has glibc keep freed memory, since XLA on a CPU frees and allocates its scratch at every step."""

import ctypes
import importlib.util
import os
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # From malloc.h.


def keep_freed_memory() -> None:
    """Fresh pages cost up to a fifth of a step. The user's own malloc settings come first."""
    chosen = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    # Asking JAX for its devices would start threads, and with them more arenas.
    accelerated = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
    if platform.libc_ver()[0] == "glibc" and not (chosen or accelerated):
        # One arena, because the others hold no block above 64 MB.
        for option, value in ((_MMAP_MAX, 0), (_TRIM_THRESHOLD, -1), (_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)
