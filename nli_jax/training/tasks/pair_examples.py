"""Turns labelled pairs into a classifier's training examples, and computes their loss."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from nli_jax.data.labels import (
    ENTAILMENT,
    NON_ENTAILMENT,
    class_numbers,
    standard_label,
    translations,
)
from nli_jax.data.pairs import Pair
from nli_jax.inference.pipeline import Dataset
from nli_jax.models.contract import require_logits
from nli_jax.models.inputs import Batch
from nli_jax.models.registry import model_kind
from nli_jax.training.batches import BatchRequest, Examples
from parser_port.errors import InputError

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int


def pair_targets(labels: list[str], pairs: Sequence[Pair]) -> Int[np.ndarray, " pairs"]:
    """Returns each pair's class index. A negative target `~c` means any class except `c`.

    Such a target is for a pair that is only known not to be entailed, if several classes fit that.
    """
    gold = np.array([str(pair.label) for pair in pairs])
    ambiguous = (gold == NON_ENTAILMENT) & (NON_ENTAILMENT not in labels)
    targets = np.zeros(len(gold), np.int32)
    targets[~ambiguous] = class_numbers(labels, gold[~ambiguous].tolist())
    if ambiguous.any():
        entailed = labels.index(ENTAILMENT)
        targets[ambiguous] = 1 - entailed if len(labels) == 2 else ~entailed
    return targets


def pair_examples(dataset: Dataset) -> Examples:
    """Returns the training examples of `dataset`, whose batches have the pairs' class targets."""
    targets = pair_targets(dataset.spec.labels, dataset.pairs)

    def collate(request: BatchRequest) -> Batch:
        batch = dataset.batch(request.indices, request.shape, request.solo_shape, request.noise_key)
        return batch._replace(targets=targets[request.indices])

    max_shapes = model_kind(dataset.spec.name).max_shapes
    return Examples(dataset.buckets, collate, dataset.encoded.lengths, max_shapes=max_shapes)


def class_weights(setting: str, labels: Sequence[str], counts: np.ndarray) -> np.ndarray:
    """Parses `train.class_weights` into one weight for each of `labels`.

    `setting` is a list such as `neutral=2`, where an unnamed class has weight 1, or `balanced`,
    which weights each class inversely to its number of training pairs in `counts`.
    """
    if setting.strip() == "balanced":
        return (counts.sum() / (len(labels) * np.maximum(counts, 1))).astype(np.float32)
    entries = [entry.rpartition("=") for entry in setting.split(",") if entry.strip()]
    names = [standard_label(name) or name.strip() for name, _, _ in entries]
    if not set(names) <= set(labels):  # The names may be spelt as in the data.
        names = [translations(names)[name] for name in names]
    try:
        given = {name: float(entry[2]) for name, entry in zip(names, entries, strict=True)}
    except ValueError:
        given = {}
    is_valid = all(name in labels and 0 < weight < math.inf for name, weight in given.items())
    if not is_valid or len(given) < len(entries):
        raise InputError(
            f"train.class_weights is balanced, or gives classes weights above 0, as in "
            f"{labels[0]}=2; not {setting!r}. The classes are: {', '.join(labels)}."
        )
    return np.array([given.get(label, 1) for label in labels], np.float32)


def pair_losses(
    model: Any, batch: Batch, rngs: nnx.Rngs | None, class_weights: np.ndarray | None = None
) -> Float[Array, " batch"]:
    """Returns each row's cross-entropy, multiplied by the weight of its class.

    A row with several correct classes uses their summed probability and their mean weight.
    """
    logits, targets = model(batch.inputs, batch.syntax, rngs), batch.targets[:, None]
    if class_weights is not None:
        require_logits(logits, len(targets), len(class_weights))
    classes = jnp.arange(logits.shape[-1])
    correct = jnp.where(targets < 0, classes != ~targets, classes == targets)
    weights = 1.0 if class_weights is None else (correct * class_weights).sum(-1) / correct.sum(-1)
    log_probabilities = jax.nn.log_softmax(logits.astype(np.float32))
    return -weights * jax.nn.logsumexp(log_probabilities, axis=-1, where=correct)
