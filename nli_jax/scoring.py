"""Scores and compares models on labelled pairs or texts, for Python and for the command line."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nli_jax.applications.text_evaluation import TextSet
from nli_jax.data.formats.columns import ROLES, choices_text
from nli_jax.data.formats.labelled_texts import TEXT_ROLES
from nli_jax.data.splits import parse_read_options
from nli_jax.evaluation.evaluate import EvaluationSet, Source
from nli_jax.evaluation.metrics import Predictions, Ways
from nli_jax.evaluation.paired import Paired
from nli_jax.evaluation.tables import Comparison, Scores
from nli_jax.inference.model_folder import is_model, read_pipeline
from nli_jax.loading import find_folder, load
from nli_jax.predictor import Predictor
from parser_port.errors import InputError

Model = Predictor | str | os.PathLike[str]
Choices = str | Mapping[Any, str] | None


def _has_template(model: Model) -> bool:
    if isinstance(model, Predictor):
        return bool(model.pipeline.spec.template)
    path = Path(model).expanduser()
    return is_model(path) and bool(read_pipeline(find_folder(path)).spec.template)


def labelled_set(
    data: Source,
    models: Iterable[Model],
    template: str | None,
    columns: Choices = None,
    labels: Choices = None,
    ways: Ways = None,
    by: str | None = None,
    encoding: str = "",
) -> EvaluationSet:
    """Reads labelled pairs, or texts if there is a template or one of the models remembers one."""
    options = choices_text(columns), choices_text(labels), encoding
    if template is None:
        try:
            return EvaluationSet(data, parse_read_options(*options, ROLES), ways, by)
        except InputError:
            if not any(map(_has_template, models)):
                raise
    return TextSet(data, parse_read_options(*options, TEXT_ROLES), ways, by).with_template(template)


def for_candidate(data: EvaluationSet, template: str | None) -> EvaluationSet:
    """Returns the data as the candidate reads it, with its own template if one is given."""
    if template is None:
        return data
    if not isinstance(data, TextSet):
        raise InputError("A template for the candidate needs one for the baseline too.")
    return data.with_template(template)


def _predictions(data: EvaluationSet, model: Model) -> Predictions:
    return data.predictions_of(model if isinstance(model, Predictor) else load(model))


def evaluate(
    model: Model,
    data: Any,
    *,
    template: str | None = None,
    columns: Choices = None,
    labels: Choices = None,
    by: str | None = None,
    ways: Ways = None,
) -> Scores:
    """Scores a model on labelled pairs or texts, and returns what `evaluate --output` writes.

    Args:
        model: A loaded model, or anything that `load` takes.
        data: A file, `NAME[:SPLIT]`, a pandas or Polars frame, or a Hugging Face dataset.
        template: If given, the data is texts and labels, which are scored as `classify` does.
        columns: Which columns hold what, as `{"premise": "a"}` or as the text of `--columns`.
        labels: What the labels mean, as `{0: "entailment"}` or as the text of `--labels`.
        by: A column, `length` or `overlap`, by which the accuracy is broken down.
        ways: 2 or 3, for `--two_way` or `--three_way`.
    """
    labelled = labelled_set(data, [model], template, columns, labels, ways, by)
    return Scores(labelled.scores(_predictions(labelled, model)))


def compare(
    baseline: Model | Sequence[Model],
    candidate: Model | Sequence[Model],
    data: Any,
    *,
    template: str | None = None,
    candidate_template: str | None = None,
    columns: Choices = None,
    labels: Choices = None,
    by: str | None = None,
    ways: Ways = None,
) -> Comparison:
    """Compares two models on the same data, and returns what `compare --output` writes.

    Each side is one model, or a list with a model for each seed. `candidate_template` replaces
    `template` for the candidate. The other arguments are those of `evaluate`.
    """
    sides: list[Any] = [
        list(s) if isinstance(s, list | tuple) else [s] for s in (baseline, candidate)
    ]
    if not all(sides):
        raise InputError("Each side of a comparison needs a model.")
    labelled = labelled_set(data, sides[0] + sides[1], template, columns, labels, ways, by)
    as_read = labelled, for_candidate(labelled, candidate_template)
    before, after = (
        {str(number): _predictions(read, model) for number, model in enumerate(models)}
        for read, models in zip(as_read, sides, strict=True)
    )
    return Comparison(Paired(labelled, before, after).scores())
