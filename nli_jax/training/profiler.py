"""A JAX profile of some steps, beside the run's TensorBoard events."""

import logging
from pathlib import Path

import jax

from nli_jax.runtime import hosts

logger = logging.getLogger(__name__)


class Profiler:
    def __init__(self, steps: range, folder: Path):
        self._steps, self._folder = steps, folder
        self._running = self._written = False

    def changes_after(self, step: int) -> bool:
        return self._running != (step in self._steps)

    def switch(self) -> None:
        """The devices must be idle, or the profile would hold parts of other steps."""
        self._running, self._written = not self._running, True
        if hosts.is_process_zero() and self._running:
            options = jax.profiler.ProfileOptions()
            options.python_tracer_level = 0  # Tracing Python would slow the feed that is measured.
            jax.profiler.start_trace(self._folder.resolve(), profiler_options=options)
        elif hosts.is_process_zero():
            jax.profiler.stop_trace()
            logger.info("Wrote a profile for TensorBoard to %s.", self._folder)

    def close(self) -> None:
        if self._running:
            self.switch()
        if self._steps and not self._written:
            logger.warning("No profile was written: this run took none of train.profile_steps.")
