"""Runs a model on a data set, on this host's devices, in batches of a few fixed shapes."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from nli_jax.data.pairs import Pair, Sentence
from nli_jax.inference.pipeline import Dataset, Pipeline
from nli_jax.models.classifier import Classifier
from nli_jax.models.execution import fix_weights, set_form
from nli_jax.models.inputs import Batch
from nli_jax.models.stacked_layers import Stacking
from nli_jax.runtime import devices, hosts
from nli_jax.syntax.structures import STRUCTURES
from parser_port.nn.batch_planning import BatchShape, PlannedBatch, batch_shapes, plan_batches
from parser_port.nn.device_errors import advice_if_out_of_memory
from parser_port.nn.device_profile import DeviceProfile, current_device_profile
from parser_port.nn.local_devices import Forward
from parser_port.nn.padding import FILLER
from parser_port.sentence_batches import sentence_shapes

if TYPE_CHECKING:
    from jaxtyping import ArrayLike, Float

MOST_PROGRAMS = 24  # That a model and its parser compile together, whatever the requests.
BLANK_PAIR = Pair(Sentence(""), Sentence(""))


class Outputs(NamedTuple):
    """All that a request can ask of a model, so that one program serves `predict` and `embed`."""

    logits: Float[ArrayLike, "pairs classes"]
    vectors: Float[ArrayLike, "pairs size"] | None


def _outputs(model: Any, batch: Batch) -> Outputs:
    given = batch.inputs, batch.syntax
    vectors = model.represent(*given) if hasattr(model, "represent") else None
    # A `Classifier`'s logits follow from its vectors. Any other model is called twice, and XLA
    # merges the work that the two calls have in common.
    plain = vectors is not None and type(model).__call__ is Classifier.__call__
    logits = model.output(vectors) if plain else model(*given)
    return jax.tree.map(lambda array: array.astype(np.float32), Outputs(logits, vectors))


def _for_prediction(model: nnx.Module, dtype: str, device_profile: DeviceProfile) -> nnx.Module:
    model = nnx.clone(model)
    set_form(model, dtype, device_profile)
    fix_weights(model)
    if not device_profile.scans_prediction:
        return model
    stacking = Stacking(model)
    return nnx.merge(
        stacking.graph, stacking.stacked(nnx.to_pure_dict(nnx.state(model)), jnp.stack)
    )


class BatchedModel:
    """A model in the form that suits prediction on its device.

    With a `target` device it only compiles, and the model may hold shapes in place of weights.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        model: nnx.Module,
        batch_size: int | None = None,
        dtype: str = "float32",
        target: Any = None,
    ):
        self._pipeline, self._batch_size, self._target = pipeline, batch_size, target
        device_profile, dtype = (
            current_device_profile(device=target),
            devices.chosen_dtype(dtype, target),
        )
        convert = functools.partial(_for_prediction, dtype=dtype, device_profile=device_profile)
        running = jax.eval_shape(convert, model) if target else convert(model)
        # Accelerators round float32 matmuls by default, and a score should not depend on one.
        rounded = dtype == "bfloat16" and device_profile.bfloat16_precision
        self._forward = Forward(
            running, rounded or device_profile.prediction_precision, target and [target]
        )

    def run(self, dataset: Dataset, shared: bool = False) -> Iterator[tuple[np.ndarray, Outputs]]:
        """Yields the indices and the outputs of each batch's pairs.

        If the work is `shared`, this host runs only its own part of the batches.
        """
        calls = self.calls(dataset)
        stack = functools.partial(_stack, dataset)
        own = hosts.local_share(calls) if shared else calls
        with advice_if_out_of_memory(lambda: _smaller_batch(calls)):
            for (indices, _), outputs in self._forward.run(_outputs, own, stack):
                real = indices != FILLER
                yield indices[real], jax.tree.map(lambda array, real=real: array[real], outputs)

    def calls(self, dataset: Dataset) -> list[PlannedBatch]:
        device_profile = current_device_profile(device=self._target)
        lengths, shapes = dataset.encoded.lengths, self._shapes(dataset, device_profile)
        return list(plan_batches(lengths, shapes, device_profile, self._batch_size))

    def program(self, dataset: Dataset, call: PlannedBatch) -> Any:
        """Compiles the program that runs one of `calls`."""
        return self._forward.compile(_outputs, _stack(dataset, call))

    def warm_up(self) -> None:
        """Compiles the program of every shape, for the model and for its parser."""
        pipeline, spec = self._pipeline, self._pipeline.spec
        blank = pipeline.prepare([BLANK_PAIR], parse=False)
        for shape in self._shapes(blank, current_device_profile()):
            self.program(
                blank, PlannedBatch(np.full(shape.rows * jax.local_device_count(), FILLER), shape)
            )
        if pipeline.parser and spec.needs_parser:
            pipeline.parser.warm_up(spec.max_tokens, trees=spec.parser_feature in STRUCTURES)

    def _shapes(self, dataset: Dataset, device_profile: DeviceProfile) -> list[BatchShape]:
        spec, lengths = self._pipeline.spec, dataset.encoded.lengths
        most = MOST_PROGRAMS - spec.needs_parser * len(
            sentence_shapes(spec.max_tokens, device_profile)
        )
        longest = max(self._pipeline.longest, int(lengths.max(initial=0)))
        rows = self._batch_size and -(-self._batch_size // jax.local_device_count())
        return batch_shapes(longest, lengths.shape[1], device_profile, most, rows)


def _smaller_batch(calls: list[PlannedBatch]) -> str:
    largest = max(calls, key=lambda call: call.shape.rows * sum(call.shape.lengths))
    if largest.shape.rows == 1:
        return "It had one pair at a time, so only a smaller model or shorter text helps."
    return (
        f"Try --batch_size={len(largest.indices) // 2}, or for a training run's own scoring "
        "NLI_JAX_TUNING=cpu."
    )


def _stack(dataset: Dataset, call: PlannedBatch) -> tuple[Batch]:
    _, lengths, token_budget = call.shape
    return (dataset.batch(call.indices, (*lengths, token_budget) if token_budget else lengths),)
