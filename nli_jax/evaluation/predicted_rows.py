"""Reads a file of predictions, ours or anybody's: which column holds them, and what they say."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nli_jax.data.formats.columns import (
    PREDICTED,
    SENTENCES,
    candidates,
    find_columns,
    plain,
    require_chosen,
)
from nli_jax.data.formats.headers import predictions_layout
from nli_jax.data.formats.pair_files import Reading, read_rows
from nli_jax.data.formats.spreadsheets import without_guard
from nli_jax.data.labels import NLI_LABELS, LabelNames, label_text, read_label, standard_label
from nli_jax.inference.prediction_files import PROBABILITY
from parser_port.errors import InputError

logger = logging.getLogger(__name__)
_GOLD = re.compile(r"(y?true|gold|target|actual|expected|reference|correct)(labels?)?")
_FLAG = "--prediction_columns=label=NAME"


class Predicted(NamedTuple):
    """One row. `text` has its two sentences, if it repeats them."""

    id: Any
    label: str
    probabilities: dict[str, float]
    text: str


class PredictedRows(NamedTuple):
    rows: list[Predicted]
    id_column: str | None


def read_predicted(
    path: Path, reading: Reading, gold: Collection[str], data_labels: LabelNames = ()
) -> PredictedRows:
    """Reads every row of a file of predictions.

    Labels that make no sense as written are read as the data's were, by `data_labels`.
    """
    found = list(read_rows(path, None, reading, predictions_layout))
    if not found:
        raise InputError(f"{path} has no predictions.")
    names = tuple(found[0][1])
    columns = dict(find_columns(names, reading.columns))
    require_chosen(reading.columns, columns, names, path)
    known, either = {*gold, *NLI_LABELS}, reading._replace(labels=reading.labels or data_labels)
    if "label" not in dict(reading.columns):
        columns["label"] = _label_column(path, [row for _, row in found], either, known)
    written = (standard_label(str(row.get(columns["label"]))) for _, row in found)
    if either != reading and not known.issuperset(written):
        logger.warning("--labels names those of %s too. --prediction_labels says otherwise.", path)
        reading = either
    if len(ids := candidates(names, reading.columns).get("id", ())) > 1:
        logger.warning(
            "The id in %s is %r, not %r. --prediction_columns=id=NAME says otherwise.",
            path,
            *ids[:2],
        )
    rows = []
    for where, row in found:
        try:
            rows.append(_predicted(row, columns, reading))
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
    return PredictedRows(rows, columns.get("id"))


def _label_column(
    path: Path, rows: Sequence[Mapping[str, Any]], reading: Reading, known: Collection[str]
) -> str:
    """Finds the column of predicted labels.

    Such files often repeat the gold label, which must not be scored against itself.
    """
    roles = candidates(tuple(rows[0]), reading.columns)

    def holds_labels(name: str) -> bool:
        try:
            labels = [read_label(row.get(name), reading.labels) for row in rows]
        except InputError:
            return False
        return 2 * sum(label in known for label in labels) > len(labels)

    spoken_for = {name for role in ("id", *SENTENCES) for name in roles.get(role, ())}
    others = [n for n in rows[0] if n and n not in spoken_for and not n.startswith("probabilit")]
    possible = [name for name in others if PREDICTED.fullmatch(plain(name))]
    possible = possible or [n for n in others if n in roles.get("label", ()) or holds_labels(n)]
    possible = [name for name in possible if not _GOLD.fullmatch(plain(name))] or possible
    if len(possible) != 1:
        which = " or ".join(map(repr, possible or others)) or "nowhere"
        raise InputError(f"The predictions in {path} could be in {which}. Say which: {_FLAG}.")
    could_be_data = "premise" in roles and not _probabilities(rows[0])
    if len(others) > 1 or could_be_data:
        logger.warning("The predictions in %s are %r. %s says otherwise.", path, *possible, _FLAG)
    return possible[0]


def _probabilities(row: Mapping[str, Any]) -> dict[str, float]:
    """A row's probabilities by class, if it has them as `predict` writes them."""
    own = {n.removeprefix(PROBABILITY): x for n, x in row.items() if n.startswith(PROBABILITY)}
    try:
        return {name: float(value) for name, value in (own or row["probabilities"]).items()}
    except (KeyError, AttributeError, TypeError, ValueError):
        return {}


def _predicted(row: Mapping[str, Any], columns: Mapping[str, str], reading: Reading) -> Predicted:
    def named(value: Any) -> str | None:
        return read_label(value, reading.labels)

    # A model's own class may be spelt like a missing label.
    classes = {label_text(name): p for name, p in _probabilities(row).items()}
    said = without_guard(label_text(row.get(columns["label"])))
    if len(classes) < 2 or said not in classes:
        classes = {}
    if (label := named(said) or (said if classes else None)) is None:
        cure = f" If {said} is a class, name it: --prediction_labels={said}=NAME." * bool(said)
        raise InputError(f"there is no predicted label.{cure}")
    probabilities: dict[str, float] = {}
    for name, probability in classes.items():
        name = named(name) or name
        probabilities[name] = probabilities.get(name, 0) + probability
    text = "\t".join(str(row.get(columns.get(role, ""), "")) for role in SENTENCES)
    return Predicted(
        row.get(columns["id"]) if "id" in columns else None, label, probabilities, text
    )
