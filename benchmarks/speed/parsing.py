"""Both sides of the row `parse`: the bundled parser and spaCy's, on one core, from raw text."""

import os
from collections.abc import Callable
from typing import Any

from benchmarks.harness.timing import Task, Trial
from benchmarks.settings import SPACY_MODEL, Row, Settings
from benchmarks.speed.workload import Workload

_SENTENCES_A_PAIR = 3  # Of `Effort.predicted_pairs`, so that a full run parses about 1,500.


class _Parsing(Trial):
    def __init__(self, row: Row, settings: Settings, compile_mode: None = None):
        if hasattr(os, "sched_setaffinity"):  # Before either library starts its threads.
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        premises = dict.fromkeys(p.premise.text for p in Workload.load(settings.workload).train)
        texts = list(premises)[: _SENTENCES_A_PAIR * settings.effort.predicted_pairs]
        parse = self.load()

        def run(passes: int) -> None:
            for _ in range(passes):
                self._tokens = sum(parse(texts))

        self.tasks = {"parse": Task(run)}

    def load(self) -> Callable[[list[str]], list[int]]:
        """Returns a function that tags and parses texts, and counts each one's tokens."""
        raise NotImplementedError

    def device_bytes(self) -> None:
        return None

    def measure(self) -> dict[str, Any]:
        return super().measure() | {"tokens_per_second": self._tokens / self.tasks["parse"].seconds}


class Ours(_Parsing):
    def load(self) -> Callable[[list[str]], list[int]]:
        import parser_port

        parser = parser_port.load()
        return lambda texts: [len(tree.tokens) for tree in parser.parse(texts)]


class Spacy(_Parsing):
    def load(self) -> Callable[[list[str]], list[int]]:
        import spacy

        pipeline = spacy.load(SPACY_MODEL, enable=["tok2vec", "tagger", "parser"])
        return lambda texts: list(map(len, pipeline.pipe(texts)))
