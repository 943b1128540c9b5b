"""Reads answers with their sources, as a retrieval system, Ragas or DeepEval logs them."""

import ast
import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nli_jax.data.formats.columns import ID_NAMES, ColumnChoices, named, plain
from nli_jax.data.formats.headers import Layout, Top, first_row, known_header
from nli_jax.data.formats.pair_files import ReadOptions, cell_text, read_rows
from nli_jax.data.labels import ENTAILMENT, NLI_LABELS, LabelNames, read_label, without_nan
from parser_port.errors import InputError

logger = logging.getLogger(__name__)
MAX_CHARACTERS = 20_000_000  # Of an answer and its sources together. A long novel has 3 million.
# A name in an earlier group outranks the later ones, and two names in one group are refused.
_NAMES = {
    "answer": (("answer", "response", "actual_output", "claim"),),
    "sources": (
        ("contexts", "retrieved_contexts", "retrieval_context", "document"),
        ("context", "sources", "documents"),
    ),
    "question": (("question", "user_input"), ("input", "query")),
    "label": (("gold_label", "gold"), ("label",)),
    "id": tuple((name,) for name in ID_NAMES),
}
ANSWER_ROLES = tuple(_NAMES)
_HINT = "Name the columns with --columns=answer=NAME,sources=NAME."
_STRING = r"""(?:"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+')"""
_LIST = re.compile(rf"\[\s*(?:(?:{_STRING}|null|None|nan)\s*,?\s*)*+\]")
_TEXT_FIELDS = ("text", "page_content", "content")
_UNSUPPORTED = ("unsupported", "notsupported", "partiallysupported")


class AnswerRow(NamedTuple):
    """An answer with its sources. `is_supported` is the gold label, if one was read."""

    answer: str
    sources: Sequence[str]
    question: str = ""
    id: Any = None
    is_supported: bool | None = None

    @property
    def characters(self) -> int:
        return len(self.answer) + len(self.question) + sum(map(len, self.sources))


def answer_row(answer: Any, sources: Any, question: Any = None) -> AnswerRow:
    """Returns a row of checked values. Texts are not stripped, since results give offsets in them.

    `sources` is one text or a list of them. A source may also be an object or a dictionary with
    its text under `text`, `page_content` or `content`. A missing value is an empty text.
    """
    if hasattr(sources, "columns") or isinstance(sources, set | frozenset):
        raise InputError(f"give the sources as a list of texts, not a {type(sources).__name__}.")
    is_list = hasattr(sources, "__iter__") and not isinstance(sources, str | bytes | Mapping)
    is_list = is_list and not any(hasattr(sources, field) for field in _TEXT_FIELDS)
    texts = [_source_text(source) for source in (sources if is_list else [sources])]
    row = AnswerRow(_text(answer, "answer"), texts, _text(question, "question"))
    if row.characters > MAX_CHARACTERS:
        raise InputError(
            f"an answer and its sources may have {MAX_CHARACTERS:,} characters at most, and these "
            f"have {row.characters:,}."
        )
    return row


def _text(value: Any, role: str) -> str:
    if isinstance(value, str):
        return value
    return "" if without_nan(value) is None else cell_text(value, role)


def _source_text(source: Any) -> str:
    fields = source if isinstance(source, Mapping) else getattr(source, "__dict__", {})
    return _text(next((fields[name] for name in _TEXT_FIELDS if name in fields), source), "source")


def _columns(names: Sequence[str], chosen: ColumnChoices) -> dict[str, str]:
    """Maps each role that has a column to that column's name."""
    choices, found = dict(chosen), dict[str, str]()
    free = [name for name in names if not named([name], choices.values())]
    for role, groups in _NAMES.items():
        candidates = (named(free, group) for group in groups)
        matches = (
            named(names, [choices[role]]) if role in choices else next(filter(None, candidates), [])
        )
        if len(matches) > 1:
            raise InputError(f"the {role} may be {' or '.join(map(repr, matches))}. {_HINT}")
        found |= {role: matches[0]} if matches else {}
    return found


def _split_sources(cell: Any, column: str) -> Any:
    """Returns the list that a table's cell spells out, as JSON, pandas, NumPy or DeepEval does."""
    if not isinstance(cell, str) or plain(column) == "document":
        return cell
    if _LIST.fullmatch(cell.strip()):
        items = re.findall(rf"{_STRING}|null|None|nan", cell)
        try:
            return json.loads(cell)
        except ValueError:  # NumPy writes no commas, and Python would join such strings into one.
            return [_python_string(item) for item in items]
    if re.match(r"""\s*\[\s*["'{]""", cell):  # Read as one text, it would join the sources.
        try:
            return json.loads(cell) if re.match(r'\W*"', cell) else ast.literal_eval(cell)
        except (ValueError, SyntaxError, RecursionError, MemoryError):
            raise InputError(
                f"the list in {column!r} is cut short, or is not valid JSON or Python."
            ) from None
    is_joined = plain(column) == "retrievalcontext" and not re.search(r"(?m)^\s*\|| \| ", cell)
    return cell.split("|") if is_joined else cell


def _python_string(item: str) -> str | None:
    try:
        return ast.literal_eval(item) if item[0] in "'\"" else None
    except (ValueError, SyntaxError):
        raise InputError(f"a source in the list has a broken escape: {item[:40]}") from None


def _gold(value: Any, names: LabelNames) -> bool | None:
    if (label := read_label(value, names)) is None:
        return None
    if label in NLI_LABELS or plain(label) in ("supported", *_UNSUPPORTED):
        return label == ENTAILMENT or plain(label) == "supported"
    raise InputError(
        f"the label {label!r} is neither supported nor unsupported. Say what the labels mean, as "
        "in --labels=1=supported,0=unsupported."
    )


def read_answers(path: Path, options: ReadOptions, *, with_gold: bool) -> Iterator[AnswerRow]:
    """Streams the rows of a file in any table format. A row without an id gets its number."""

    def answer_column(names: tuple[str, ...]) -> str | None:
        found = _columns(names, options.columns)
        return found.get("answer") if "sources" in found else None

    def find_layout(top: Top, where: object, _: ColumnChoices) -> Layout:
        if not (found := known_header(top, where, answer_column)):
            raise InputError(
                f"{where} has no header with an answer and its sources. It starts: "
                f"{first_row(top)}. {_HINT}"
            )
        columns = _columns(found.names, options.columns)
        needed = (found.names.index(columns[role]) + 1 for role in ("answer", "sources"))
        return found._replace(fewest_cells=max(needed))

    table_options = options._replace(columns=tuple(c for c in options.columns if c[0] == "sheet"))
    rows = read_rows(path, None, table_options, find_layout, text_field=answer_column)
    return to_answers(rows, options, with_gold=with_gold)


def to_answers(
    rows: Iterable[tuple[str, dict[str, Any]]], options: ReadOptions, *, with_gold: bool
) -> Iterator[AnswerRow]:
    """Yields an answer for each (location, fields) row, and names the location in any error."""
    position = -1
    for position, (where, fields) in enumerate(rows):
        try:
            row = _row(fields, options, position, with_gold)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        yield row
    if position < 0:
        logger.warning("The input has no rows.")


def _row(fields: dict[str, Any], options: ReadOptions, position: int, with_gold: bool) -> AnswerRow:
    columns = _columns(tuple(fields), options.columns)
    # A later JSON row may leave out a field that is empty, but the first shows what there is.
    wanted = {"answer", "sources", *dict(options.columns).keys() & _NAMES.keys()}
    wanted |= {"label"} if with_gold and not position else set()
    missing = sorted(wanted - columns.keys())
    if missing and (not position or {"answer", "sources"} <= set(missing)):
        raise InputError(
            f"there is no {missing[0]}; the row has: {', '.join(fields)}. Name its column with "
            f"--columns={missing[0]}=NAME."
        )
    values = {role: without_nan(fields[name]) for role, name in columns.items()}
    sources = _split_sources(values.get("sources"), columns.get("sources", ""))
    return answer_row(values.get("answer"), sources, values.get("question"))._replace(
        id=position if values.get("id") in (None, "") else values["id"],
        is_supported=_gold(values.get("label"), options.labels) if with_gold else None,
    )
