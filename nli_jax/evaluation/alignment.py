"""Matches the rows of a predictions file to the pairs of the data, by id or by position."""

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
from nli_jax.evaluation.predicted_rows import PredictedRow, read_predicted
from parser_port.errors import InputError
from parser_port.tokenizer import replace_surrogates

logger = logging.getLogger(__name__)
Match = Literal["id", "position"]
_RENAME_HINT = "Name them with --prediction_labels=FROM=TO,..., or both files' with --labels."


def aligned_predictions(
    path: Path,
    pairs: Sequence[Pair],
    read_options: ReadOptions = DEFAULT_READ_OPTIONS,
    match: Match | None = None,
    data_labels: LabelNames = (),
) -> tuple[Predictions, Match]:
    """Returns a file's predictions for the labelled pairs, and how its rows were matched."""
    gold = set(gold_labels(pairs))
    rows, columns = read_predicted(path, read_options, gold, data_labels)
    ids, data_ids = [_id_key(row.id) for row in rows], [_id_key(pair.id) for pair in pairs]
    if match == "id" and "id" not in columns:
        raise InputError(f"{path} has no ids. Name them with --prediction_columns=id=NAME.")
    is_explicit = match is not None or "id" in dict(read_options.columns)
    if match is None and ids == data_ids:
        match = "id" if len(set(ids)) == len(ids) else "position"
    match = match or ("id" if is_explicit else _infer_match(path, rows, columns, data_ids))
    scored = [number for number, pair in enumerate(pairs) if pair.label is not None]
    if match == "id":
        rows = [rows[number] for number in _by_id(path, ids, data_ids, scored)]
    elif len(rows) == len(pairs):
        rows = [rows[number] for number in scored]
    elif len(rows) != len(scored):
        raise InputError(f"{path} has {len(rows):,} predictions for {len(pairs):,} pairs.")
    _require_same_text(path, rows, [pairs[number] for number in scored], is_explicit)
    return _as_predictions(path, rows, gold), match


def _id_key(value: Any) -> str:
    """Normalises an id, so that it matches after `predict` escaped it or pandas saved 7 as 7.0."""
    text = " ".join(without_guard(replace_surrogates(str(value))).split())
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def _counts_rows(ids: list[str], start: int = 0) -> bool:
    return ids == [str(number) for number in range(start, start + len(ids))]


def _infer_match(
    path: Path, rows: list[PredictedRow], columns: Mapping[str, str], data_ids: list[str]
) -> Match:
    """Returns whether to match rows by id or by position. Raises InputError if that is unclear."""
    if "id" in columns:
        ids = [_id_key(row.id) for row in rows]
        if len(ids) != len(data_ids) or not (_counts_rows(ids) or _counts_rows(ids, start=1)):
            return "id"
        if plain(columns["id"]) == "index" and set(ids) != set(data_ids):
            return "position"  # GLUE's submission format numbers its rows.
        raise InputError(
            f"The {columns['id']!r} of {path} counts its rows, and the data's ids differ or are in "
            "another order. Say how to match them, with --match=id or --match=position."
        )
    for name in rows[0].cells.keys() - columns.values():
        keys = [_id_key(row.cells.get(name)) for row in rows]
        named_like_ids = re.search("^$|unnamed|id$|key$", plain(name)) and not _counts_rows(keys)
        in_order = keys == data_ids or (_counts_rows(data_ids) and _counts_rows(keys, start=1))
        if not in_order and (named_like_ids or set(keys) == set(data_ids)):
            raise InputError(
                f"The column {name!r} of {path} may hold ids. Say how to match its rows, with "
                "--prediction_columns=id=NAME or --match=position."
            )
    return "position"


def _by_id(path: Path, ids: list[str], data_ids: list[str], scored: list[int]) -> list[int]:
    """Returns the index of the file's row for each of the `scored` pairs, matched by id."""
    numbers = {key: number for number, key in enumerate(ids)}
    if len(numbers) < len(ids) or len(set(data_ids)) < len(data_ids):
        raise InputError(
            f"Ids repeat, so {path} must have one row for each pair, in the data's order."
        )
    if missing := [data_ids[number] for number in scored if data_ids[number] not in numbers]:
        message = f"{path} has no prediction for {len(missing):,} pair(s), first {missing[0]}."
        if len(ids) == len(data_ids):
            message += " If its rows are in the data's order, use --match=position."
        raise InputError(message)
    if extra := numbers.keys() - set(data_ids):
        raise InputError(
            f"{path} has {len(extra):,} id(s) that the data lacks, such as {min(extra)}."
        )
    return [numbers[data_ids[number]] for number in scored]


def _require_same_text(
    path: Path, rows: list[PredictedRow], pairs: list[Pair], trust: bool
) -> None:
    """Raises InputError if the file's sentences are in another order or from other data.

    Other tools may alter the text, so with `trust` only a wrong order is refused.
    """

    def letters(text: str) -> str:
        return re.sub(r"\W", "", text).lower()

    texts = [letters(pair.premise.text + pair.hypothesis.text) for pair in pairs]
    known, row_texts = set(texts) - {""}, [letters(row.text) for row in rows]
    for row_text, pair, text in zip(row_texts, pairs, texts, strict=True):
        if row_text != text and row_text in known:
            raise InputError(
                f"The row of {path} that stands for pair {pair.id} has another pair's sentences, "
                "so the files are in different orders. Give both an id column."
            )
    unknown = sum(part not in text for part, text in zip(row_texts, texts, strict=True))
    if 2 * unknown > len(rows) and not trust:
        raise InputError(
            f"The sentences in {path} are not the data's. If its rows are for these pairs all the "
            "same, say how to match them, with --match=id or --match=position."
        )


def _as_predictions(path: Path, rows: list[PredictedRow], gold: set[str]) -> Predictions:
    """Collects rows into `Predictions`, and infers the model's classes if no row lists them."""
    labels, classes = [row.label for row in rows], list(rows[0].probabilities)
    if classes and all(row.probabilities.keys() == set(classes) for row in rows):
        table = np.array([[row.probabilities[name] for name in classes] for row in rows])
        valid = (table >= 0).all() and np.allclose(table.sum(axis=1), 1, atol=0.02)
        return Predictions(classes, labels, table if valid else None)
    require_classes(labels, path)
    nli_names = translations(labels)
    predicted, expected = set(nli_names.values()), set(translations(gold).values())
    is_nli = expected <= NLI_LABELS
    if not is_nli and gold >= set(labels):
        return Predictions(sorted(gold), labels)
    unknown = sorted(predicted - (NLI_LABELS if is_nli else expected))
    miscased = {x.casefold() for x in expected} & {x.casefold() for x in unknown}
    if unknown and (is_nli or predicted.isdisjoint(expected) or miscased):
        raise InputError(
            f"{path} has labels that the data does not: {', '.join(map(repr, unknown[:5]))}. "
            f"The data's are: {', '.join(sorted(gold)[:5])}. {_RENAME_HINT}"
        )
    if unknown:
        logger.warning("%s predicts %s, which the data never has.", path, ", ".join(unknown[:5]))
    # The model may have classes that it never predicted. Only non-entailment proves it two-way.
    if is_nli:
        others = set() if NON_ENTAILMENT in predicted else expected - {NON_ENTAILMENT}
        expected = {ENTAILMENT} | others
    return Predictions(sorted(predicted | expected), [nli_names[label] for label in labels])
