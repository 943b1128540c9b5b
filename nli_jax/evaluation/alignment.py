"""Matches a file's predictions to the data's pairs."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from nli_jax.data.formats.columns import plain
from nli_jax.data.formats.pair_files import DEFAULT_READ_OPTIONS, ReadOptions
from nli_jax.data.formats.result_rows import without_guard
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
from nli_jax.evaluation.metrics import Predictions
from nli_jax.evaluation.predicted_rows import Predicted, read_predicted
from parser_port.errors import InputError
from parser_port.tokenizer import well_formed

logger = logging.getLogger(__name__)
Match = Literal["id", "position"]
_RENAME = "Name them with --prediction_labels=FROM=TO,..., or both files' with --labels."


def aligned_predictions(
    path: Path,
    pairs: Sequence[Pair],
    read_options: ReadOptions = DEFAULT_READ_OPTIONS,
    match: Match | None = None,
    data_labels: LabelNames = (),
) -> tuple[Predictions, Match]:
    """The answers for the labelled pairs, and how rows were matched to them."""
    gold = set(gold_labels(pairs))
    rows, columns = read_predicted(path, read_options, gold, data_labels)
    ids, wanted = [_id_key(row.id) for row in rows], [_id_key(pair.id) for pair in pairs]
    if match == "id" and "id" not in columns:
        raise InputError(f"{path} has no ids. Name them with --prediction_columns=id=NAME.")
    is_told = match is not None or "id" in dict(read_options.columns)
    if match is None and ids == wanted:
        match = "id" if len(set(ids)) == len(ids) else "position"
    match = match or ("id" if is_told else _only_match(path, rows, columns, ids, wanted))
    scored = [number for number, pair in enumerate(pairs) if pair.label is not None]
    if match == "id":
        rows = [rows[number] for number in _by_id(path, ids, wanted, scored)]
    elif len(rows) == len(pairs):
        rows = [rows[number] for number in scored]
    elif len(rows) != len(scored):
        raise InputError(f"{path} has {len(rows):,} predictions for {len(pairs):,} pairs.")
    _require_same_text(path, rows, [pairs[number] for number in scored], is_told)
    return _answers(path, rows, gold), match


def _id_key(value: Any) -> str:
    """An id as text to match by.

    The same for an id as the data has it, as we write it, and as pandas saves it (7.0).
    """
    text = " ".join(without_guard(well_formed(str(value))).split())
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def _counts_rows(ids: list[str], start: int = 0) -> bool:
    return ids == [str(number) for number in range(start, start + len(ids))]


def _only_match(
    path: Path, rows: list[Predicted], columns: Mapping[str, str], ids: list[str], wanted: list[str]
) -> Match:
    """Returns how rows must be matched to pairs, or refuses if there are two ways to do it."""
    if "id" in columns:
        if len(ids) != len(wanted) or not (_counts_rows(ids) or _counts_rows(ids, start=1)):
            return "id"
        if plain(columns["id"]) == "index" and set(ids) != set(wanted):
            return "position"  # GLUE's format numbers the rows so.
        raise InputError(
            f"The {columns['id']!r} of {path} counts its rows, and the data's ids are others or in "
            "another order. Say how to match them, with --match=id or --match=position."
        )
    for name in rows[0].cells.keys() - columns.values():
        keys = [_id_key(row.cells.get(name)) for row in rows]
        may_be_ids = re.search("^$|unnamed|id$|key$", plain(name)) or set(keys) == set(wanted)
        in_order = keys == wanted or (_counts_rows(wanted) and _counts_rows(keys, start=1))
        if may_be_ids and not in_order and (set(keys) == set(wanted) or not _counts_rows(keys)):
            raise InputError(
                f"The column {name!r} of {path} may hold ids. Say how to match its rows, with "
                "--prediction_columns=id=NAME or --match=position."
            )
    return "position"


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


def _require_same_text(path: Path, rows: list[Predicted], pairs: list[Pair], is_told: bool) -> None:
    """Refuses predictions whose sentences show that they are in another order, or for other data.

    Text may have been changed on its way, so the user may say that the rows match all the same.
    """

    def letters(text: str) -> str:
        return re.sub(r"\W", "", text).lower()

    texts = [letters(pair.premise.text + pair.hypothesis.text) for pair in pairs]
    known, written = set(texts) - {""}, [letters(row.text) for row in rows]
    for own, pair, text in zip(written, pairs, texts, strict=True):
        if text != own in known:
            raise InputError(
                f"The row of {path} that stands for pair {pair.id} has another pair's sentences, "
                "so the files are in different orders. Give both an id column."
            )
    unknown = sum(bool(own) and own not in text for own, text in zip(written, texts, strict=True))
    if 2 * unknown > len(rows) and not is_told:
        raise InputError(
            f"The sentences in {path} are not the data's. If its rows are for these pairs all the "
            "same, say how to match them, with --match=id or --match=position."
        )


def _answers(path: Path, rows: list[Predicted], gold: set[str]) -> Predictions:
    labels, classes = [row.label for row in rows], list(rows[0].probabilities)
    if classes and all(row.probabilities.keys() == set(classes) for row in rows):
        table = np.array([[row.probabilities[name] for name in classes] for row in rows])
        sound = (table >= 0).all() and np.allclose(table.sum(axis=1), 1, atol=0.02)
        return Predictions(classes, labels, table if sound else None)
    require_classes(labels, path)
    spelt, of_gold = translations(labels), translations(gold)
    said, truth = set(spelt.values()), set(of_gold.values())
    is_nli = truth <= NLI_LABELS
    if not is_nli and gold >= set(labels):
        return Predictions(sorted(gold), labels)
    strange = sorted(said - (NLI_LABELS if is_nli else truth))
    by_case = {label.casefold() for label in truth}
    if strange and (is_nli or said.isdisjoint(truth) or by_case & {x.casefold() for x in strange}):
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
    return Predictions(sorted(said | unnamed), [spelt[label] for label in labels])
