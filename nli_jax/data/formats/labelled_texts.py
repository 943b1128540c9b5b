"""Reads texts with their labels, on which a template and a checkpoint are scored or trained.

Each becomes a `Pair` whose premise is the text and whose hypothesis is empty.
"""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from nli_jax.data.formats.columns import named
from nli_jax.data.formats.pair_files import ReadOptions
from nli_jax.data.formats.text_rows import TEXT_NAMES, TextRow, read_text_rows, text_rows
from nli_jax.data.labels import LabelNames, is_named, label_text, read_label, refuse_case_twins
from nli_jax.data.pairs import Pair, Sentence
from parser_port.errors import InputError

TEXT_ROLES = ("text", "label", "id")
_LABEL_NAMES = (
    ("gold_label", "gold", "true_label"),
    ("label", "labels"),
    ("class", "category", "intent", "topic"),
)


def _chosen_column(cells: Mapping[str, Any], name: str) -> list[str]:
    by_position = list(cells)[int(name) - 1 : int(name)] if name.isdecimal() else []
    return named(cells, [name]) or by_position


def _label_column(cells: Mapping[str, Any], chosen: str | None) -> str:
    usual = (named(cells, group) for group in _LABEL_NAMES)
    found = _chosen_column(cells, chosen) if chosen else next(filter(None, usual), [])
    if len(found) != 1:
        raise InputError(
            f"It is not clear which column has the labels, among {', '.join(map(repr, cells))}. "
            "Name it with --columns=label=NAME (in training, data.columns)."
        )
    return found[0]


def _label(value: Any, names: LabelNames) -> str | None:
    """Returns a label as written, since it goes into a sentence, unless `names` renames it."""
    if not (text := label_text(value)):
        return None
    written = " ".join(str(value).split())
    label = read_label(value, names) if is_named(text.lower(), names) else written
    if label and not any(map(str.isalpha, label)):
        raise InputError(
            f"The label {label!r} cannot fill a template, which needs words. Name the labels with "
            f"--labels={text}=NAME,... (in training, data.labels)."
        )
    return label


def _labelled(rows: Iterable[TextRow], options: ReadOptions) -> Iterator[Pair]:
    chosen, column = dict(options.columns), ""
    for row in rows:
        column = column or _label_column(row.cells, chosen.get("label"))
        ids = _chosen_column(row.cells, chosen["id"]) if "id" in chosen else []
        label = _label(row.cells.get(column), options.labels)
        row_id = row.cells[ids[0]] if ids else row.id
        if label and not row.text:
            raise InputError(f"The row with the id {row_id} has a label but no text.")
        yield Pair(Sentence(row.text), Sentence(""), label, row_id, columns=row.cells)


def read_labelled_texts(
    source: Path | Iterable[tuple[str, dict[str, Any]]], options: ReadOptions
) -> list[Pair]:
    """Returns the rows of a file, or of (location, fields) tuples. A row may have no label."""
    chosen = dict(options.columns)
    if isinstance(source, Path):
        layout = [f"{key}={chosen[key]}" for key in ("header", "sheet") if key in chosen]
        column = ",".join(filter(None, [chosen.get("text"), *layout]))
        rows = read_text_rows(source, TEXT_NAMES, column, options.encoding)
    else:
        rows = text_rows(source, TEXT_NAMES, chosen.get("text", ""))
    pairs = list(_labelled(rows, options))
    refuse_case_twins({pair.label for pair in pairs if pair.label})
    return pairs
