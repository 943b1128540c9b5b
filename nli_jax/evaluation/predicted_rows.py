"""Reads a file of predictions from any tool, and finds the column that holds them."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from nli_jax.data.formats.columns import PREDICTED, SENTENCES, find_columns, plain, require_chosen
from nli_jax.data.formats.headers import predictions_layout
from nli_jax.data.formats.pair_files import ReadOptions, read_rows
from nli_jax.data.formats.result_rows import without_guard
from nli_jax.data.labels import NLI_LABELS, LabelNames, label_text, read_label, standard_label
from nli_jax.inference.prediction_files import PROBABILITY
from parser_port.errors import InputError

_GOLD = re.compile("true|truth|gold|target|actual|expected|reference|correct|^y$")
_BESIDE_A_PREDICTION = re.compile(
    "prob.*|scores?|confidence|logits?|reason|text|idx|index|(unnamed:0)?"
)


class PredictedRow(NamedTuple):
    """Holds one row of a predictions file, with its sentences in `text` if the file has them."""

    id: Any
    label: str
    probabilities: dict[str, float]
    text: str
    cells: Mapping[str, Any]


def read_predicted(
    path: Path, read_options: ReadOptions, gold: Collection[str], data_labels: LabelNames = ()
) -> tuple[list[PredictedRow], Mapping[str, str]]:
    """Returns every row of a predictions file, and the name of the column for each role.

    Labels that are neither in `gold` nor NLI labels are renamed by `data_labels`.
    """
    if not (found := list(read_rows(path, None, read_options, predictions_layout))):
        raise InputError(f"{path} has no predictions.")
    first = found[0][1]
    columns = dict(find_columns(tuple(first), read_options.columns))
    require_chosen(read_options.columns, columns, first, path)
    if "label" not in dict(read_options.columns):
        columns["label"] = _label_column(path, first, columns)
    written = {standard_label(str(row.get(columns["label"]))) for _, row in found}
    names = read_options.labels or (() if written <= {*gold, *NLI_LABELS} else data_labels)
    rows = []
    for where, row in found:
        try:
            rows.append(_read_row(row, columns, names))
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
    return rows, columns


def _label_column(path: Path, row: Mapping[str, Any], roles: Mapping[str, str]) -> str:
    """Returns the column that is named like predictions, or else the only one that can hold them.

    Such files often repeat the gold label, which must not be scored against itself.
    """
    if list(row)[:4] == ["id", *SENTENCES, "label"] and _probabilities(row):
        return "label"  # A table from `predict`, which may also have the input's own columns.
    taken = [roles.get(role) for role in ("id", *SENTENCES)]
    others = [n for n in row if n not in taken and not _BESIDE_A_PREDICTION.fullmatch(plain(n))]
    predicted = [name for name in others if PREDICTED.fullmatch(plain(name))]
    is_submission = list(map(plain, row)) == ["pairid", "goldlabel"]  # For HANS or MNLI.
    not_gold = [name for name in others if is_submission or not _GOLD.search(plain(name))]
    may_be_data = "premise" in roles and not_gold == others and not _probabilities(row)
    if len(predicted or not_gold) != 1 or (may_be_data and not predicted):
        raise InputError(
            f"It is not clear which column of {path} has the predictions, and not gold labels. It "
            f"has {', '.join(map(repr, row))}. Say which with --prediction_columns=label=NAME."
        )
    return (predicted or not_gold)[0]


def _probabilities(row: Mapping[str, Any]) -> dict[str, float]:
    """Returns a row's probabilities by class, or {} unless they are in `predict`'s format."""
    flat = {n.removeprefix(PROBABILITY): x for n, x in row.items() if n.startswith(PROBABILITY)}
    try:
        return {name: float(value) for name, value in (flat or row["probabilities"]).items()}
    except (KeyError, AttributeError, TypeError, ValueError):
        return {}


def _read_row(row: Mapping, columns: Mapping[str, str], names: LabelNames) -> PredictedRow:
    # A model's class may be spelt like a missing label, such as -1.
    classes = {label_text(name): p for name, p in _probabilities(row).items()}
    written = without_guard(label_text(row.get(columns["label"])))
    if len(classes) < 2 or written not in classes:
        classes = {}
    if (label := read_label(written, names) or (written if classes else None)) is None:
        hint = f" If {written} is a class, name it: --prediction_labels={written}=NAME."
        raise InputError(f"there is no predicted label.{hint if written else ''}")
    probabilities: dict[str, float] = {}
    for name, probability in classes.items():
        name = read_label(name, names) or name
        probabilities[name] = probabilities.get(name, 0) + probability
    text = "\t".join(str(row.get(columns.get(role, "\0"), "")) for role in SENTENCES)
    return PredictedRow(row.get(columns.get("id", "\0")), label, probabilities, text, row)
