"""Checks a device's loss, gradients and predictions against plain float32 on the CPU."""

from typing import Any

import jax
import numpy as np
import optax
from flax import nnx

from benchmarks.accelerator.plan import Plan
from benchmarks.accelerator.trials import made_up_datasets
from benchmarks.harness import random_models
from benchmarks.harness.configs import read_config
from benchmarks.harness.timing import Trial
from nli_jax.inference.scorer import PairScorer
from nli_jax.models.inputs import Batch
from nli_jax.models.stacked_layers import Stacking
from nli_jax.runtime.devices import Cluster
from nli_jax.training.batches import Batches
from nli_jax.training.data_loader import DataLoader
from nli_jax.training.step import Objective, Step, assemble, initial_state
from nli_jax.training.tasks.pair_examples import pair_examples, pair_losses
from parser_port.nn.local_devices import replicate

# Limits on the relative error. TF32 errs by about 1e-3, so it cannot pass as float32.
_TOLERANCES = {"float32": 2e-4, "bfloat16": 0.15, "fused": 0.15}
_LOGIT_TOLERANCE = 1e-4
# An optimiser that changes no weight, and keeps the last gradients as its state.
_KEEP_GRADIENTS = optax.GradientTransformation(
    optax.tree.zeros_like, lambda gradients, *_: (optax.tree.zeros_like(gradients), gradients)
)


def _losses(model: Any, batch: Batch, _: object = None) -> jax.Array:
    return pair_losses(model, batch, None)  # No dropout, since its masks depend on the device.


def _on_cpu(function: Any, *arguments: Any) -> Any:
    return jax.device_get(jax.jit(function)(*jax.device_put(arguments, jax.devices("cpu")[0])))


def relative_error(actual: Any, expected: Any) -> float:
    """Returns the norm of the difference between two pytrees, divided by `expected`'s norm."""

    def norm(tree: Any) -> float:
        return float(np.linalg.norm([np.linalg.norm(leaf) for leaf in jax.tree.leaves(tree)]))

    return norm(jax.tree.map(np.subtract, actual, expected)) / norm(expected)


class Agreement(Trial):
    """Compares the real training step and prediction on one batch with a reference on the CPU.

    The reference is `jax.grad` of the model alone, without packing, scanned layers or joined LSTMs.
    """

    def __init__(self, name: str, plan: Plan):
        super().__init__()
        config, self._dtype = read_config(name), plan.dtype
        self._pipeline, datasets = made_up_datasets(config, plan)
        self._dataset, self._batch_size = datasets["scitail"], config["train"]["batch_size"]

    def warm_up(self) -> None:
        """Runs the whole comparison, since it is nearly all compilation and nothing is timed."""
        pipeline, dataset, cluster = self._pipeline, self._dataset, Cluster.present()
        examples, profile = pair_examples(dataset), cluster.device_profile
        batches = Batches(examples, self._batch_size, 0, cluster)
        steps = range(batches.order.steps_per_epoch)
        step = sorted(steps, key=batches.tight_shape)[len(steps) // 2]
        variants = {dtype: (dtype, profile) for dtype in ("float32", self._dtype)}
        if pipeline.spec.name == "bert":  # The fused kernel needs a multiple of 64 subword tokens.
            step = next((n for n in steps if batches.build(n).inputs.ids.shape[1] == 64), step)
            if limits := profile.fused_attention:
                always_fused = profile._replace(fused_attention=limits._replace(shortest=0))
                variants["fused"] = (self._dtype, always_fused)
        model = random_models.with_random_weights(pipeline.abstract_model())
        graph, state = nnx.graphdef(model), jax.device_get(initial_state(model, _KEEP_GRADIENTS))

        def mean_loss(params: Any, frozen: Any, batch: Batch) -> jax.Array:
            weights = state._replace(params=params, frozen=frozen)
            return _losses(assemble(graph, weights), batch).mean()

        unpacked = Batches(examples._replace(tokens=None), self._batch_size, 0, Cluster(profile))
        reference = jax.value_and_grad(mean_loss)
        loss, gradients = _on_cpu(reference, state.params, state.frozen, unpacked.build(step))

        stacked_batches = DataLoader([batches], 1).build_dispatch([step], 1).stacked_batches
        stacking, self._errors = Stacking(model), {}
        for variant, (dtype, device_profile) in variants.items():
            train = Step(Objective(stacking.graph, _losses, device_profile, dtype), _KEEP_GRADIENTS)
            before = replicate(jax.tree.map(np.copy, stacking.stacked(state)))
            after, report = jax.device_get(train(before, stacked_batches))
            self._errors[variant] = {
                "loss_error": relative_error(report.losses[0, 0], loss),
                "gradient_error": relative_error(stacking.by_layer(after.optimizer), gradients),
            }

        indices = unpacked.order[step]
        expected = _on_cpu(lambda m, b: m(b.inputs, b.syntax), model, dataset.batch(indices))
        one_batch = random_models.make_dataset(pipeline, [dataset.pairs[i] for i in indices])
        logits = PairScorer(pipeline, model).logits(one_batch)
        self._logit_error = float(np.abs(logits - expected).max())

    def measure(self) -> dict[str, Any]:
        passed = self._logit_error <= _LOGIT_TOLERANCE
        for variant, errors in self._errors.items():
            passed &= all(error <= _TOLERANCES[variant] for error in errors.values())
        return {"passed": passed, "logit_error": self._logit_error, **self._errors}
