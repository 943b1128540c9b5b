"""Turns a device's running out of memory into one line of advice."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterator

from parser_port.errors import InputError

# XLA has no class for it, and words it by the device and by when it was noticed.
_FULL = re.compile("RESOURCE_EXHAUSTED|out of memory", re.IGNORECASE)


@contextlib.contextmanager
def advice_if_out_of_memory(advice: Callable[[], str]) -> Iterator[None]:
    """Raises an `InputError` with `advice()` in place of JAX's error for a full device."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        if isinstance(error, InputError) or not _FULL.search(str(error)):
            raise
        raise InputError(f"The device ran out of memory. {advice()}") from error


@functools.cache
def _first_process() -> int:
    return os.getpid()


def require_unforked() -> None:
    """Call it before JAX computes. A fork copies none of the threads that it would wait for."""
    if _first_process() != os.getpid():
        raise InputError(
            "This process was forked from one that had used JAX, which would hang here. Start "
            "workers with multiprocessing.get_context('spawn'), and load the model in each."
        )
