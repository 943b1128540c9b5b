"""Compiled programs on disk, so that a second run does not compile again."""

import os

import jax

from nli_jax.data.locations import cache_folder


def keep_compiled_programs() -> None:
    """For the command only: a program that imports nli_jax keeps its own JAX settings."""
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
