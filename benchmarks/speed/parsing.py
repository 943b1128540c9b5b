"""The trials of the row `parse`, which compares the bundled parser with spaCy's."""

import os
from collections.abc import Callable
from typing import Any

from benchmarks.harness.timing import Timer, Trial
from benchmarks.speed.workload import SPACY_MODEL, Row, Settings, Workload

_SENTENCES_PER_PAIR = 3  # Times `Effort.predicted_pairs`, so that a full run parses about 1,500.


class Parsing(Trial):
    """Times the bundled tagger and parser on one core, on SciTail's premises as raw text."""

    def __init__(self, row: Row, settings: Settings, *_: object):
        super().__init__()
        if hasattr(os, "sched_setaffinity"):  # This must come before a library starts its threads.
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        premises = dict.fromkeys(p.premise.text for p in Workload.load(settings.workload).train)
        texts = list(premises)[: _SENTENCES_PER_PAIR * settings.effort.predicted_pairs]
        parse_and_count = self.load()

        def parse() -> None:
            self._tokens = parse_and_count(texts)

        self.timers["parse"] = Timer.repeating(parse)

    def load(self) -> Callable[[list[str]], int]:
        """Returns a function that tags and parses texts, and returns their number of tokens."""
        import parser_port

        parser = parser_port.load()
        return lambda texts: sum(len(tree.tokens) for tree in parser.parse(texts))

    def measure(self) -> dict[str, Any]:
        figures = super().measure()
        return figures | {"tokens_per_second": self._tokens / figures["median_seconds"]}


class SpacyParsing(Parsing):
    """Times spaCy's small English tagger and parser on one core, on SciTail's premises."""

    def load(self) -> Callable[[list[str]], int]:
        import spacy

        pipeline = spacy.load(SPACY_MODEL, enable=["tok2vec", "tagger", "parser"])
        return lambda texts: sum(map(len, pipeline.pipe(texts)))
