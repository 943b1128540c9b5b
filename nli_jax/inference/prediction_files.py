"""Writes predictions as JSON, as a table, or in a benchmark's submission format."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from nli_jax.data.formats.columns import ColumnChoices, find_columns
from nli_jax.data.formats.result_rows import (
    COLUMN_PREFIXES,
    ROW_FORMATS,
    Row,
    write_rows,
    write_with_inputs,
)
from nli_jax.data.labels import CONTRADICTION, ENTAILMENT, NEUTRAL, NLI_LABELS, NON_ENTAILMENT
from nli_jax.data.pairs import Pair
from nli_jax.runtime.outputs import output_format
from parser_port.errors import InputError

if TYPE_CHECKING:
    from nli_jax.inference.scorer import Prediction

Predicted = Iterable[tuple[Pair, "Prediction"]]
PROBABILITY = COLUMN_PREFIXES["probabilities"]
# The file format and the columns that each benchmark's leaderboard or script expects.
_SUBMISSIONS = {
    "hans": ("csv", ("pairID", "gold_label")),
    "mnli": ("csv", ("pairID", "gold_label")),
    "glue": ("tsv", ("index", "prediction")),
}


def _submission_rows(predicted: Predicted, labels: Sequence[str], form: str) -> Iterator[Row]:
    _, (id_column, label_column) = _SUBMISSIONS[form]
    three_way = {CONTRADICTION, ENTAILMENT, NEUTRAL}
    if not set(labels) <= NLI_LABELS or (form != "hans" and set(labels) != three_way):
        raise InputError(
            f"A model with the labels {', '.join(labels)} cannot fill the {form} format."
        )

    def row(number: int, pair: Pair, label: str) -> Row:
        label = NON_ENTAILMENT if form == "hans" and label != ENTAILMENT else label
        return {id_column: number if form == "glue" else pair.id, label_column: label}

    return (row(n, pair, prediction.label) for n, (pair, prediction) in enumerate(predicted))


def write_predictions(
    predicted: Predicted,
    labels: Sequence[str],
    path: Path | None,
    form: str | None = None,
    with_reasons: bool = False,
    chosen: ColumnChoices = (),
) -> None:
    """Writes a row for each pair to `path`, or to standard output if `path` is None.

    `form` is a file format or a benchmark's name. By default the suffix of `path` decides it. A
    table keeps the pairs' other columns, among which `chosen` says where the sentences were.
    """
    form = form or output_format(path, ROW_FORMATS)
    if form in _SUBMISSIONS:
        table, header = _SUBMISSIONS[form]
        return write_rows(_submission_rows(predicted, labels, form), header, path, table)

    def to_row(pair: Pair, prediction: "Prediction") -> tuple[Row, Row]:
        texts = {"premise": pair.premise.text, "hypothesis": pair.hypothesis.text}
        row = {"id": pair.id, "label": prediction.label, "probabilities": prediction.probabilities}
        row |= {"reason": prediction.reason} if with_reasons else {}
        cells = pair.columns or {}
        roles = find_columns(tuple(cells), chosen)
        written = [name for role, name in roles.items() if role != "label"]
        others = {name: value for name, value in cells.items() if name not in written}
        return row | texts if form in ("csv", "tsv") else row, others

    columns = ["id", "premise", "hypothesis", "label", *(PROBABILITY + x for x in labels)]
    columns += ["reason"] if with_reasons else []
    write_with_inputs(itertools.starmap(to_row, predicted), columns, path, form)
