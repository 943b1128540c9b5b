"""Our training, as a run does it, but with no workdir: the product's feed and step."""

import collections
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np

from benchmarks.harness import random_models
from benchmarks.harness.flops import FORWARD_FLOPS, TRAINING_FACTOR
from benchmarks.harness.recipes import Recipe
from benchmarks.harness.timing import Trial
from nli_jax.inference.pipeline import Dataset, Pipeline
from nli_jax.runtime.devices import Cluster
from nli_jax.training.batches import Batches
from nli_jax.training.data_loader import DataLoader
from nli_jax.training.settings import TrainSettings
from nli_jax.training.setup import Setup
from nli_jax.training.stacked_batches import StackedBatches
from nli_jax.training.step import DISPATCHES_IN_FLIGHT, joint_state
from nli_jax.training.tasks.pair_examples import pair_examples, pair_losses
from parser_port.nn.local_devices import replicate

# Every option is off: each field has its type's zero.
_ZEROS: Any = {name: kind() for name, kind in TrainSettings.__annotations__.items()}
_PLAIN_TRAINING = TrainSettings(**_ZEROS)._replace(epochs=10**4, micro_batches=1)


class OurTrial(Trial):
    def device_bytes(self) -> int | None:
        return (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")


def useful_flops(dataset: Dataset, indices: Iterable[int]) -> int:
    """Of training on these pairs."""
    spec, lengths = dataset.spec, dataset.encoded.lengths[list(indices)].tolist()
    forward = FORWARD_FLOPS[spec.name]
    return TRAINING_FACTOR * sum(forward(spec.architecture, len(spec.labels), x) for x in lengths)


class MadeUpTask:
    """As much of a training task as `Setup` needs."""

    losses = staticmethod(pair_losses)

    def __init__(self, pipeline: Pipeline, dataset: Dataset):
        self.build, self.examples = pipeline.build, pair_examples(dataset)


class Stepping:
    """A recipe's step and its state, with random weights. `dataset` sets the schedule's length."""

    def __init__(
        self, recipe: Recipe, pipeline: Pipeline, dataset: Dataset, dtype: str, seeds: int = 1
    ):
        self._pipeline, self._seeds = pipeline, seeds
        settings = _PLAIN_TRAINING._replace(batch_size=recipe.batch_size)
        task: Any = MadeUpTask(pipeline, dataset)
        self._setup = setup = Setup(task, settings, recipe.optimizer, Cluster.present(), dtype)
        self._step = setup.step()
        model = random_models.with_random_weights(pipeline.abstract_model())
        state = setup.stacking.stacked(setup.initial_state(model))
        self._state = jax.block_until_ready(replicate(joint_state([state] * seeds)))

    def batches(self, dataset: Dataset) -> Sequence[Batches]:
        task: Any = MadeUpTask(self._pipeline, dataset)
        return [self._setup.batches(task, seed) for seed in range(self._seeds)]

    def loader(self, batches: Sequence[Batches], steps_per_call: int = 0) -> DataLoader:
        return (
            DataLoader(batches, steps_per_call) if steps_per_call else self._setup.loader(batches)
        )

    def compile(self, bundles: Iterable[StackedBatches]) -> float:
        return sum(self._step.compile(self._state, stacked_batches) for stacked_batches in bundles)

    def run(self, bundles: Iterable[StackedBatches]) -> None:
        """Reads the losses as late as the training loop does, and waits for the last."""
        unread: collections.deque[Any] = collections.deque()

        def read(leave: int) -> None:
            while len(unread) > leave:
                if not np.isfinite(losses := np.asarray(unread.popleft().losses)).all():
                    raise FloatingPointError(f"The losses are {losses}.")

        for stacked_batches in bundles:
            self._state, report = self._step(self._state, stacked_batches)
            unread.append(report)
            read(leave=DISPATCHES_IN_FLIGHT)
        read(leave=0)
        jax.block_until_ready(self._state)
