"""Predictions to files and back: JSON Lines, spreadsheets, and the benchmarks' formats."""

import csv
import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nli_jax.data.columns import find_columns
from nli_jax.data.labels import CONTRADICTION, ENTAILMENT, NEUTRAL, NLI_LABELS, NON_ENTAILMENT
from nli_jax.data.pair_files import read_label, read_rows
from nli_jax.data.pairs import Pair
from parser_port.errors import InputError
from parser_port.storage import text_output
from parser_port.tokenizer import well_formed

if TYPE_CHECKING:
    from nli_jax.predictor import Prediction

Predicted = Iterable[tuple[Pair, "Prediction"]]
_FORMULA_STARTS = ("=", "+", "-", "@")


def _as_text(value: Any) -> str:
    """A spreadsheet would run a cell that starts like a formula; an apostrophe keeps it text."""
    text = well_formed(str(value))
    runs = text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r"))
    return f"'{text}" if runs and not isinstance(value, int | float) else text


def _table_rows(predicted: Predicted, labels: Sequence[str], form: str) -> Iterator[list[Any]]:
    if form in ("csv", "tsv"):
        yield ["id", "premise", "hypothesis", "label", *(f"probability_{x}" for x in labels)]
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


def _id_key(value: Any) -> str:
    """The same for an id as the data has it, as we write it, and as pandas saves it (7.0)."""
    return _as_text(re.sub(r"^(\d+)\.0+$", r"\1", str(value)))


def read_predictions(path: Path, pairs: Sequence[Pair], names: Sequence[str] = ()) -> list[str]:
    """The predicted label of each labelled pair, matched by id."""
    rows = []
    for number, (where, row) in enumerate(read_rows(path, required=("id", "label"))):
        values = {role: row[name] for role, name in find_columns(tuple(row)).items()}
        try:
            label = read_label(values.get("label"), names)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        if label is None:
            raise InputError(f"{where}: there is no predicted label.")
        rows.append((_id_key(values.get("id", number)), label))
    ids, wanted = [key for key, _ in rows], [_id_key(pair.id) for pair in pairs]
    numbered = ids == [str(number) for number in range(len(pairs))] and set(ids) != set(wanted)
    if ids == wanted or numbered:  # Row by row, which also serves data whose ids repeat.
        return [label for (_, label), p in zip(rows, pairs, strict=True) if p.label is not None]
    by_id = dict(rows)
    if len(by_id) < len(rows) or len(set(wanted)) < len(wanted):
        raise InputError(
            f"Ids repeat, so {path} must have one row for each pair, in the data's order."
        )
    labelled = [key for key, pair in zip(wanted, pairs, strict=True) if pair.label is not None]
    if missing := [key for key in labelled if key not in by_id]:
        raise InputError(
            f"{path} has no prediction for {len(missing):,} pair(s), first {missing[0]}."
        )
    if extra := by_id.keys() - set(wanted):
        raise InputError(
            f"{path} has {len(extra):,} id(s) that the data lacks, such as {min(extra)}."
        )
    return [by_id[key] for key in labelled]
