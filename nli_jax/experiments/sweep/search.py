"""Draws hyperparameters for the random search of Pang et al.'s Appendix A."""

import random

from nli_jax.experiments.sweep.plan import Run
from parser_port.errors import InputError

_TRIALS = {"da": 30, "esim": 10}
# The appendix misprints the learning rate's bounds; these are from the authors' files.
_LOG_RATES = (-4, -2)
_DROPOUT = (0.2, 0.7)
_DROPOUT_FIELDS = {
    "da": ("attend_dropout", "compare_dropout", "aggregate_dropout"),
    "esim": ("dropout", "output_dropout"),
}
_HIDDEN_SIZES = {
    "da": {"attend_sizes": (100, 300), "compare_sizes": (100, 400), "aggregate_sizes": (100, 400)},
    "esim": {},
}


def trials(run: Run, count: int, seed: int) -> list[Run]:
    """Returns `count` trials of `run`, or the paper's number if 0. Overridden fields stay fixed.

    A longer search starts with the trials of a shorter one, and a model's variants share trials.
    """
    model = run.config.model
    if model.name not in _TRIALS:
        raise InputError(
            f"--search has ranges for DA and ESIM only, not for {run.config_name}. Use --grid."
        )
    generator, drawn = random.Random(seed), []
    for _ in range(count or _TRIALS[model.name]):
        settings = {"optimizer.learning_rate": f"{10 ** generator.uniform(*_LOG_RATES):.3g}"}
        for field in _DROPOUT_FIELDS[model.name]:
            settings[f"model.{field}"] = f"{generator.uniform(*_DROPOUT):.2f}"
        for field, bounds in _HIDDEN_SIZES[model.name].items():
            sizes = [generator.randint(*bounds), *model[field][1:]]
            settings[f"model.{field}"] = ",".join(map(str, sizes))
        drawn.append(run.changed({**settings, **run.overrides}, evaluate=(), trial=True))
    return drawn
