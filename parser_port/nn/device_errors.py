"""Raises readable errors where JAX would fail obscurely: out of memory, or after a fork."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterator

from parser_port.errors import InputError

# XLA has no exception class for this, and its wording varies with the device and the operation.
_OUT_OF_MEMORY = re.compile("RESOURCE_EXHAUSTED|out of memory", re.IGNORECASE)


@contextlib.contextmanager
def advice_if_out_of_memory(advice: Callable[[], str]) -> Iterator[None]:
    """Replaces JAX's out-of-memory error with an InputError that ends with `advice()`."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        if isinstance(error, InputError) or not _OUT_OF_MEMORY.search(str(error)):
            raise
        raise InputError(f"The device ran out of memory. {advice()}") from error


@functools.cache
def _first_pid() -> int:
    return os.getpid()


def require_unforked() -> None:
    """Raises InputError if this process was forked from one that had called this function.

    Call this before computing with JAX, which would wait forever for threads that a fork lacks.
    """
    if _first_pid() != os.getpid():
        raise InputError(
            "This process was forked from one that had used JAX, which would hang here. Start "
            "workers with multiprocessing.get_context('spawn'), and load the model in each."
        )
