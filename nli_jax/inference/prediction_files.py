"""Predictions to files: JSON Lines, spreadsheets, and the benchmarks' formats."""

import csv
import dataclasses
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nli_jax.data.labels import CONTRADICTION, ENTAILMENT, NEUTRAL, NLI_LABELS, NON_ENTAILMENT
from nli_jax.data.pairs import Pair
from parser_port.errors import InputError
from parser_port.io.storage import text_output
from parser_port.tokenizer import well_formed

if TYPE_CHECKING:
    from nli_jax.inference.predictor import Prediction

Predicted = Iterable[tuple[Pair, "Prediction"]]
_FORMULA_STARTS = ("=", "+", "-", "@")
PROBABILITY = "probability_"


def _as_text(value: Any) -> str:
    """A spreadsheet would run a cell that starts like a formula; an apostrophe keeps it text."""
    text = well_formed(str(value))
    runs = text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r"))
    return f"'{text}" if runs and not isinstance(value, int | float) else text


def without_guard(cell: str) -> str:
    """Undoes `_as_text`."""
    return cell[1:] if _as_text(cell[1:]) == cell else cell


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
                file.write(
                    json.dumps({"id": pair.id, **dataclasses.asdict(said)}, default=str) + "\n"
                )
            return
        writer = csv.writer(
            file, delimiter="\t" if form in ("tsv", "glue") else ",", lineterminator="\n"
        )
        for row in _table_rows(predicted, labels, form):
            # The module would leave a lone CR unquoted, where it would end the row.
            writer.writerow(_as_text(cell).replace("\r", "\n") for cell in row)
