"""Runs a model on a stream of pairs, and gives their labels and probabilities."""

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
from parser_port.errors import InputError
from parser_port.io.chunks import take
from parser_port.nn.device_profile import current_device_profile

if TYPE_CHECKING:
    from jaxtyping import Float

_CHUNK_PAIRS = 4096  # Sorted by length together; this bounds a long input's memory.


@dataclasses.dataclass(frozen=True)
class Prediction:
    label: str
    probabilities: dict[str, float]
    logits: dict[str, float] = dataclasses.field(default_factory=dict, compare=False)


def _normalised(logits: Float[np.ndarray, "*pairs classes"]) -> Float[np.ndarray, "*pairs classes"]:
    """Log-probabilities, in float64."""
    logits = logits.astype(np.float64)
    with np.errstate(invalid="ignore"):  # The training loop reports a model that diverged.
        return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def _one_ahead(encode: Callable, chunks: Iterator[list[Pair]]) -> Iterator[Any]:
    """Maps `encode` over the chunks. A thread encodes the next while the caller works on one."""
    coming: collections.deque[Future] = collections.deque()
    with ThreadPoolExecutor(1, "tokenize") as thread:
        while True:
            try:
                coming.append(thread.submit(encode, next(chunks)))
            except Exception as error:  # The pairs before a bad row still get their results.
                yield from (future.result() for future in coming)
                if isinstance(error, StopIteration):
                    return
                raise
            if len(coming) > 1:
                yield coming.popleft().result()


class PairScorer:
    """Runs a trained model on pairs, and returns their logits, probabilities or labels."""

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
        self._batched = BatchedModel(pipeline, model, self._batch_size, dtype)

    @property
    def labels(self) -> list[str]:
        return list(self.pipeline.spec.labels)

    def warm_up(self) -> None:
        """Compiles every program that a request can need, so that no later request waits for one.

        There are at most 24. Without this call, each is compiled when it is first needed.
        """
        self._batched.warm_up()

    def stream_logits(
        self, pairs: Iterable[Pair], pipeline: Pipeline | None = None
    ) -> Iterator[tuple[Pair, Float[np.ndarray, " classes"]]]:
        """Another `pipeline` may cut the pairs otherwise."""
        return self._by_pair(pairs, self.logits, pipeline)

    def stream(self, pairs: Iterable[Pair]) -> Iterator[tuple[Pair, Prediction]]:
        for pair, logits in self.stream_logits(pairs):
            named = dict(zip(self.labels, logits.tolist(), strict=True))
            yield pair, dataclasses.replace(self.prediction(_normalised(logits)), logits=named)

    def prediction(self, log_probabilities: Float[np.ndarray, " classes"]) -> Prediction:
        probabilities = dict(zip(self.labels, np.exp(log_probabilities).tolist(), strict=True))
        return Prediction(self.labels[log_probabilities.argmax()], probabilities)

    def score(
        self, pairs: Iterable[Pair], *, cache: bool = False
    ) -> Iterator[tuple[Pair, Float[np.ndarray, " classes"]]]:
        """Each pair, in order, with its log-probabilities.

        `cache` keeps their syntax, for a set that meets many models. Several hosts fill the cache
        together, so one of them that scores alone does without it.
        """
        return self._by_pair(pairs, self.log_probabilities, cache=cache and jax.process_count() < 2)

    def log_probabilities(
        self, dataset: Dataset, *, shared: bool = False
    ) -> Float[np.ndarray, "pairs classes"]:
        return _normalised(self.logits(dataset, shared=shared))

    def logits(
        self, dataset: Dataset, *, shared: bool = False
    ) -> Float[np.ndarray, "pairs classes"]:
        """Runs the model on every pair of a data set.

        If the work is `shared`, every host must call this, and each pair is run by one.
        """
        classes = len(self.labels) or 1  # Regression has no labels.
        logits = np.zeros((len(dataset.pairs), classes), np.float32)
        for indices, outputs in self._batched.run(dataset, shared):
            logits[indices] = outputs.logits
        return hosts.gather(logits).sum(axis=0) if shared else logits

    def _by_pair(
        self,
        pairs: Iterable[Pair],
        compute: Callable[[Dataset], np.ndarray],
        pipeline: Pipeline | None = None,
        cache: bool = False,
    ) -> Iterator[tuple[Pair, np.ndarray]]:
        """Each pair with its row of `compute`, which is given a chunk of them at a time."""
        pipeline, most = pipeline or self.pipeline, max(_CHUNK_PAIRS, self._batch_size or 0)
        remaining, mapped = (
            iter(pairs),
            _one_ahead if current_device_profile().tokenizes_ahead else map,
        )
        chunks = iter(lambda: take(remaining, most, lambda pair: pair.characters), [])
        with reported_truncations() as cuts:
            for chunk, dataset in mapped(lambda own: (own, pipeline.encode(own, cuts)), chunks):
                parsed = pipeline.with_syntax(dataset, cache=cache)
                yield from zip(chunk, compute(parsed), strict=True)
