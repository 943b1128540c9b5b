"""Scores pairs with a trained model. Input of any length is streamed through it in chunks."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from numbers import Integral
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from flax import nnx

from nli_jax.data.pairs import Pair, reported_truncations
from nli_jax.inference.batched_model import BatchedModel
from nli_jax.inference.pipeline import Dataset, Pipeline
from nli_jax.runtime import hosts
from nli_jax.runtime.progress import advance
from parser_port.errors import InputError
from parser_port.io.chunks import take
from parser_port.nn.device_profile import current_device_profile

if TYPE_CHECKING:
    from jaxtyping import Float

_CHUNK_PAIRS = 4096  # The pairs that are sorted by length together. This bounds the memory used.


@dataclasses.dataclass(frozen=True)
class Prediction:
    """Holds a model's prediction for one pair.

    Attributes:
        label: The most probable class.
        probabilities: Each class's probability, by name, in the order of the model's `labels`.
        logits: Each class's score before the softmax. Comparing two predictions ignores these.
        reason: Why `structure=True` changed the model's own answer, or None if that answer stands.
    """

    label: str
    probabilities: dict[str, float]
    logits: dict[str, float] = dataclasses.field(default_factory=dict, compare=False)
    reason: str | None = None


def log_softmax(logits: Float[np.ndarray, "... classes"]) -> Float[np.ndarray, "... classes"]:
    """Returns the log-probabilities of logits along their last axis, in float64."""
    logits = logits.astype(np.float64)
    with np.errstate(invalid="ignore"):  # The training loop reports a model that diverged.
        return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def log_odds(logits: Float[np.ndarray, "... classes"], index: int) -> Float[np.ndarray, "..."]:
    """Returns the log-odds of the class at `index` against all the others together."""
    return logits[..., index] - np.logaddexp.reduce(np.delete(logits, index, axis=-1), axis=-1)


def _prefetching_map(encode: Callable, chunks: Iterator[list[Pair]]) -> Iterator[Any]:
    """Maps `encode` over chunks. A thread encodes the next chunk while the caller uses the last."""
    pending: collections.deque[Future] = collections.deque()
    with ThreadPoolExecutor(1, "tokenize") as thread:
        while True:
            try:
                pending.append(thread.submit(encode, next(chunks)))
            except Exception as error:  # The pairs before a bad row still get their results.
                yield from (future.result() for future in pending)
                if isinstance(error, StopIteration):
                    return
                raise
            if len(pending) > 1:
                yield pending.popleft().result()


class PairScorer:
    """Runs a trained model on pairs, and returns their logits, probabilities or labels."""

    # If set, this revises each chunk of the model's predictions, as `structure=True` does.
    corrector: Callable[[list[tuple[Pair, Prediction]]], list[Prediction]] | None = None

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
        self.pipeline, self.model, self.dtype = pipeline, model, dtype
        self._batch_size = batch_size and int(batch_size)
        self._batched = BatchedModel(pipeline, model, self._batch_size, dtype)

    @property
    def labels(self) -> list[str]:
        """Returns the names of the model's classes, in the order of its logits."""
        return list(self.pipeline.spec.labels)

    def stream_logits(
        self, pairs: Iterable[Pair], pipeline: Pipeline | None = None
    ) -> Iterator[tuple[Pair, Float[np.ndarray, " classes"]]]:
        """Yields each pair with the model's own logits. `pipeline` may truncate it differently."""
        return self._by_pair(pairs, self.logits, pipeline)

    def stream(
        self, pairs: Iterable[Pair], pipeline: Pipeline | None = None
    ) -> Iterator[tuple[Pair, Prediction]]:
        """Yields each pair with its `Prediction`, in the order of the input."""
        scored = self.stream_logits(pairs, pipeline)
        predicted = ((pair, self.from_logits(logits)) for pair, logits in scored)
        if not self.corrector:
            yield from predicted
            return
        while chunk := take(predicted, _CHUNK_PAIRS, lambda item: item[0].characters):
            yield from zip((pair for pair, _ in chunk), self.corrector(chunk), strict=True)

    def from_logits(self, logits: Float[np.ndarray, " classes"]) -> Prediction:
        by_label = dict(zip(self.labels, logits.tolist(), strict=True))
        return dataclasses.replace(self.prediction(log_softmax(logits)), logits=by_label)

    def prediction(self, log_probabilities: Float[np.ndarray, " classes"]) -> Prediction:
        probabilities = dict(zip(self.labels, np.exp(log_probabilities).tolist(), strict=True))
        return Prediction(self.labels[log_probabilities.argmax()], probabilities)

    def score(
        self, pairs: Iterable[Pair], *, cache: bool = False
    ) -> Iterator[tuple[Pair, Float[np.ndarray, " classes"]]]:
        """Yields each pair with its log-probabilities, in the order of the input.

        `cache` keeps the parser's features on disk, for data that many models are evaluated on. It
        is ignored on several hosts, since they can only fill the cache together.
        """
        if self.corrector:
            logits = ((pair, list(found.logits.values())) for pair, found in self.stream(pairs))
            return ((pair, log_softmax(np.array(row))) for pair, row in logits)
        return self._by_pair(pairs, self.log_probabilities, cache=cache and jax.process_count() < 2)

    def log_probabilities(
        self, dataset: Dataset, *, shared: bool = False
    ) -> Float[np.ndarray, "pairs classes"]:
        return log_softmax(self.logits(dataset, shared=shared))

    def logits(
        self, dataset: Dataset, *, shared: bool = False
    ) -> Float[np.ndarray, "pairs classes"]:
        """Returns the logits of every pair in a prepared data set.

        With `shared`, the hosts divide the pairs among them, so every host must call this method.
        """
        classes = len(self.labels) or 1  # Regression has no labels.
        logits = np.zeros((len(dataset.pairs), classes), np.float32)
        for indices, outputs in self._batched.run(dataset, shared):
            logits[indices] = outputs.logits
            advance(len(indices))
        return hosts.gather(logits).sum(axis=0) if shared else logits

    def warm_up_programs(self) -> None:
        """Compiles the program of every batch shape, for the model and for its parser."""
        self._batched.warm_up()

    def _by_pair(
        self,
        pairs: Iterable[Pair],
        compute: Callable[[Dataset], np.ndarray],
        pipeline: Pipeline | None = None,
        cache: bool = False,
    ) -> Iterator[tuple[Pair, np.ndarray]]:
        """Yields each pair with its row of `compute(dataset)`, preparing a chunk at a time."""
        pipeline, remaining = pipeline or self.pipeline, iter(pairs)
        chunk_size = max(_CHUNK_PAIRS, self._batch_size or 0)
        chunks = iter(lambda: take(remaining, chunk_size, lambda pair: pair.characters), [])
        map_chunks = _prefetching_map if current_device_profile().tokenizes_ahead else map
        with reported_truncations() as truncations:
            encoded = map_chunks(lambda chunk: (chunk, pipeline.encode(chunk, truncations)), chunks)
            for chunk, dataset in encoded:
                parsed = pipeline.with_syntax(dataset, cache=cache)
                yield from zip(chunk, compute(parsed), strict=True)
