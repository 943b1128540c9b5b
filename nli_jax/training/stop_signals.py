"""SIGTERM and Ctrl-C as a request to save and exit, which all hosts grant at the same step."""

import collections
import logging
import signal
import threading
from typing import Any, NoReturn, Self

import jax

from nli_jax import devices

logger = logging.getLogger(__name__)
_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class StopSignals:
    """`lag` is how many steps the hosts' agreement may trail, so that no host waits for it."""

    def __init__(self, lag: int):
        self._lag = lag
        self._received = self.agreed = 0
        self._votes: collections.deque[jax.Array] = collections.deque()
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
        if number == self._received == signal.SIGINT:
            raise KeyboardInterrupt
        self._received = number

    def poll(self) -> bool:
        """Whether to stop now. Every host calls it once a step."""
        if jax.process_count() == 1:
            self.agreed = self._received
        else:
            self._votes.append(devices.largest_over_hosts(self._received))
            if len(self._votes) > self._lag:
                self.agreed = int(self._votes.popleft())
        return bool(self.agreed)

    @property
    def pending(self) -> bool:
        """Also true for a signal after the last `poll`, on which several hosts could not agree."""
        return bool(self.agreed or (self._received and jax.process_count() == 1))

    def exit(self) -> NoReturn:
        number = self.agreed or self._received
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
