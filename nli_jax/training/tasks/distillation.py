"""`train.distillation`: real pairs teach the source's own answers, so that it forgets less."""

from __future__ import annotations

import functools
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from flax import nnx

from nli_jax.data.batch import Batch
from nli_jax.data.labels import translations
from nli_jax.data.pairs import Pair
from nli_jax.training.batches import Examples, Request
from nli_jax.training.settings import Settings
from nli_jax.training.tasks.pair_examples import cross_entropies
from nli_jax.training.tasks.starting_point import StartingPoint
from parser_port.errors import InputError

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int

logger = logging.getLogger(__name__)


def _source_columns(source: Sequence[str], labels: Sequence[str]) -> list[int]:
    known = list(translations(source).values())
    if sorted(known) != sorted(labels):
        raise InputError(
            "train.distillation needs a source with the data's classes. It has "
            f"{', '.join(source)}, and the data has {', '.join(labels)}."
        )
    return [known.index(label) for label in labels]


def _visited(examples: Examples, settings: Settings) -> Int[np.ndarray, " pairs"]:
    order = examples.order(settings.train.batch_size, settings.seed)
    steps = min(order.steps_per_epoch, settings.train.max_steps or order.steps_per_epoch)
    return np.sort(np.concatenate([order[step] for step in range(steps)]))


def with_source_answers(
    examples: Examples,
    real: Sequence[Pair],
    labels: Sequence[str],
    start: StartingPoint,
    settings: Settings,
    ask: bool,
) -> Examples:
    """Each row's targets become its class, the source's logits, and their share of its loss.

    The examples begin with the `real` pairs. The rest are made ones, which the source is meant to
    get wrong. Without `ask` the logits are zeros, so that a run can be planned at once.
    """
    columns = _source_columns(start.source_labels(), labels)
    shares = np.zeros(len(examples.buckets), np.float32)
    shares[: len(real)] = settings.train.distillation

    @functools.cache  # Left until a batch is built, since a finished run builds none.
    def answers() -> Float[np.ndarray, "examples classes"]:
        logits = np.zeros((len(shares), len(labels)), np.float32)
        asked = _visited(examples, settings)
        if ask and len(asked := asked[asked < len(real)]):
            logger.info("Asking the source about the %d real pairs that will be read.", len(asked))
            source = start.source_model()
            dataset = start.for_training(source.pipeline).prepare([real[n] for n in asked])
            logits[asked] = source.logits(dataset, shared=True)[:, columns]
        return logits

    def stack(request: Request) -> Batch:
        batch, rows = examples.stack(request), request.indices
        return batch._replace(targets=(batch.targets, answers()[rows], shares[rows]))

    return examples._replace(stack=stack)


def distilled_losses(
    model: Any, batch: Batch, rngs: nnx.Rngs | None, class_weights: np.ndarray
) -> Float[Array, " batch"]:
    """Mixes each row's cross-entropy with how far its logits are from the source's."""
    classes, answers, shares = batch.targets
    logits = model(batch.inputs, batch.syntax, rngs).astype(np.float32)
    # Not probabilities: on pairs that the source knows by heart, a drift would hardly move them.
    drift = jnp.var(logits - answers, axis=-1) / 2
    return (1 - shares) * cross_entropies(logits, classes, class_weights) + shares * drift
