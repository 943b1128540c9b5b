"""Records a JAX profile of the steps in `train.profile_steps`, for TensorBoard."""

import logging
from pathlib import Path

import jax

from nli_jax.runtime import hosts

logger = logging.getLogger(__name__)


class Profiler:
    """Starts and stops JAX's profiler on process 0, around a range of steps."""

    def __init__(self, steps: range, folder: Path):
        self._steps, self._folder = steps, folder
        self._running = self._written = False

    def should_toggle(self, steps_done: int) -> bool:
        return self._running != (steps_done in self._steps)

    def toggle(self) -> None:
        """Starts or stops tracing. The devices must be idle, or other steps would leak in."""
        self._running, self._written = not self._running, True
        if hosts.is_process_zero() and self._running:
            options = jax.profiler.ProfileOptions()
            options.python_tracer_level = 0  # Tracing Python would slow the data loader.
            jax.profiler.start_trace(self._folder.resolve(), profiler_options=options)
        elif hosts.is_process_zero():
            jax.profiler.stop_trace()
            logger.info("Wrote a profile for TensorBoard to %s.", self._folder)

    def close(self) -> None:
        if self._running:
            self.toggle()
        if self._steps and not self._written:
            logger.warning("No profile was written: this run took none of train.profile_steps.")
