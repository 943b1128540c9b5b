"""Describes the code and the machine that made a run, without naming any local path."""

import contextlib
import os
import platform
import re
import subprocess
from importlib.metadata import version
from pathlib import Path

_CLONE = Path(__file__).parents[2]


def code_version() -> str:
    """Returns the git commit, with `-dirty` if the code has changed, or else the release."""

    def git(*words: str) -> str:
        output = subprocess.run(["git", *words], cwd=_CLONE, capture_output=True, check=True)
        return output.stdout.decode().strip()

    if (_CLONE / ".git").exists():
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            changed = git("status", "--porcelain", "--", "nli_jax", "parser_port", "configs")
            return git("rev-parse", "HEAD") + ("-dirty" if changed else "")
    with contextlib.suppress(ImportError):
        return f"release {version('nli-jax')}"
    return "unknown"


def host() -> str:
    """Describes the CPU and JAX's version. Querying the accelerator would take it from the run."""
    cpuinfo = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = "1 core" if cores == 1 else f"{cores} cores"
    return f"{count} of {name[1] if name else platform.machine()}; JAX {version('jax')}"
