"""After which steps a run logs, scores dev, saves and ends. Steps count from 1."""

import math

from nli_jax.training.settings import MOST_STEPS, TrainSettings
from parser_port.errors import InputError


class StepSchedule:
    def __init__(self, settings: TrainSettings, steps_per_epoch: int):
        self.steps_per_epoch = steps_per_epoch
        # max_steps stops a run without bending its schedule, so that the run can go on later.
        self.scheduled_steps = settings.epochs * steps_per_epoch
        if self.scheduled_steps >= MOST_STEPS:
            most = (MOST_STEPS - 1) // steps_per_epoch
            raise InputError(f"train.epochs must be at most {most:,} for this much data.")
        self.last_step = min(self.scheduled_steps, settings.max_steps or self.scheduled_steps)
        self._scoring = settings.eval_every or steps_per_epoch
        self._saving = settings.checkpoint_every or self._scoring
        self.patience = settings.patience or math.inf
        self.seconds_between_saves = 60 * settings.checkpoint_minutes or math.inf
        self._logging = settings.log_every
        first, last = settings.profile_steps or (0, 0)
        self.profiled = range(max(first - 1, 0), last)  # After these steps a profiled one follows.

    def scores_regularly(self, step: int) -> bool:
        return step % self._scoring == 0

    def scores(self, step: int) -> bool:
        return self.scores_regularly(step) or step == self.last_step

    def saves(self, step: int) -> bool:
        return self.scores(step) or step % self._saving == 0

    def logs(self, step: int) -> bool:
        return self.scores(step) or step % self._logging == 0

    def next_pause(self, step: int) -> int:
        """The first later step after which the host needs the devices to stand still."""
        regular = [step - step % interval + interval for interval in (self._scoring, self._saving)]
        return min(n for n in (*regular, self.profiled.start, self.profiled.stop) if n > step)
