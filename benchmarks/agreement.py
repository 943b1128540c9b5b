"""Checks the step's loss and gradients, on any device, against plain float32 on the CPU."""

import functools
from typing import Any

import jax
import numpy as np
import optax
from flax import nnx

from benchmarks import random_models
from benchmarks.device_trials import made_up_sets
from benchmarks.recipes import RECIPES
from benchmarks.settings import Plan
from benchmarks.stepping import OurTrial
from nli_jax.data.batch import Batch
from nli_jax.models.stacked_layers import Stacking
from nli_jax.runtime.devices import Cluster
from nli_jax.training.batches import Batches
from nli_jax.training.feed import Feed
from nli_jax.training.step import Objective, Step, assemble, initial_state
from nli_jax.training.tasks.pair_examples import pair_examples, pair_losses
from parser_port.nn.local_devices import replicate

# Of the error's norm over the reference's. TF32, which float32 must not mean, is near 1e-3.
_TOLERANCES = {"float32": 2e-4, "bfloat16": 0.15}
_KEEPING_GRADIENTS = optax.GradientTransformation(
    optax.tree.zeros_like, lambda gradients, *_: (optax.tree.zeros_like(gradients), gradients)
)


def _losses(model: Any, batch: Batch, _: object = None) -> jax.Array:
    return pair_losses(model, batch, None)  # Devices draw other masks than one CPU does.


def relative_error(found: Any, expected: Any) -> float:
    def norm(tree: Any) -> float:
        return float(np.linalg.norm([np.linalg.norm(leaf) for leaf in jax.tree.leaves(tree)]))

    return norm(jax.tree.map(np.subtract, found, expected)) / norm(expected)


class Agreement(OurTrial):
    """The reference is `jax.grad` of the model: no step, packing, scan or joined LSTMs."""

    def __init__(self, name: str, plan: Plan):
        self.tasks, self._plan, self._recipe = {}, plan, RECIPES[name]
        self._pipeline, datasets = made_up_sets(self._recipe, plan)
        self._dataset = datasets["scitail"]

    def warm_up(self) -> None:
        examples, cluster = pair_examples(self._dataset), Cluster.present()
        batches = Batches(examples, self._recipe.batch_size, 0, cluster)
        steps = range(batches.order.steps_per_epoch)
        step = sorted(steps, key=batches.need_at)[len(steps) // 2]
        model = random_models.with_random_weights(self._pipeline.abstract_model())
        graph, state = nnx.graphdef(model), jax.device_get(initial_state(model, _KEEPING_GRADIENTS))

        def mean_loss(params: Any, frozen: Any, batch: Batch) -> jax.Array:
            own = state._replace(params=params, frozen=frozen)
            return _losses(assemble(graph, own), batch).mean()

        unpacked, one_device = examples._replace(tokens=None), Cluster(cluster.tuning)
        plain = Batches(unpacked, self._recipe.batch_size, 0, one_device)
        given = state.params, state.frozen, plain.build(step)
        on_cpu = functools.partial(jax.device_put, device=jax.devices("cpu")[0])
        loss, gradients = jax.device_get(jax.jit(jax.value_and_grad(mean_loss))(*on_cpu(given)))

        bundle, self._errors = Feed([batches], 1).call([step], 1).bundle, {}
        stacking = Stacking(model)
        for dtype in dict.fromkeys(["float32", self._plan.dtype]):
            objective = Objective(stacking.graph, _losses, cluster.tuning, dtype)
            before = replicate(jax.tree.map(np.copy, stacking.stacked(state)))
            after, report = jax.device_get(Step(objective, _KEEPING_GRADIENTS)(before, bundle))
            self._errors[dtype] = {
                "loss_error": relative_error(report.losses[0, 0], loss),
                "gradient_error": relative_error(stacking.by_layer(after.optimizer), gradients),
            }

    def measure(self) -> dict[str, Any]:
        errors = self._errors.items()
        passed = all(e <= _TOLERANCES[dtype] for dtype, own in errors for e in own.values())
        return {"passed": passed, **self._errors}
