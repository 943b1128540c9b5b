"""Predictions to files: JSON Lines, spreadsheets, and the benchmarks' formats."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from nli_jax.data.formats.result_rows import COLUMN_PREFIXES, ROW_FORMATS, Row, write_rows
from nli_jax.data.labels import CONTRADICTION, ENTAILMENT, NEUTRAL, NLI_LABELS, NON_ENTAILMENT
from nli_jax.data.pairs import Pair
from nli_jax.runtime.outputs import output_format
from parser_port.errors import InputError

if TYPE_CHECKING:
    from nli_jax.inference.scorer import Prediction

Predicted = Iterable[tuple[Pair, "Prediction"]]
PROBABILITY = COLUMN_PREFIXES["probabilities"]
# The benchmarks' own formats: the kind of table, and its columns.
SUBMISSIONS = {
    "hans": ("csv", ("pairID", "gold_label")),
    "mnli": ("csv", ("pairID", "gold_label")),
    "glue": ("tsv", ("index", "prediction")),
}


def _submitted(predicted: Predicted, labels: Sequence[str], form: str) -> Iterator[Row]:
    three_way = {CONTRADICTION, ENTAILMENT, NEUTRAL}
    if not set(labels) <= NLI_LABELS or (form != "hans" and set(labels) != three_way):
        raise InputError(
            f"A model with the labels {', '.join(labels)} cannot fill the {form} format."
        )

    def row(number: int, pair: Pair, label: str) -> Row:
        label = NON_ENTAILMENT if form == "hans" and label != ENTAILMENT else label
        return dict(
            zip(SUBMISSIONS[form][1], (number if form == "glue" else pair.id, label), strict=True)
        )

    return (row(number, pair, said.label) for number, (pair, said) in enumerate(predicted))


def write_predictions(
    predicted: Predicted, labels: Sequence[str], path: Path | None, form: str | None = None
) -> None:
    """One row a pair, to `path` or else to standard output. By default `path` decides the form."""
    form = form or output_format(path, ROW_FORMATS)
    if form in SUBMISSIONS:
        table, header = SUBMISSIONS[form]
        return write_rows(_submitted(predicted, labels, form), header, path, table)

    def row(pair: Pair, said: "Prediction") -> Row:
        texts = {"premise": pair.premise.text, "hypothesis": pair.hypothesis.text}
        result = {"id": pair.id, "label": said.label, "probabilities": said.probabilities}
        return result | texts if form in ("csv", "tsv") else result

    columns = ["id", "premise", "hypothesis", "label", *(PROBABILITY + x for x in labels)]
    write_rows(itertools.starmap(row, predicted), columns, path, form)
