"""Checks a device's loss, gradients and predictions against plain float32 on the CPU."""

import functools
from typing import Any

import jax
import numpy as np
import optax
from flax import nnx

from benchmarks.accelerator.trials import made_up_sets
from benchmarks.harness import random_models
from benchmarks.harness.recipes import RECIPES
from benchmarks.harness.training import OurTrial
from benchmarks.settings import Plan
from nli_jax.inference.scorer import PairScorer
from nli_jax.models.inputs import Batch
from nli_jax.models.stacked_layers import Stacking
from nli_jax.runtime.devices import Cluster
from nli_jax.training.batches import Batches
from nli_jax.training.data_loader import DataLoader
from nli_jax.training.step import Objective, Step, assemble, initial_state
from nli_jax.training.tasks.pair_examples import pair_examples, pair_losses
from parser_port.nn.local_devices import replicate

# Of the error's norm over the reference's. TF32, which float32 must not mean, is near 1e-3.
_TOLERANCES = {"float32": 2e-4, "bfloat16": 0.15, "fused": 0.15}
_LOGIT_TOLERANCE = 1e-4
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
        if self._recipe.is_bert:  # The fused kernel takes only multiples of 64 pieces.
            step = next((n for n in steps if batches.build(n).inputs.ids.shape[1] == 64), step)
        model = random_models.with_random_weights(self._pipeline.abstract_model())
        graph, state = nnx.graphdef(model), jax.device_get(initial_state(model, _KEEPING_GRADIENTS))

        def mean_loss(params: Any, frozen: Any, batch: Batch) -> jax.Array:
            own = state._replace(params=params, frozen=frozen)
            return _losses(assemble(graph, own), batch).mean()

        unpacked, one_device = examples._replace(tokens=None), Cluster(cluster.device_profile)
        plain = Batches(unpacked, self._recipe.batch_size, 0, one_device)
        given = state.params, state.frozen, plain.build(step)
        on_cpu = functools.partial(jax.device_put, device=jax.devices("cpu")[0])
        loss, gradients = jax.device_get(jax.jit(jax.value_and_grad(mean_loss))(*on_cpu(given)))

        stacked_batches, self._errors = DataLoader([batches], 1).call([step], 1).stacked_batches, {}
        stacking = Stacking(model)
        forms = {dtype: (dtype, cluster.device_profile) for dtype in ("float32", self._plan.dtype)}
        if self._recipe.is_bert and (limits := cluster.device_profile.fused_attention):
            limits = limits._replace(shortest=0)
            forms["fused"] = (
                self._plan.dtype,
                cluster.device_profile._replace(fused_attention=limits),
            )
        for form, (dtype, device_profile) in forms.items():
            objective = Objective(stacking.graph, _losses, device_profile, dtype)
            before = replicate(jax.tree.map(np.copy, stacking.stacked(state)))
            after, report = jax.device_get(
                Step(objective, _KEEPING_GRADIENTS)(before, stacked_batches)
            )
            self._errors[form] = {
                "loss_error": relative_error(report.losses[0, 0], loss),
                "gradient_error": relative_error(stacking.by_layer(after.optimizer), gradients),
            }

        def logits(model: Any, batch: Batch) -> jax.Array:
            return model(batch.inputs, batch.syntax)

        indices = plain.order[step]
        expected = jax.jit(logits)(*on_cpu((model, self._dataset.batch(indices))))
        pairs = [self._dataset.pairs[index] for index in indices]
        found = PairScorer(self._pipeline, model).logits(
            random_models.make_dataset(self._pipeline, pairs)
        )
        self._logit_error = float(np.abs(found - expected).max())

    def measure(self) -> dict[str, Any]:
        errors = self._errors.items()
        passed = all(e <= _TOLERANCES[dtype] for dtype, own in errors for e in own.values())
        passed &= self._logit_error <= _LOGIT_TOLERANCE
        return {"passed": passed, "logit_error": self._logit_error, **self._errors}
