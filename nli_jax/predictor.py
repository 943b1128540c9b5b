"""The public `Predictor`, which `nli_jax.load` returns."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nli_jax.applications import zero_shot
from nli_jax.applications.claims import Verdict, check
from nli_jax.data.formats.python_rows import pair_from_item
from nli_jax.data.pairs import Pair
from nli_jax.inference.batched_model import BLANK_PAIR
from nli_jax.inference.pipeline import Dataset
from nli_jax.inference.scorer import PairScorer, Prediction
from parser_port.errors import InputError

if TYPE_CHECKING:
    from jaxtyping import Float


def _given_pairs(items: Iterable[Any]) -> Iterator[Pair]:
    return itertools.starmap(pair_from_item, enumerate(items))


def _given_texts(texts: Iterable[str] | str, role: str) -> Iterator[str]:
    if isinstance(texts, Mapping) or hasattr(texts, "columns"):  # These would give their keys.
        raise InputError(f"Give the {role}s as a list or one column, not a {type(texts).__name__}.")
    for number, text in enumerate([texts] if isinstance(texts, str) else texts):
        if not isinstance(text, str):
            raise InputError(f"The {role} at {number} must be a string, not {text!r:.60}.")
        yield text


class Predictor(PairScorer):
    """A trained model. Get one from `nli_jax.load`.

    `labels`, `predict`, `embed`, `classify`, `check` and `warm_up` are public.
    """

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
        found = self._by_pair(given or [BLANK_PAIR], self._vectors)  # It tells the size.
        return np.stack([vector for _, vector in found])[: len(given)]

    def classify(
        self,
        texts: Iterable[str] | str,
        labels: Sequence[str] | str,
        template: str = zero_shot.TEMPLATE,
        multi_label: bool = False,
    ) -> list[zero_shot.Classification]:
        """Scores any labels for each text. They sum to 1, but not under `multi_label`."""
        hypotheses = zero_shot.make_hypotheses(labels, template)
        numbered = enumerate(_given_texts(texts, "text"))
        return [said for _, said in zero_shot.classify(self, numbered, hypotheses, multi_label)]

    def check(self, document: str, claims: Iterable[str] | str) -> list[Verdict]:
        """Labels each claim against a document of any length, with the passage that decided it."""
        if not isinstance(document, str):
            raise InputError(f"The document must be its text, not a {type(document).__name__}.")
        return list(check(self, document, _given_texts(claims, "claim")))

    def _vectors(self, dataset: Dataset) -> np.ndarray:
        found = ((indices, outputs.vectors) for indices, outputs in self._batched.run(dataset))
        indices, vectors = map(np.concatenate, zip(*found, strict=True))
        return vectors[indices.argsort()]
