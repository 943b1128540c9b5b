"""Locks a workdir in a bucket, which has no file locks, by renewing a lease file."""

import contextlib
import functools
import itertools
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from nli_jax.runtime.buckets import storage_errors
from parser_port.errors import InputError

logger = logging.getLogger(__name__)
RENEWAL_SECONDS = 10.0
_MISSED_RENEWALS = 3  # After this many, the holder counts as dead. No clocks are compared.


@contextlib.contextmanager
def lease(file: Any, refusal: str) -> Iterator[Callable[[], None]]:
    """Holds the lock `file`, or raises InputError with the message `refusal` if another run does.

    Yields a check to call before each write, since a run that was paused may have lost the lock.
    """
    owner, released = uuid.uuid4().hex, threading.Event()
    file_access = threading.Lock()  # A read during our own write could find the file empty.

    def read() -> str:
        return file.read_text() if file.exists() else ""

    def write(renewal: int) -> None:
        # Storage libraries cache a file's size, so the content always has the same length.
        file.write_text(f"{owner} {renewal:012}")

    def confirm(then: Callable[[], None] = lambda: None) -> None:
        with file_access, storage_errors(file):
            if not read().startswith(owner):
                raise InputError(f"{refusal} It has taken over the lock, so this one stops.")
            then()

    def renew() -> None:
        for renewal in itertools.count(1):
            if released.wait(RENEWAL_SECONDS):
                return
            with contextlib.suppress(InputError):  # The next renewal may succeed.
                confirm(then=functools.partial(write, renewal))

    with storage_errors(file.parent):
        if found := read():
            logger.info("Waiting to see whether the run that locked %s is alive.", file.parent)
            for _ in range(_MISSED_RENEWALS):
                time.sleep(RENEWAL_SECONDS)
                if read() not in (found, ""):
                    raise InputError(refusal)
        write(0)
    time.sleep(RENEWAL_SECONDS / 10)  # Of two runs that start together, the later write wins.
    confirm()
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield confirm
    finally:
        released.set()
        renewer.join()
        with contextlib.suppress(InputError):
            confirm(then=file.unlink)
