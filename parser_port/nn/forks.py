"""Turns the hang of JAX in a forked child into an error."""

import functools
import os

from parser_port.errors import InputError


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
