"""Labelled pairs as a classifier's training data, and its loss."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from nli_jax.data.batch import Batch
from nli_jax.data.labels import class_numbers
from nli_jax.inference.pipeline import Dataset
from nli_jax.models.contract import require_logits
from nli_jax.training.batches import Examples, Request

if TYPE_CHECKING:
    from jaxtyping import Array, Float


def pair_examples(dataset: Dataset) -> Examples:
    gold = [str(pair.label) for pair in dataset.pairs]
    targets = np.array(class_numbers(dataset.spec.labels, gold), np.int32)

    def stack(request: Request) -> Batch:
        indices, _, shape, alone, draw = request
        return dataset.batch(indices, shape, alone, draw)._replace(targets=targets[indices])

    return Examples(dataset.buckets, stack, dataset.encoded.lengths)


def pair_losses(
    model: Any, batch: Batch, rngs: nnx.Rngs | None, class_weights: np.ndarray | None = None
) -> Float[Array, " batch"]:
    """Each row's cross-entropy, times the weight of its class."""
    logits, weights = model(batch.inputs, batch.syntax, rngs), jnp.ones(())
    if class_weights is not None:
        require_logits(logits, len(batch.targets), len(class_weights))
        weights = jnp.asarray(class_weights)[batch.targets]
    logits = logits.astype(np.float32)
    return weights * optax.softmax_cross_entropy_with_integer_labels(logits, batch.targets)
