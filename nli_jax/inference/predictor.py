"""Pairs to labels and probabilities."""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from flax import nnx

from nli_jax.data.batch import Batch
from nli_jax.data.flat import filled
from nli_jax.data.formats.python_rows import pair_from_item
from nli_jax.data.pairs import Pair, Sentence, reported_cuts
from nli_jax.data.shapes import Shape, rooms_needed
from nli_jax.inference import zero_shot
from nli_jax.inference.claims import Verdict, check
from nli_jax.inference.encoded import EncodedPieces
from nli_jax.inference.pipeline import Dataset, Pipeline
from nli_jax.models.execution import set_precision, set_prediction_form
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
    logits: dict[str, float] = dataclasses.field(default_factory=dict, compare=False)


def _logits(model: Any, batch: Batch) -> jax.Array:
    return model(batch.inputs, batch.syntax).astype(np.float32)


def _represent(model: Any, batch: Batch) -> jax.Array:
    return model.represent(batch.inputs, batch.syntax).astype(np.float32)


def _given_pairs(items: Iterable[Any]) -> Iterator[Pair]:
    return itertools.starmap(pair_from_item, enumerate(items))


def _given_texts(texts: Iterable[str] | str, role: str) -> Iterator[str]:
    if isinstance(texts, Mapping) or hasattr(texts, "columns"):  # These would give their keys.
        raise InputError(f"Give the {role}s as a list or one column, not a {type(texts).__name__}.")
    for number, text in enumerate([texts] if isinstance(texts, str) else texts):
        if not isinstance(text, str):
            raise InputError(f"The {role} at {number} must be a string, not {text!r:.60}.")
        yield text


def _normalised(logits: Float[np.ndarray, "*pairs classes"]) -> Float[np.ndarray, "*pairs classes"]:
    """Log-probabilities, in float64."""
    logits = logits.astype(np.float64)
    with np.errstate(invalid="ignore"):  # The training loop reports a model that diverged.
        return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def _with_rooms(calls: list[Call], pieces: np.ndarray) -> list[Call]:
    """Calls of one shape share the room that the fullest needs, so that they compile once."""
    rooms: dict[tuple, Shape] = collections.defaultdict(lambda: (0,))
    for indices, rows, shape in calls:
        tokens = np.pad(pieces[indices], ((0, rows - len(indices)), (0, 0)))
        needed = rooms_needed(tokens, jax.local_device_count(), np.array(shape))
        rooms[rows, shape] = max(rooms[rows, shape], tuple(needed.tolist()))
    return [call._replace(shape=call.shape + rooms[call[1:]]) for call in calls]


class Predictor:
    """A trained model. Get one from `nli_jax.load`.

    `labels`, `predict`, `embed`, `classify` and `check` are public.
    """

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
        set_prediction_form(running)
        self._forward = Forward(running)

    @property
    def labels(self) -> list[str]:
        return list(self.pipeline.spec.labels)

    def predict(self, pairs: Iterable[Sequence[str] | Mapping[str, Any]]) -> list[Prediction]:
        """Labels (premise, hypothesis) tuples, or rows with named fields, as JSON or pandas has."""
        return [prediction for _, prediction in self.stream(_given_pairs(pairs))]

    def embed(
        self, pairs: Iterable[Sequence[str] | Mapping[str, Any]]
    ) -> Float[np.ndarray, "pairs size"]:
        """For the pairs that `predict` takes, the vectors that the model's output layer reads."""
        if not hasattr(self.model, "represent"):
            raise InputError(
                f"The model {self.pipeline.spec.name} has no vector for a pair. A model of your "
                "own gets one from a method represent(inputs, syntax, rngs)."
            )
        given = list(_given_pairs(pairs))
        blank = Pair(Sentence(""), Sentence(""))  # Tells the size, if there are no pairs.
        found = self._by_pair(given or [blank], functools.partial(self._outputs, _represent))
        return np.stack([vector for _, vector in found])[: len(given)]

    def classify(
        self,
        texts: Iterable[str] | str,
        labels: Sequence[str] | str,
        template: str = zero_shot.TEMPLATE,
        multi_label: bool = False,
    ) -> list[zero_shot.Classification]:
        """Scores any labels for each text. They sum to 1, but not under `multi_label`."""
        hypotheses = zero_shot.hypotheses_of(labels, template)
        numbered = enumerate(_given_texts(texts, "text"))
        return [said for _, said in zero_shot.classify(self, numbered, hypotheses, multi_label)]

    def check(self, document: str, claims: Iterable[str] | str) -> list[Verdict]:
        """Labels each claim against a document of any length, with the passage that decided it."""
        if not isinstance(document, str):
            raise InputError(f"The document must be its text, not a {type(document).__name__}.")
        return list(check(self, document, _given_texts(claims, "claim")))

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
        for indices, output in self._run(_logits, dataset, shared):
            logits[indices] = output
        return hosts.gather(logits).sum(axis=0) if shared else logits

    def _by_pair(
        self,
        pairs: Iterable[Pair],
        compute: Callable[[Dataset], np.ndarray],
        pipeline: Pipeline | None = None,
        cache: bool = False,
    ) -> Iterator[tuple[Pair, np.ndarray]]:
        """Each pair with its row of `compute`, which is given a chunk of them at a time."""
        remaining, most = iter(pairs), max(_CHUNK_PAIRS, self._batch_size or 0)
        with reported_cuts() as cuts:
            while chunk := take(remaining, most, lambda pair: pair.characters):
                dataset = (pipeline or self.pipeline).prepare(chunk, cache=cache, cuts=cuts)
                yield from zip(chunk, compute(dataset), strict=True)

    def _outputs(self, function: Callable, dataset: Dataset) -> np.ndarray:
        indices, outputs = map(np.concatenate, zip(*self._run(function, dataset), strict=True))
        return outputs[indices.argsort()]

    def _run(
        self, function: Callable, dataset: Dataset, shared: bool = False
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each call to the devices, its pairs' indices and their `function(model, batch)`."""
        calls = list(plan_calls(dataset.buckets, self._batch_size))
        if isinstance(dataset.encoded, EncodedPieces):  # A word model would rather compile less.
            calls = _with_rooms(calls, dataset.encoded.lengths)

        def stack(call: Call) -> tuple[Batch]:
            return (dataset.batch(filled(call.indices, call.rows), call.shape),)

        own = hosts.own_share(calls) if shared else calls
        for call, output in self._forward.run(function, own, stack):
            yield call.indices, output[: len(call.indices)]
