"""Turns SIGTERM and Ctrl-C into a request to save and exit, at the same step on all hosts."""

import signal
import threading
from typing import Any, NoReturn, Self

import jax

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class StopSignals:
    """Catches SIGTERM and SIGINT while it is open as a context manager.

    `received` is the signal that this host got. `agreed` is the signal that the training step has
    passed on to all hosts. Both are 0 until there is a signal.
    """

    def __init__(self) -> None:
        self.received = self.agreed = 0
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._handlers = {number: signal.signal(number, self._receive) for number in _SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _receive(self, number: int, _: object) -> None:
        # Schedulers repeat SIGTERM, but a person who presses Ctrl-C again means now.
        if number == self.received == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = number

    @property
    def stop_signal(self) -> int:
        """Returns the signal to stop on, or 0. A single host acts on its signal at once."""
        return self.agreed if jax.process_count() > 1 else self.received

    def exit(self) -> NoReturn:
        number = self.stop_signal
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
