"""Pairs to labels and probabilities."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from flax import nnx
from jaxtyping import Float

from nli_jax import devices, hosts
from nli_jax.data.batching import group_by_length
from nli_jax.data.pair_files import pair_from_row
from nli_jax.data.pairs import Pair
from nli_jax.packing import packed
from nli_jax.pipeline import Dataset, Pipeline
from parser_port.errors import InputError

_CHUNK_PAIRS = 4096  # Sorted by length together; this bounds a long input's memory.
_BATCH_ROWS = 32


@dataclasses.dataclass(frozen=True)
class Prediction:
    label: str
    probabilities: dict[str, float]


@functools.lru_cache(maxsize=8)
def _compiled(graph: nnx.GraphDef) -> Callable:
    """Predictors of one architecture, such as those of a run's dev scorings, compile once."""

    def forward(state: nnx.State, batch: tuple) -> jax.Array:
        # Accelerators round float32 products by default, and a score should not depend on one.
        with jax.default_matmul_precision("highest"):
            return nnx.merge(graph, state)(*batch)

    return devices.parallel_forward(forward)


class Predictor:
    """A trained model. Get one from `nli_jax.load`; `predict` and `labels` are public."""

    def __init__(self, pipeline: Pipeline, model: nnx.Module):
        self.pipeline, self.model = pipeline, model
        graph, state = nnx.split(model)
        self._forward = functools.partial(_compiled(graph), devices.replicate(state))

    @property
    def labels(self) -> list[str]:
        return list(self.pipeline.spec.labels)

    def predict(self, pairs: Iterable[Sequence[str] | Mapping[str, Any]]) -> list[Prediction]:
        """Labels (premise, hypothesis) tuples, or dictionaries like the rows of a JSON file."""
        return [
            prediction
            for _, prediction in self.stream(itertools.starmap(_as_pair, enumerate(pairs)))
        ]

    def stream(self, pairs: Iterable[Pair]) -> Iterator[tuple[Pair, Prediction]]:
        return ((pair, self.prediction(scores)) for pair, scores in self.score(pairs))

    def prediction(self, log_probabilities: Float[np.ndarray, " classes"]) -> Prediction:
        probabilities = dict(zip(self.labels, np.exp(log_probabilities).tolist(), strict=True))
        return Prediction(self.labels[log_probabilities.argmax()], probabilities)

    def score(self, pairs: Iterable[Pair]) -> Iterator[tuple[Pair, Float[np.ndarray, " classes"]]]:
        """Each pair, in order, with its log-probabilities."""
        remaining = iter(pairs)
        while chunk := list(itertools.islice(remaining, _CHUNK_PAIRS)):
            yield from zip(chunk, self.log_probabilities(self.pipeline.prepare(chunk)), strict=True)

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
        count = len(dataset.examples)
        rows = devices.padded_rows(1 if count == 1 else _BATCH_ROWS)
        logits = np.zeros((count, len(self.labels) or 1), np.float32)  # Regression has no labels.
        batches = group_by_length(dataset.lengths, np.arange(count), rows)
        running: collections.deque[tuple[np.ndarray, jax.Array]] = collections.deque()

        def collect(leave: int) -> None:
            while len(running) > leave:
                indices, output = running.popleft()
                logits[indices] = np.asarray(output)[: len(indices)]

        for indices in hosts.own_share(batches) if shared else batches:
            batch = packed(dataset.batch(indices, rows), jax.local_device_count())
            running.append((indices, self._forward(batch)))
            collect(leave=1)  # The next batch is stacked while this one runs.
        collect(leave=0)
        return hosts.gather(logits).sum(axis=0) if shared else logits


def _as_pair(position: int, item: Any) -> Pair:
    if not isinstance(item, Mapping):
        if isinstance(item, str) or not np.iterable(item) or len(item := tuple(item)) != 2:
            raise InputError(
                f"predict takes a list of (premise, hypothesis) pairs, and item {position} is "
                f"{item!r}."
            )
        item = dict(zip(("premise", "hypothesis"), item, strict=True))
    try:
        return pair_from_row(item, position)
    except InputError as error:
        raise InputError(f"Pair {position}: {error}") from None
