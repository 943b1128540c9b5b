"""The public `Predictor`, which `nli_jax.load` returns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nli_jax.applications import zero_shot
from nli_jax.applications.grounding.answers import THRESHOLD, check_answers
from nli_jax.applications.grounding.documents import check_claims
from nli_jax.applications.grounding.references import warm_up_parser
from nli_jax.applications.grounding.results import AnswerCheck, Verdict
from nli_jax.applications.results import Results
from nli_jax.applications.structure import corrector
from nli_jax.data.formats.answer_rows import ANSWER_ROLES, answer_row, to_answers
from nli_jax.data.formats.columns import choices_text, parse_columns
from nli_jax.data.formats.frames import is_frame, located_rows, snapshot
from nli_jax.data.formats.pair_files import ReadOptions
from nli_jax.data.formats.python_rows import given_pairs
from nli_jax.data.formats.result_rows import COLUMN_PREFIXES
from nli_jax.data.formats.text_rows import TEXT_NAMES, text_rows
from nli_jax.inference.batched_model import BLANK_PAIR
from nli_jax.inference.pipeline import Dataset
from nli_jax.inference.pure_function import Apply, Inputs, as_function, encode_pairs
from nli_jax.inference.scorer import PairScorer, Prediction
from nli_jax.runtime.devices import chosen_dtype
from nli_jax.runtime.progress import advance, tracking
from parser_port.errors import InputError

if TYPE_CHECKING:
    from jaxtyping import Float

    from nli_jax.evaluation.explain.drawing import Drawing

Columns = str | Mapping[str, str] | None
_NO_SOURCES: Any = object()  # None is a value: it stands for a missing cell.


def _given_texts(texts: Iterable[str] | str, role: str) -> list[str]:
    if isinstance(texts, Mapping) or is_frame(texts):  # These would give their keys.
        raise InputError(f"Give the {role}s as a list or one column, not a {type(texts).__name__}.")
    for number, text in enumerate(texts := [texts] if isinstance(texts, str) else list(texts)):
        if not isinstance(text, str):
            raise InputError(f"The {role} at {number} must be a string, not {text!r:.60}.")
    return texts


def _counted(results: Iterator[Any], total: int) -> Iterator[Any]:
    """Yields results, with a progress bar that counts them."""
    with tracking(total, "row"):
        for result in results:
            advance(1, "row")
            yield result


class Predictor(PairScorer):
    """A trained model that labels pairs, classifies texts and checks answers. See `load`.

    A frame, below, is a pandas or Polars frame, an Arrow table or a Hugging Face dataset.
    """

    def predict(self, pairs: Any, columns: Columns = None) -> Results[Prediction]:
        """Returns a `Prediction` for each (premise, hypothesis) tuple, or row with such fields.

        `pairs` is a list or a frame. `columns` names other fields, as in `{"premise": "left"}`.
        """
        pairs = snapshot(pairs)
        given = given_pairs(pairs, columns)
        with tracking(len(given)):
            found = [prediction for _, prediction in self.stream(given)]
        inputs = pairs if is_frame(pairs) else [pair.columns for pair in given]
        by_label = (COLUMN_PREFIXES["probabilities"] + label for label in self.labels)
        return Results(found, inputs, list(map(vars, found)), self._columns("label", *by_label))

    def embed(self, pairs: Any, columns: Columns = None) -> Float[np.ndarray, "pairs size"]:
        """Returns the vector that the output layer reads for each pair, given as to `predict`."""
        if not hasattr(self.model, "represent"):
            raise InputError(
                f"The model {self.pipeline.spec.name} has no vector for a pair. A model of your "
                "own gets one from a method represent(inputs, syntax, rngs)."
            )
        given = given_pairs(pairs, columns)
        found = self._by_pair(given or [BLANK_PAIR], self._vectors)  # A blank pair gives the size.
        return np.stack([vector for _, vector in found])[: len(given)]

    def classify(
        self,
        texts: Any,
        labels: Sequence[str] | str | None = None,
        template: str | None = None,
        multi_label: bool = False,
        column: str | None = None,
    ) -> Results[zero_shot.Classification]:
        """Classifies each text by whether it entails `template` with each label in it.

        Args:
            texts: One text, a list of them, or a frame.
            labels: The candidates. By default, those that the model was trained on.
            template: By default, the one that the model was trained with, or else
                "This example is {}."
            multi_label: Whether each label is scored on its own. Otherwise the scores sum to 1.
            column: The frame's column of texts, if it is not named `text` or the like.
        """
        hypotheses = zero_shot.hypotheses_for(self, labels, template)
        classified: Iterator[tuple[Any, zero_shot.Classification]]
        rows: list[Any]
        if is_frame(texts):
            texts = snapshot(texts)
            rows = list(text_rows(located_rows(texts), TEXT_NAMES, column or ""))
            classified = zero_shot.classify_rows(self, rows, hypotheses, multi_label)
        else:
            rows = _given_texts(texts, "text")
            texts = [{"text": text} for text in rows]
            classified = zero_shot.classify(self, enumerate(rows), hypotheses, multi_label)
        with tracking(len(rows) * len(hypotheses)):
            found = [result for _, result in classified]
        by_label = (COLUMN_PREFIXES["scores"] + label for label in hypotheses)
        return Results(found, texts, list(map(vars, found)), ["label", *by_label])

    def check(
        self, document: str, claims: Iterable[str] | str, threshold: float = THRESHOLD
    ) -> Results[Verdict]:
        """Returns what one document says of each claim, in the model's own labels.

        A claim is labelled entailment if its score reaches `threshold`.
        """
        if not isinstance(document, str):
            raise InputError(f"The document must be its text, not a {type(document).__name__}.")
        given = _given_texts(claims, "claim")
        checked = _counted(check_claims(self, document, enumerate(given), threshold), len(given))
        found, inputs = [verdict for _, verdict in checked], [{"claim": claim} for claim in given]
        columns = self._columns("label", "score", "evidence", "note")
        return Results(found, inputs, list(map(vars, found)), columns)

    def check_answer(
        self,
        answer: Any,
        sources: Iterable[str] | str = _NO_SOURCES,
        question: str | None = None,
        threshold: float = THRESHOLD,
        columns: Columns = None,
    ) -> Any:
        """Returns an `AnswerCheck`: whether the sources support an answer, sentence by sentence.

        Args:
            answer: The text to check, which may be Markdown and have citations. Or a frame with
                the columns of `check --input`, which gives `Results` with a check for each row.
            sources: One text or a list of them, such as the passages that a retriever found.
            question: What was asked. It gives an answer such as "Yes" its meaning.
            threshold: The lowest score that counts as supported.
            columns: A frame's other column names, as in `{"answer": "reply", "sources": "docs"}`.
        """
        if is_frame(answer) != (sources is _NO_SOURCES) or (is_frame(answer) and question):
            raise InputError("Give an answer and its sources, or only a frame that has both.")
        if is_frame(answer):
            answer = snapshot(answer)
            options = ReadOptions(parse_columns(choices_text(columns), ANSWER_ROLES))
            rows = list(to_answers(located_rows(answer), options, with_gold=False))
            found = [c.result for c in _counted(check_answers(self, rows, threshold), len(rows))]
            names = self._columns("label", "score", "unsupported", "note")
            return Results(found, answer, list(map(AnswerCheck.cells, found)), names)
        try:
            row = answer_row(answer, sources, question)
        except InputError as error:
            raise InputError(f"Cannot check this answer: {error}") from None
        return next(check_answers(self, [row], threshold)).result

    def explain(self, premise: str, hypothesis: str) -> Drawing:
        """Returns the picture of `predict --explain`, which a notebook shows and `save` writes."""
        from nli_jax.applications.structure.picture import draw_structure
        from nli_jax.evaluation.explain import drawing, explanation, picture

        (pair,) = given_pairs([(premise, hypothesis)])
        if self.corrector:
            return drawing.Drawing(lambda: draw_structure(self, pair))
        explained = explanation.explain(self, pair)
        return drawing.Drawing(lambda: picture.draw(explained))

    def function(self) -> tuple[Apply, Any]:
        """Returns the model as a pure function, `apply(params, inputs)`, and its `params`.

        `apply` takes the result of `encode`, or one row of it, and returns the logits of `predict`
        in the order of `labels`. It works under `jax.jit`, `jax.grad`, `jax.vmap` and a mesh.
        """
        if self.corrector:
            raise InputError("The rules of structure=True are not JAX code. Load without it.")
        return as_function(self.model, chosen_dtype(self.dtype))

    def encode(self, pairs: Any, columns: Columns = None, length: int | None = None) -> Inputs:
        """Returns pairs, given as to `predict`, as the padded arrays that `function` reads.

        Each array has the pairs as its first axis. `length` pads every sequence to that many
        tokens, so that a jitted caller compiles only once.
        """
        return encode_pairs(self.pipeline, given_pairs(pairs, columns), length)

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

    def _columns(self, *names: str) -> list[str]:
        return [*names, "reason"] if self.corrector else list(names)

    def _vectors(self, dataset: Dataset) -> np.ndarray:
        found = ((indices, outputs.vectors) for indices, outputs in self._batched.run(dataset))
        indices, vectors = map(np.concatenate, zip(*found, strict=True))
        return vectors[indices.argsort()]
