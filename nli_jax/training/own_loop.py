"""Provides a config's data and model to a training loop that the user writes."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flax import nnx
from ml_collections import ConfigDict

from nli_jax.inference import model_folder
from nli_jax.models.inputs import Batch
from nli_jax.runtime.devices import Cluster
from nli_jax.runtime.outputs import folder_output
from nli_jax.training.batches import Batches
from nli_jax.training.run import make_task
from nli_jax.training.settings import read_settings
from nli_jax.training.tasks.nli import NliTask
from parser_port.errors import InputError
from parser_port.nn.device_profile import current_device_profile


class Prepared:
    """Provides a config's batches and initial model for a custom training loop.

    Constructing it reads the data and word vectors, and parses the pairs or loads cached syntax.
    """

    def __init__(self, config: ConfigDict):
        settings = read_settings(config)
        task = make_task(settings)
        if not isinstance(task, NliTask):
            other = "texts" if settings.data.template else settings.model.name
            raise InputError(f"Prepared is for one classifier of pairs, not {other}.")
        self._task, self._seed, self._batch_size = task, settings.seed, settings.train.batch_size
        self._batches: dict[str, Batches] = {}

    @property
    def labels(self) -> list[str]:
        """Returns the class names, in the order of the logits and of a batch's `targets`."""
        return list(self._task.pipeline.spec.labels)

    def new_model(self) -> Any:
        """Returns the config's model as it is before training, with its pretrained parts loaded."""
        return self._task.initial_model(nnx.Rngs(self._seed))

    def batches(self, split: str = "train", epoch: int = 0) -> Iterator[Batch]:
        """Yields batches that hold each pair of `split` once, shuffled by the seed and `epoch`."""
        if split not in self._batches:
            examples, one_device = self._task.examples_of(split), Cluster(current_device_profile())
            self._batches[split] = Batches(examples, self._batch_size, self._seed, one_device)
        batches = self._batches[split]
        steps = batches.order.steps_per_epoch
        return map(batches.build, range(epoch * steps, (epoch + 1) * steps))

    def save(self, model: nnx.Module, folder: str | os.PathLike[str]) -> None:
        """Saves `model` for `nli_jax.load` and the commands. `folder` must be new or empty."""
        with folder_output(Path(folder)) as partial:
            self._task.save_description(partial)
            self._task.save_weights(model, partial)
            model_folder.restore_model(self._task.pipeline, partial)  # Checks the architecture.
