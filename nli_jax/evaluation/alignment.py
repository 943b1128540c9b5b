"""Matches a file's predictions to the data's pairs."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from nli_jax.data.formats.columns import plain
from nli_jax.data.formats.pair_files import AS_IT_IS, Reading
from nli_jax.data.formats.spreadsheets import without_guard
from nli_jax.data.labels import (
    ENTAILMENT,
    NLI_LABELS,
    NON_ENTAILMENT,
    LabelNames,
    require_classes,
    translations,
)
from nli_jax.data.pairs import Pair
from nli_jax.data.splits import gold_labels
from nli_jax.evaluation.metrics import Answers
from nli_jax.evaluation.predicted_rows import Predicted, read_predicted
from parser_port.errors import InputError
from parser_port.tokenizer import well_formed

logger = logging.getLogger(__name__)
Match = Literal["id", "position"]
_RENAME = "Name them with --prediction_labels=FROM=TO,..., or both files' with --labels."


def aligned_answers(
    path: Path,
    pairs: Sequence[Pair],
    reading: Reading = AS_IT_IS,
    match: Match | None = None,
    data_labels: LabelNames = (),
) -> tuple[Answers, Match]:
    """The answers for the labelled pairs, and how rows were matched to them."""
    gold = set(gold_labels(pairs))
    rows, id_column = read_predicted(path, reading, gold, data_labels)
    ids, wanted = [_id_key(row.id) for row in rows], [_id_key(pair.id) for pair in pairs]
    if "id" in dict(reading.columns) and ids != wanted:
        match = match or "id"
    if match == "id" and id_column is None:
        raise InputError(f"{path} has no ids. Name them with --prediction_columns=id=NAME.")
    if match is None:
        reason = _why_by_position(id_column, ids, wanted)
        match = "position" if reason else "id"
        if reason:
            logger.warning("%s is matched to the data by position, since %s.", path, reason)
        elif ids != wanted and _counts_rows(ids):
            logger.warning(
                "%s is matched to the data by id. If those are row numbers, use --match=position.",
                path,
            )
    elif match == "position":
        logger.warning("%s is matched to the data by position.", path)
    scored = [number for number, pair in enumerate(pairs) if pair.label is not None]
    if match == "id":
        rows = [rows[number] for number in _by_id(path, ids, wanted, scored)]
    elif len(rows) == len(pairs):
        rows = [rows[number] for number in scored]
    elif len(rows) != len(scored):
        raise InputError(f"{path} has {len(rows):,} predictions for {len(pairs):,} pairs.")
    _require_same_text(path, rows, [pairs[number] for number in scored])
    return _answers(path, rows, gold), match


def _id_key(value: Any) -> str:
    """An id as text to match by.

    The same for an id as the data has it, as we write it, and as pandas saves it (7.0).
    """
    text = " ".join(without_guard(well_formed(str(value))).split())
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def _counts_rows(ids: list[str]) -> bool:
    return ids == [str(number) for number in range(len(ids))]


def _why_by_position(id_column: str | None, ids: list[str], wanted: list[str]) -> str | None:
    if id_column is None:
        return "it has no ids"
    if ids == wanted:
        return "ids repeat" if len(set(ids)) < len(ids) else None
    # GLUE's format, and the scripts that write it, number the rows under `index`.
    row_numbers = plain(id_column) == "index" or set(ids) != set(wanted)
    if _counts_rows(ids) and len(ids) == len(wanted) and row_numbers:
        return f"its {id_column!r} counts the rows (--match=id says otherwise)"
    return None


def _by_id(path: Path, ids: list[str], wanted: list[str], scored: list[int]) -> list[int]:
    numbers = {key: number for number, key in enumerate(ids)}
    if len(numbers) < len(ids) or len(set(wanted)) < len(wanted):
        raise InputError(
            f"Ids repeat, so {path} must have one row for each pair, in the data's order."
        )
    if missing := [wanted[number] for number in scored if wanted[number] not in numbers]:
        cure = " If its rows are in the data's order, use --match=position."
        raise InputError(
            f"{path} has no prediction for {len(missing):,} pair(s), first {missing[0]}."
            + cure * (len(ids) == len(wanted))
        )
    if extra := numbers.keys() - set(wanted):
        raise InputError(
            f"{path} has {len(extra):,} id(s) that the data lacks, such as {min(extra)}."
        )
    return [numbers[wanted[number]] for number in scored]


def _require_same_text(path: Path, rows: list[Predicted], pairs: list[Pair]) -> None:
    """Refuses predictions whose sentences show that they are in another order.

    Text may have been changed on its way, so only another pair's text proves a mismatch.
    """

    def letters(text: str) -> str:
        return re.sub(r"\W", "", text).lower()

    texts = [letters(pair.premise.text + pair.hypothesis.text) for pair in pairs]
    known = set(texts) - {""}
    for row, pair, text in zip(rows, pairs, texts, strict=True):
        if text != letters(row.text) in known:
            raise InputError(
                f"The row of {path} that stands for pair {pair.id} has another pair's sentences, "
                "so the files are in different orders. Give both an id column."
            )


def _answers(path: Path, rows: list[Predicted], gold: set[str]) -> Answers:
    labels, classes = [row.label for row in rows], list(rows[0].probabilities)
    if classes and all(row.probabilities.keys() == set(classes) for row in rows):
        table = np.array([[row.probabilities[name] for name in classes] for row in rows])
        sound = (table >= 0).all() and np.allclose(table.sum(axis=1), 1, atol=0.02)
        return Answers(classes, labels, table if sound else None)
    require_classes(labels, path)
    spelt, of_gold = translations(labels), translations(gold)
    said, truth = set(spelt.values()), set(of_gold.values())
    is_nli = truth <= NLI_LABELS
    if not is_nli and gold >= set(labels):
        return Answers(sorted(gold), labels)
    strange = sorted(said - (NLI_LABELS if is_nli else truth))
    if strange and (is_nli or said.isdisjoint(truth)):
        raise InputError(
            f"{path} has labels that the data does not: {', '.join(map(repr, strange[:5]))}. "
            f"The data's are: {', '.join(sorted(gold)[:5])}. {_RENAME}"
        )
    if strange:
        logger.warning("%s predicts %s, which the data never has.", path, ", ".join(strange[:5]))
    # A class that it never named may still be one of its own; only non-entailment shows two.
    unnamed = truth
    if is_nli:
        unnamed = {ENTAILMENT} | (set() if NON_ENTAILMENT in said else truth - {NON_ENTAILMENT})
    return Answers(sorted(said | unnamed), [spelt[label] for label in labels])
