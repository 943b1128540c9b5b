"""The public `Predictor`, which `nli_jax.load` returns."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nli_jax.applications import zero_shot
from nli_jax.applications.grounding.answers import THRESHOLD, check_answers
from nli_jax.applications.grounding.documents import check_claims
from nli_jax.applications.grounding.references import warm_up_parser
from nli_jax.applications.grounding.results import AnswerCheck, Verdict
from nli_jax.applications.structure import corrector
from nli_jax.data.formats.answer_rows import answer_row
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
    """A trained model that labels pairs, classifies texts and checks answers. See `load`."""

    def predict(self, pairs: Iterable[Sequence[str] | Mapping[str, Any]]) -> list[Prediction]:
        """Returns a `Prediction` for each (premise, hypothesis) tuple, or row with such fields."""
        return [prediction for _, prediction in self.stream(_given_pairs(pairs))]

    def embed(
        self, pairs: Iterable[Sequence[str] | Mapping[str, Any]]
    ) -> Float[np.ndarray, "pairs size"]:
        """Returns the vector that the output layer reads for each pair, given as to `predict`."""
        if not hasattr(self.model, "represent"):
            raise InputError(
                f"The model {self.pipeline.spec.name} has no vector for a pair. A model of your "
                "own gets one from a method represent(inputs, syntax, rngs)."
            )
        given = list(_given_pairs(pairs))
        found = self._by_pair(given or [BLANK_PAIR], self._vectors)  # A blank pair gives the size.
        return np.stack([vector for _, vector in found])[: len(given)]

    def classify(
        self,
        texts: Iterable[str] | str,
        labels: Sequence[str] | str,
        template: str = zero_shot.TEMPLATE,
        multi_label: bool = False,
    ) -> list[zero_shot.Classification]:
        """Classifies each text zero-shot, by whether it entails `template` with each label in it.

        A text's scores sum to 1. With `multi_label`, each label is scored on its own instead.
        """
        hypotheses = zero_shot.make_hypotheses(labels, template)
        numbered = enumerate(_given_texts(texts, "text"))
        return [found for _, found in zero_shot.classify(self, numbered, hypotheses, multi_label)]

    def check(
        self, document: str, claims: Iterable[str] | str, threshold: float = THRESHOLD
    ) -> list[Verdict]:
        """Returns what one document says of each claim, in the model's own labels.

        A claim is labelled entailment if its score reaches `threshold`.
        """
        if not isinstance(document, str):
            raise InputError(f"The document must be its text, not a {type(document).__name__}.")
        numbered = enumerate(_given_texts(claims, "claim"))
        return [verdict for _, verdict in check_claims(self, document, numbered, threshold)]

    def check_answer(
        self,
        answer: str,
        sources: Iterable[str] | str,
        question: str | None = None,
        threshold: float = THRESHOLD,
    ) -> AnswerCheck:
        """Returns whether the sources support an answer, with a verdict on each of its sentences.

        Args:
            answer: The text to check, which may be Markdown and have citations.
            sources: One text or a list of them, such as the passages that a retriever found.
            question: What was asked. It gives an answer such as "Yes" its meaning.
            threshold: The lowest score that counts as supported.
        """
        try:
            row = answer_row(answer, sources, question)
        except InputError as error:
            raise InputError(f"Cannot check this answer: {error}") from None
        return next(check_answers(self, [row], threshold)).result

    def warm_up(self) -> None:
        """Compiles every program that a request can need, so that no later request waits for XLA.

        There are at most 24: one for each batch shape of the model and of its parser, and one that
        reads pronouns for `check`. With `structure=True`, the tree model and its parser add up to
        23. A server calls this once, after `nli_jax.load`.
        """
        self.warm_up_programs()
        if self.corrector:
            corrector.warm_up()
        warm_up_parser()

    def _vectors(self, dataset: Dataset) -> np.ndarray:
        found = ((indices, outputs.vectors) for indices, outputs in self._batched.run(dataset))
        indices, vectors = map(np.concatenate, zip(*found, strict=True))
        return vectors[indices.argsort()]
