"""Labelled pairs as a classifier's training data, and its loss."""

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
from nli_jax.training.batches import Examples, Request
from parser_port.errors import InputError

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int


def pair_targets(labels: list[str], pairs: Sequence[Pair]) -> Int[np.ndarray, " pairs"]:
    """Each pair's class. A negative number, `~c`, stands for any class but `c`.

    That is for a pair that is only known not to be entailed, where several classes would fit.
    """
    gold = np.array([str(pair.label) for pair in pairs])
    open_ended = (gold == NON_ENTAILMENT) & (NON_ENTAILMENT not in labels)
    targets = np.zeros(len(gold), np.int32)
    targets[~open_ended] = class_numbers(labels, gold[~open_ended].tolist())
    if open_ended.any():
        entailed = labels.index(ENTAILMENT)
        targets[open_ended] = 1 - entailed if len(labels) == 2 else ~entailed
    return targets


def pair_examples(dataset: Dataset) -> Examples:
    targets = pair_targets(dataset.spec.labels, dataset.pairs)

    def stack(request: Request) -> Batch:
        indices, _, shape, alone, draw = request
        return dataset.batch(indices, shape, alone, draw)._replace(targets=targets[indices])

    most_shapes = model_kind(dataset.spec.name).most_shapes
    return Examples(dataset.buckets, stack, dataset.encoded.lengths, most_shapes=most_shapes)


def pair_losses(
    model: Any, batch: Batch, rngs: nnx.Rngs | None, class_weights: np.ndarray | None = None
) -> Float[Array, " batch"]:
    """Each row's cross-entropy, times the weight of its class.

    A row with several right classes has their summed probability, and their mean weight.
    """
    logits, targets = model(batch.inputs, batch.syntax, rngs), batch.targets[:, None]
    if class_weights is not None:
        require_logits(logits, len(targets), len(class_weights))
    classes = jnp.arange(logits.shape[-1])
    right = jnp.where(targets < 0, classes != ~targets, classes == targets)
    weights = 1.0 if class_weights is None else (right * class_weights).sum(-1) / right.sum(-1)
    log_probabilities = jax.nn.log_softmax(logits.astype(np.float32))
    return -weights * jax.nn.logsumexp(log_probabilities, axis=-1, where=right)


def class_weights(setting: str, labels: Sequence[str], counts: np.ndarray) -> np.ndarray:
    """A weight for each of `labels`, of which training has `counts`. Unnamed classes have 1."""
    if setting.strip() == "balanced":
        return (counts.sum() / (len(labels) * np.maximum(counts, 1))).astype(np.float32)
    entries = [entry.rpartition("=") for entry in setting.split(",") if entry.strip()]
    names = [standard_label(name) or name.strip() for name, _, _ in entries]
    if not set(names) <= set(labels):  # They may be spelt as the data spells them.
        names = [translations(names)[name] for name in names]
    try:
        given = {name: float(entry[2]) for name, entry in zip(names, entries, strict=True)}
    except ValueError:
        given = {}
    sound = all(name in labels and 0 < weight < math.inf for name, weight in given.items())
    if not sound or len(given) < len(entries):
        raise InputError(
            f"train.class_weights is balanced, or gives classes weights above 0, as in "
            f"{labels[0]}=2; not {setting!r}. The classes are: {', '.join(labels)}."
        )
    return np.array([given.get(label, 1) for label in labels], np.float32)
