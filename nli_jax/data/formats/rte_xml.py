"""Streams the rows of the RTE challenges' XML: <pair id entailment><t>...</t><h>...</h></pair>."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from nli_jax.data.formats.json_rows import MAX_NESTING
from nli_jax.data.labels import CONTRADICTION, ENTAILMENT, NEUTRAL, NON_ENTAILMENT
from parser_port.errors import InputError
from parser_port.io.chunks import take
from parser_port.io.text_files import MAX_LINE

_SENTENCES = {"t": "premise", "h": "hypothesis"}
_LABELS = {"YES": ENTAILMENT, "TRUE": ENTAILMENT, "UNKNOWN": NEUTRAL}
_COLUMNS = ("task", "length")
_NO = ("NO", "FALSE")
_SAMPLE_ROWS = 20_000  # These decide whether the file is three-way.
_Rows = Iterator[tuple[int, dict[str, Any]]]


class _PairCollector:
    """An XML parser target that collects <pair> elements without building a tree."""

    def __init__(self) -> None:
        self.finished: list[dict[str, Any]] = []
        self.seen = False
        self._row: dict[str, Any] = {}
        self._sentence: str | None = None
        self._depth = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise InputError(f"XML nested deeper than {MAX_NESTING} levels")
        if tag == "pair":
            label = attributes.get("entailment", attributes.get("value", "")).strip()
            others = {name: attributes[name] for name in _COLUMNS if name in attributes}
            label = _LABELS.get(label.upper(), label)
            self._row = others | {"id": attributes.get("id"), "label": label}
        elif tag in _SENTENCES:
            self._sentence = _SENTENCES[tag]
            self._row[self._sentence] = ""

    def data(self, text: str) -> None:
        if self._sentence:
            self._row[self._sentence] = self._row.get(self._sentence, "") + text
            if len(self._row[self._sentence]) > MAX_LINE:
                raise InputError(f"a sentence may have {MAX_LINE:,} characters at most")

    def end(self, tag: str) -> None:
        self._depth -= 1
        if tag in _SENTENCES:
            self._sentence = None
        elif tag == "pair":
            self.finished.append(self._row)
            self.seen = True


def read_rte(chunks: Iterator[str], path: Path) -> _Rows:
    """Yields each pair's line number and fields.

    NO means contradiction in a file that also has UNKNOWN, and non-entailment in any other file.
    """
    rows = _parse(chunks, path)
    sample = take(rows, _SAMPLE_ROWS, lambda row: len(str(row)))
    three_way, assumed_two_way = any(row.get("label") == NEUTRAL for _, row in sample), False
    for line, row in itertools.chain(sample, rows):
        three_way |= row.get("label") == NEUTRAL
        if three_way and assumed_two_way:
            raise InputError(
                f"{path}, line {line}: the first UNKNOWN comes too late to make the NO before it "
                "a contradiction. Move this pair to the top."
            )
        if row.get("label", "").upper() in _NO:
            row["label"] = CONTRADICTION if three_way else NON_ENTAILMENT
            assumed_two_way = not three_way
        yield line, row


def _parse(chunks: Iterator[str], path: Path) -> _Rows:
    pairs, line = _PairCollector(), 1
    parser = DefusedXMLParser(target=pairs)
    for chunk in itertools.chain(chunks, [""]):
        try:
            parser.feed(chunk) if chunk else parser.close()
        except DefusedXmlException:
            raise InputError(f"{path}, line {line}: XML may not declare entities.") from None
        except ParseError as error:
            raise InputError(f"{path} is not valid XML: {error}.") from None
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}.") from None
        yield from ((line, row) for row in pairs.finished)
        pairs.finished, line = [], line + chunk.count("\n")
    if not pairs.seen:
        raise InputError(f"{path} is XML, but has none of RTE's <pair> elements.")
