"""A config's data and model, for a training loop that is not ours."""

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
    """Reads the config's data and vectors, and runs its parser or reads the cached syntax."""

    def __init__(self, config: ConfigDict):
        settings = read_settings(config)
        task = make_task(settings)
        if not isinstance(task, NliTask):
            raise InputError(f"Prepared is for one classifier of pairs, not {settings.model.name}.")
        self._task, self._seed, self._batch_size = task, settings.seed, settings.train.batch_size
        self._batches: dict[str, Batches] = {}

    @property
    def labels(self) -> list[str]:
        """The classes, in the order of the logits and of a batch's `targets`."""
        return list(self._task.pipeline.spec.labels)

    def new_model(self) -> Any:
        """The config's model as training would start it, with its pretrained parts."""
        return self._task.initial_model(nnx.Rngs(self._seed))

    def batches(self, split: str = "train", epoch: int = 0) -> Iterator[Batch]:
        """Every pair of the split once, in an order that the config's seed and `epoch` fix."""
        if split not in self._batches:
            examples, one_device = self._task.examples_of(split), Cluster(current_device_profile())
            self._batches[split] = Batches(examples, self._batch_size, self._seed, one_device)
        batches = self._batches[split]
        steps = batches.order.steps_per_epoch
        return map(batches.build, range(epoch * steps, (epoch + 1) * steps))

    def save(self, model: nnx.Module, folder: str | os.PathLike[str]) -> None:
        """Writes a model folder for `load` and the commands. `folder` must be new or empty."""
        with folder_output(Path(folder)) as partial:
            self._task.save_description(partial)
            self._task.save_weights(model, partial)
            model_folder.restore_model(self._task.pipeline, partial)  # Refuses another model.
