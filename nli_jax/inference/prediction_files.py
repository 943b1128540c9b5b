"""Predictions to files: JSON Lines, spreadsheets, and the benchmarks' formats."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nli_jax.data.formats.spreadsheets import write_cells
from nli_jax.data.labels import CONTRADICTION, ENTAILMENT, NEUTRAL, NLI_LABELS, NON_ENTAILMENT
from nli_jax.data.pairs import Pair
from parser_port.errors import InputError
from parser_port.io.storage import text_output

if TYPE_CHECKING:
    from nli_jax.inference.predictor import Prediction

Predicted = Iterable[tuple[Pair, "Prediction"]]
PROBABILITY = "probability_"


def _table_rows(predicted: Predicted, labels: Sequence[str], form: str) -> Iterator[list[Any]]:
    if form in ("csv", "tsv"):
        yield ["id", "premise", "hypothesis", "label", *(PROBABILITY + x for x in labels)]
        for pair, said in predicted:
            texts = [sentence.text for sentence in pair.sentences]
            yield [pair.id, *texts, said.label, *said.probabilities.values()]
        return
    three_way = {CONTRADICTION, ENTAILMENT, NEUTRAL}
    if not set(labels) <= NLI_LABELS or (form != "hans" and set(labels) != three_way):
        raise InputError(
            f"A model with the labels {', '.join(labels)} cannot fill the {form} format."
        )
    yield ["index", "prediction"] if form == "glue" else ["pairID", "gold_label"]
    for number, (pair, said) in enumerate(predicted):
        merged = form == "hans" and said.label != ENTAILMENT
        yield [number if form == "glue" else pair.id, NON_ENTAILMENT if merged else said.label]


def write_predictions(
    predicted: Predicted, labels: Sequence[str], path: Path | None, form: str | None = None
) -> None:
    """One row a pair, to `path` or else to standard output. By default `path` decides the form."""
    form = form or {".csv": "csv", ".tsv": "tsv"}.get(path.suffix.lower() if path else "", "jsonl")
    with text_output(path) as file:
        if form == "jsonl":
            for pair, said in predicted:
                row = {"id": pair.id, "label": said.label, "probabilities": said.probabilities}
                file.write(json.dumps(row, default=str) + "\n")
            return
        delimiter = "\t" if form in ("tsv", "glue") else ","
        write_cells(file, _table_rows(predicted, labels, form), delimiter)
