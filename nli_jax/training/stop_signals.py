"""SIGTERM and Ctrl-C as a request to save and exit, which all hosts grant at the same step."""

import signal
import threading
from typing import Any, NoReturn, Self

import jax

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class StopSignals:
    """Catches the signals to stop while training runs.

    `received` is this host's signal, and `agreed` the one that a step brought to all hosts.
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
    def granted(self) -> int:
        """The signal to stop on, or 0. One host need not wait for a step to bring its own back."""
        return self.agreed if jax.process_count() > 1 else self.received

    def exit(self) -> NoReturn:
        raise KeyboardInterrupt if self.granted == signal.SIGINT else SystemExit(128 + self.granted)
