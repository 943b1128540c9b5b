"""Our training, as a run does it, but with no workdir: the product's feed and step."""

import collections
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np

from benchmarks import random_models
from benchmarks.flops import FORWARD_FLOPS, TRAINING_FACTOR
from benchmarks.recipes import Recipe
from benchmarks.timing import Trial
from nli_jax.inference.pipeline import Dataset, Pipeline
from nli_jax.runtime.devices import Cluster
from nli_jax.training.batches import Batches
from nli_jax.training.bundle import Bundle
from nli_jax.training.feed import Feed, default_steps_per_call
from nli_jax.training.optimizers import make_optimizer
from nli_jax.training.stacked_layers import Stacking
from nli_jax.training.step import CALLS_UNREAD, Objective, Step, initial_state, joint_state
from nli_jax.training.tasks.pair_examples import pair_examples, pair_losses
from parser_port.io.weights import count_parameters
from parser_port.nn.local_devices import replicate

_SCHEDULED_STEPS = 10**6


class OurTrial(Trial):
    def device_bytes(self) -> int | None:
        return (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")


def useful_flops(dataset: Dataset, indices: Iterable[int]) -> int:
    """Of training on these pairs."""
    spec, lengths = dataset.spec, dataset.encoded.lengths[list(indices)].tolist()
    forward = FORWARD_FLOPS[spec.name]
    return TRAINING_FACTOR * sum(forward(spec.architecture, len(spec.labels), x) for x in lengths)


class Stepping:
    def __init__(self, recipe: Recipe, pipeline: Pipeline, dtype: str, seeds: int = 1):
        self._recipe, self._seeds, self._cluster = recipe, seeds, Cluster.present()
        model = random_models.with_random_weights(pipeline.abstract_model())
        self._parameters = count_parameters(model)
        optimizer = make_optimizer(recipe.optimizer, _SCHEDULED_STEPS)
        stacking = Stacking(model)
        objective = Objective(stacking.graph, pair_losses, self._cluster.tuning, dtype)
        self._step = Step(objective, optimizer)
        state = stacking.stacked(initial_state(model, optimizer))
        state = replicate(joint_state([state] * seeds))
        self._state = jax.block_until_ready(state)

    def batches(self, dataset: Dataset) -> Sequence[Batches]:
        examples, size = pair_examples(dataset), self._recipe.batch_size
        return [Batches(examples, size, seed, self._cluster) for seed in range(self._seeds)]

    def feed(self, batches: Sequence[Batches], steps_per_call: int = 0) -> Feed:
        return Feed(batches, steps_per_call or default_steps_per_call(batches[0], self._parameters))

    def compile(self, bundles: Iterable[Bundle]) -> float:
        return sum(self._step.compile(self._state, bundle) for bundle in bundles)

    def run(self, bundles: Iterable[Bundle]) -> None:
        """Reads the losses as late as the training loop does, and waits for the last."""
        unread: collections.deque[Any] = collections.deque()

        def read(leave: int) -> None:
            while len(unread) > leave:
                if not np.isfinite(losses := np.asarray(unread.popleft().losses)).all():
                    raise FloatingPointError(f"The losses are {losses}.")

        for bundle in bundles:
            self._state, report = self._step(self._state, bundle)
            unread.append(report)
            read(leave=CALLS_UNREAD)
        read(leave=0)
        jax.block_until_ready(self._state)
