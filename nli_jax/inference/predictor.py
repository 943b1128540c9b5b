"""Pairs to labels and probabilities."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from flax import nnx

from nli_jax.data.batch import Batch
from nli_jax.data.flat import filled
from nli_jax.data.formats.python_rows import pair_from_item
from nli_jax.data.pairs import Pair, reported_cuts
from nli_jax.data.shapes import Shape, rooms_needed
from nli_jax.inference.encoded import EncodedPieces
from nli_jax.inference.pipeline import Dataset, Pipeline
from nli_jax.models.execution import set_precision
from nli_jax.runtime import devices, hosts
from parser_port.errors import InputError
from parser_port.io.chunks import take
from parser_port.nn.calls import Call, plan_calls
from parser_port.nn.local_devices import Forward

if TYPE_CHECKING:
    from jaxtyping import Float

_CHUNK_PAIRS = 4096  # Sorted by length together; this bounds a long input's memory.


@dataclasses.dataclass(frozen=True)
class Prediction:
    label: str
    probabilities: dict[str, float]


def _logits(model: Any, batch: Batch) -> jax.Array:
    return model(batch.inputs, batch.syntax).astype(np.float32)


def _with_rooms(calls: list[Call], pieces: np.ndarray) -> list[Call]:
    """Calls of one shape share the room that the fullest needs, so that they compile once."""
    rooms: dict[tuple, Shape] = collections.defaultdict(lambda: (0,))
    for indices, rows, shape in calls:
        tokens = np.pad(pieces[indices], ((0, rows - len(indices)), (0, 0)))
        needed = rooms_needed(tokens, jax.local_device_count(), np.array(shape))
        rooms[rows, shape] = max(rooms[rows, shape], tuple(needed.tolist()))
    return [call._replace(shape=call.shape + rooms[call[1:]]) for call in calls]


class Predictor:
    """A trained model. Get one from `nli_jax.load`; `predict` and `labels` are public."""

    def __init__(
        self,
        pipeline: Pipeline,
        model: nnx.Module,
        *,
        batch_size: int | None = None,
        dtype: str = "float32",
    ):
        if batch_size is not None and not (isinstance(batch_size, Integral) and batch_size > 0):
            raise InputError(f"batch_size must be a whole number above 0, not {batch_size!r}.")
        self.pipeline, self.model = pipeline, model
        self._batch_size = batch_size and int(batch_size)
        running = nnx.clone(model)
        set_precision(running, devices.chosen_dtype(dtype))
        self._forward = Forward(running)

    @property
    def labels(self) -> list[str]:
        return list(self.pipeline.spec.labels)

    def predict(self, pairs: Iterable[Sequence[str] | Mapping[str, Any]]) -> list[Prediction]:
        """Labels (premise, hypothesis) tuples, or rows with named fields, as JSON or pandas has."""
        given = itertools.starmap(pair_from_item, enumerate(pairs))
        return [prediction for _, prediction in self.stream(given)]

    def stream(self, pairs: Iterable[Pair]) -> Iterator[tuple[Pair, Prediction]]:
        return ((pair, self.prediction(scores)) for pair, scores in self.score(pairs))

    def prediction(self, log_probabilities: Float[np.ndarray, " classes"]) -> Prediction:
        probabilities = dict(zip(self.labels, np.exp(log_probabilities).tolist(), strict=True))
        return Prediction(self.labels[log_probabilities.argmax()], probabilities)

    def score(self, pairs: Iterable[Pair]) -> Iterator[tuple[Pair, Float[np.ndarray, " classes"]]]:
        """Each pair, in order, with its log-probabilities."""
        remaining, most = iter(pairs), max(_CHUNK_PAIRS, self._batch_size or 0)
        with reported_cuts() as cuts:
            while chunk := take(remaining, most, lambda pair: pair.characters):
                dataset = self.pipeline.prepare(chunk, cuts=cuts)
                yield from zip(chunk, self.log_probabilities(dataset), strict=True)

    def log_probabilities(
        self, dataset: Dataset, *, shared: bool = False
    ) -> Float[np.ndarray, "pairs classes"]:
        logits = self.logits(dataset, shared=shared).astype(np.float64)
        with np.errstate(invalid="ignore"):  # The training loop reports a model that diverged.
            return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)

    def logits(
        self, dataset: Dataset, *, shared: bool = False
    ) -> Float[np.ndarray, "pairs classes"]:
        """If the work is `shared`, every host must call this, and each pair is run by one."""
        calls = list(plan_calls(dataset.buckets, self._batch_size))
        if isinstance(dataset.encoded, EncodedPieces):  # A word model would rather compile less.
            calls = _with_rooms(calls, dataset.encoded.lengths)

        def stack(call: Call) -> tuple[Batch]:
            return (dataset.batch(filled(call.indices, call.rows), call.shape),)

        classes = len(self.labels) or 1  # Regression has no labels.
        logits = np.zeros((len(dataset.pairs), classes), np.float32)
        own = hosts.own_share(calls) if shared else calls
        for call, output in self._forward.run(_logits, own, stack):
            logits[call.indices] = output[: len(call.indices)]
        return hosts.gather(logits).sum(axis=0) if shared else logits
