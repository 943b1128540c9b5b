"""Trains with nli-jax's real data loader and step, but with random weights and no workdir."""

import collections
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import jax
import numpy as np

from benchmarks.harness.configs import Config
from benchmarks.harness.random_models import with_random_weights
from benchmarks.harness.timing import Trial
from nli_jax.config import named_tuple_from
from nli_jax.inference.pipeline import Dataset, Pipeline
from nli_jax.runtime.devices import Cluster
from nli_jax.training.batches import Batches
from nli_jax.training.optimizers import OptimizerSettings
from nli_jax.training.settings import TrainSettings
from nli_jax.training.setup import Setup
from nli_jax.training.stacked_batches import StackedBatches
from nli_jax.training.step import DISPATCHES_IN_FLIGHT, joint_state
from nli_jax.training.tasks.pair_examples import pair_examples, pair_losses
from parser_port.nn.local_devices import replicate

_EPOCHS = 10**4  # Timing repeats a few batches, and must not outlast the learning-rate schedule.


class JaxTrial(Trial):
    """A trial that reads its peak device memory from JAX."""

    def device_bytes(self) -> int | None:
        return (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")


def make_setup(
    config: Config, pipeline: Pipeline, dataset: Dataset, cluster: Cluster, dtype: str, **train: Any
) -> Setup:
    """Returns a config's training setup. `train` overrides fields of the config's `train`."""
    examples = pair_examples(dataset)
    task: Any = SimpleNamespace(build=pipeline.build, examples=examples, losses=pair_losses)
    settings = named_tuple_from(TrainSettings, config["train"] | train)
    return Setup(task, settings, OptimizerSettings(**config["optimizer"]), cluster, dtype)


def make_batches(setup: Setup, dataset: Dataset, seeds: int = 1) -> list[Batches]:
    """Returns, for each seed, the training batches that `setup` would draw from `dataset`."""
    task: Any = SimpleNamespace(examples=pair_examples(dataset))
    return [setup.batches(task, seed) for seed in range(seeds)]


class Trainer:
    """A config's training step and its state, for one seed or for several that share each step."""

    def __init__(
        self, config: Config, pipeline: Pipeline, dataset: Dataset, dtype: str, seeds: int = 1
    ):
        setup = make_setup(config, pipeline, dataset, Cluster.present(), dtype, epochs=_EPOCHS)
        self.setup, self.seeds, self._step = setup, seeds, setup.step()
        model = with_random_weights(pipeline.abstract_model())
        state = setup.stacking.stacked(setup.initial_state(model))
        self._state = jax.block_until_ready(replicate(joint_state([state] * seeds)))

    def compile(self, dispatches: Iterable[StackedBatches]) -> float:
        """Compiles the step for the shapes of these batches, and returns the seconds taken."""
        return sum(self._step.compile(self._state, batches) for batches in dispatches)

    def train(self, dispatches: Iterable[StackedBatches]) -> None:
        """Trains on the batches and waits for the end. Losses are read as late as in a real run."""
        unread: collections.deque[Any] = collections.deque()

        def read_losses(leave: int) -> None:
            while len(unread) > leave:
                if not np.isfinite(losses := np.asarray(unread.popleft().losses)).all():
                    raise FloatingPointError(f"The losses are {losses}.")

        for batches in dispatches:
            self._state, report = self._step(self._state, batches)
            unread.append(report)
            read_losses(leave=DISPATCHES_IN_FLIGHT)
        read_losses(leave=0)
        jax.block_until_ready(self._state)
