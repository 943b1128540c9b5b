"""Runs a model on a data set, on this host's devices, in batches of a few fixed shapes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from nli_jax.data.pairs import Pair, Sentence
from nli_jax.inference.pipeline import Dataset, Pipeline
from nli_jax.models.classifier import Classifier
from nli_jax.models.execution import adapt_model, precompute_constants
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

# For a model and its parser together. With the one that reads pronouns in `check`, there are 24.
_MAX_PROGRAMS = 23
BLANK_PAIR = Pair(Sentence(""), Sentence(""))


class Outputs(NamedTuple):
    """Holds a model's logits and pair vectors, so that one program serves `predict` and `embed`."""

    logits: Float[ArrayLike, "pairs classes"]
    vectors: Float[ArrayLike, "pairs size"] | None


def _outputs(model: Any, batch: Batch) -> Outputs:
    arguments = batch.inputs, batch.syntax
    vectors = model.represent(*arguments) if hasattr(model, "represent") else None
    # A `Classifier`'s logits follow from its vectors. Any other model is called twice, and XLA
    # merges the work that the two calls have in common.
    from_vectors = vectors is not None and type(model).__call__ is Classifier.__call__
    logits = model.output(vectors) if from_vectors else model(*arguments)
    return jax.tree.map(lambda array: array.astype(np.float32), Outputs(logits, vectors))


def _for_prediction(model: nnx.Module, dtype: str, profile: DeviceProfile) -> nnx.Module:
    """Returns a copy of the model with fixed weights, and stacked layers if the device scans."""
    model = nnx.clone(model)
    adapt_model(model, dtype, profile)
    precompute_constants(model)
    if not profile.scans_prediction:
        return model
    stacking, state = Stacking(model), nnx.to_pure_dict(nnx.state(model))
    return nnx.merge(stacking.graph, stacking.stacked(state, jnp.stack))


class BatchedModel:
    """Runs a model on this host's devices, in the dtype and layout that suit prediction there.

    Given a `target` device, it only compiles for that device, and the model may be abstract.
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
        profile, dtype = current_device_profile(device=target), devices.chosen_dtype(dtype, target)
        convert = functools.partial(_for_prediction, dtype=dtype, profile=profile)
        converted = jax.eval_shape(convert, model) if target else convert(model)
        precision = profile.precision_to_predict(dtype)
        self._forward = Forward(converted, precision, target and [target])

    def run(self, dataset: Dataset, shared: bool = False) -> Iterator[tuple[np.ndarray, Outputs]]:
        """Yields the indices and the outputs of each batch's pairs, without the padding rows.

        With `shared`, the batches are divided among all hosts, and this host runs only its part.
        """
        batches, stack = self.planned_batches(dataset), functools.partial(_stack, dataset)
        local_batches = hosts.local_share(batches) if shared else batches
        with advice_if_out_of_memory(lambda: _memory_advice(batches)):
            for (indices, _), outputs in self._forward.run(_outputs, local_batches, stack):
                mask = indices != FILLER
                yield indices[mask], jax.tree.map(operator.itemgetter(mask), outputs)

    def planned_batches(self, dataset: Dataset) -> list[PlannedBatch]:
        """Groups a data set's pairs by length into batches, each of which is one dispatch."""
        profile = current_device_profile(device=self._target)
        shapes = self._shapes(dataset, profile)
        return list(plan_batches(dataset.encoded.lengths, shapes, profile, self._batch_size))

    def program(self, dataset: Dataset, batch: PlannedBatch) -> Any:
        """Compiles and returns the XLA program for the shape of `batch`."""
        return self._forward.compile(_outputs, _stack(dataset, batch))

    def warm_up(self) -> None:
        """Compiles the program of every batch shape, for the model and for its parser."""
        pipeline, spec = self._pipeline, self._pipeline.spec
        blank = pipeline.prepare([BLANK_PAIR], parse=False)
        for shape in self._shapes(blank, current_device_profile()):
            indices = np.full(shape.rows * jax.local_device_count(), FILLER)
            self.program(blank, PlannedBatch(indices, shape))
        if pipeline.parser and spec.needs_parser:
            pipeline.parser.warm_up(spec.max_tokens, trees=spec.parser_feature in STRUCTURES)

    def _shapes(self, dataset: Dataset, profile: DeviceProfile) -> list[BatchShape]:
        spec, lengths = self._pipeline.spec, dataset.encoded.lengths
        parser_programs = len(sentence_shapes(spec.max_tokens, profile)) if spec.needs_parser else 0
        longest = max(self._pipeline.longest, int(lengths.max(initial=0)))
        max_shapes = _MAX_PROGRAMS - parser_programs
        max_rows = self._batch_size and -(-self._batch_size // jax.local_device_count())
        return batch_shapes(longest, lengths.shape[1], profile, max_shapes, max_rows)


def _memory_advice(batches: list[PlannedBatch]) -> str:
    largest = max(batches, key=lambda batch: batch.shape.rows * sum(batch.shape.lengths))
    if largest.shape.rows == 1:
        return "It ran one pair at a time, so only a smaller model or shorter text helps."
    return (
        f"Try --batch_size={len(largest.indices) // 2}, or NLI_JAX_TUNING=cpu if this was an "
        "evaluation during training."
    )


def _stack(dataset: Dataset, batch: PlannedBatch) -> tuple[Batch]:
    _, lengths, token_budget = batch.shape
    return (dataset.batch(batch.indices, (*lengths, token_budget) if token_budget else lengths),)
