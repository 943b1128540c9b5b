"""Makes Ctrl-C end the command, even where a library swallows the exception."""

import _thread
import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

_REPEAT_SECONDS = 0.2


def _is_unwinding() -> bool:
    """Returns whether a KeyboardInterrupt is being handled, or caused the current exception."""
    error = sys.exception()
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


@contextlib.contextmanager
def insistent_interrupts() -> Iterator[None]:
    """After Ctrl-C, keeps raising KeyboardInterrupt until the exception leaves the block.

    Python drops a KeyboardInterrupt that is raised in a destructor or in JAX's garbage-collection
    callback, and an import may catch it or turn it into another error.
    """
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    pressed = repeated = False
    ended = threading.Event()

    def repeat() -> None:
        nonlocal repeated
        while not ended.wait(_REPEAT_SECONDS):
            repeated = True
            _thread.interrupt_main()

    repeater = threading.Thread(target=repeat, daemon=True)

    def receive(*_: object) -> None:
        nonlocal pressed, repeated
        is_repeat, repeated = repeated, False
        if not pressed:
            pressed = True
            repeater.start()
        if not (is_repeat and (ended.is_set() or _is_unwinding())):  # Lets clean-up finish.
            raise KeyboardInterrupt

    def report(dropped: Any) -> None:
        if not issubclass(dropped.exc_type, KeyboardInterrupt):
            usual_report(dropped)

    usual_report, sys.unraisablehook = sys.unraisablehook, report
    signal.signal(signal.SIGINT, receive)
    try:
        yield
    finally:
        ended.set()
        if pressed:
            repeater.join()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.unraisablehook = usual_report
        if pressed:
            raise KeyboardInterrupt
