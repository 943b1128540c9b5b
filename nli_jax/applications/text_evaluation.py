"""Scores zero-shot classification on texts with known labels."""

import copy
from typing import Self

import numpy as np

from nli_jax.applications.zero_shot import classify, hypotheses_for
from nli_jax.data.formats.labelled_texts import read_labelled_texts
from nli_jax.data.formats.pair_files import ReadOptions
from nli_jax.data.pairs import Pair
from nli_jax.evaluation.evaluate import EvaluationSet, Source, rows_or_path
from nli_jax.evaluation.metrics import Predictions
from nli_jax.inference.scorer import PairScorer
from nli_jax.runtime.progress import tracking
from parser_port.errors import InputError


def text_predictions(
    scorer: PairScorer, texts: list[Pair], classes: list[str], template: str | None
) -> Predictions:
    """Classifies each pair's premise into `classes`, by `template` or else the model's own."""
    hypotheses = hypotheses_for(scorer, classes, template)
    keyed = ((pair.id, pair.premise.text) for pair in texts)
    results = [result for _, result in classify(scorer, keyed, hypotheses, multi_label=False)]
    scores = np.array([[result.scores[name] for name in classes] for result in results])
    return Predictions(classes, [str(result.label) for result in results], scores)


class TextSet(EvaluationSet):
    """Holds labelled texts, and the template by which models classify them."""

    unit = "texts"
    template: str | None = None

    def with_template(self, template: str | None) -> Self:
        """Returns the same texts with another template. None stands for each model's own."""
        other = copy.copy(self)
        other.template = template
        return other

    def _read(self, source: Source, read_options: ReadOptions) -> list[Pair]:
        return read_labelled_texts(rows_or_path(source), read_options)

    def predictions_of(self, scorer: PairScorer) -> Predictions:
        """Classifies the texts among their labels, or among the model's if those include them."""
        if scorer.corrector:
            raise InputError("--structure is for pairs, and does not apply with a template.")
        remembered, labels = scorer.pipeline.spec.classes, set(self.gold)
        classes = remembered if labels <= set(remembered) else sorted(labels)
        if len(classes) < 2:
            raise InputError(f"{self.source} has only the label {classes[0]!r}. It needs two.")
        with tracking(len(self.pairs) * len(classes)):
            return text_predictions(scorer, self.pairs, classes, self.template)
