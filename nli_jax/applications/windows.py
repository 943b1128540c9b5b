"""Cuts a document into overlapping windows of whole sentences, which together hold all of it."""

import bisect
import logging
import re
from collections.abc import Callable, Iterator

from parser_port.tokenizer import sentence_spans

logger = logging.getLogger(__name__)

WINDOW_SENTENCES = 2
Span = tuple[int, int]  # Where a passage starts and ends in the document.


class Document:
    """A text, with its sentences and their lengths.

    `length` counts a text as the model does, in pieces or tokens.
    """

    def __init__(self, text: str, length: Callable[[str], int]):
        self.text, self._length = text, length
        self._sentences = {span: self._length_of(span) for span in sentence_spans(text)}
        self._longest = max(self._sentences.values(), default=0)
        self._windows: dict[int, list[Span]] = {}

    def premise(self, span: Span) -> str:
        """The passage as a model reads it: how its lines were wrapped must not matter."""
        return " ".join(self.text[slice(*span)].split())

    def _length_of(self, span: Span) -> int:
        return self._length(self.premise(span))

    def windows(self, room: int) -> list[Span]:
        """Windows no longer than `room`. Each starts at the last sentence of the one before."""
        room = min(room, WINDOW_SENTENCES * (self._longest + 2))  # So that most claims share them.
        if room not in self._windows:
            too_long = sum(length > room for length in self._sentences.values())
            if too_long and min(self._windows, default=self._longest) >= self._longest:  # Once.
                logger.warning(
                    "%d sentence(s) of the document are longer than the %d pieces or tokens that "
                    "fit beside a claim, so they are read in overlapping parts.",
                    *(too_long, room),
                )
            self._windows[room] = list(self._cut(room))
        return self._windows[room]

    def _cut(self, room: int) -> Iterator[Span]:
        spans, first, covered = list(self._sentences), 0, 0
        while covered < len(spans):
            end = min(first + WINDOW_SENTENCES, len(spans))
            while end > first + 1 and self._length_of((spans[first][0], spans[end - 1][1])) > room:
                end -= 1
            if self._sentences[spans[first]] > room:
                yield from self._parts(spans[first], room)
            elif end > covered:
                yield spans[first][0], spans[end - 1][1]
            first, covered = max(end - 1, first + 1), max(end, covered)

    def _parts(self, sentence: Span, room: int) -> Iterator[Span]:
        """Parts that fit, each from the middle of the one before, and between words if it can."""
        start, end = sentence
        while True:
            stops = range(start + 1, min(end, start + 32 * room) + 1)
            spans = [(start, stop) for stop in stops]
            fitting = bisect.bisect(spans, room, key=self._length_of)
            stop = start + max(fitting, 1)
            if stop == end:
                yield start, end
                return
            gaps = [
                start + gap.start()
                for gap in re.finditer(r"(?<=\S)\s", self.text[start : stop + 1])
            ]
            if (
                gaps
                and 2 * (gaps[-1] - start) > fitting
                and self._length_of((start, gaps[-1])) <= room
            ):
                stop = gaps[-1]
            yield start, stop
            middle = (start + stop + 1) // 2
            start = next((gap for gap in gaps if middle <= gap), middle)
            while self.text[start].isspace():
                start += 1
