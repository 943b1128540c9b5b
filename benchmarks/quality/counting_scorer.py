"""Wraps a checkpoint so that benchmarks can count its tokens and need not score a pair twice."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

import nli_jax
from nli_jax.applications.structure.corrector import Corrector
from nli_jax.data.pairs import Pair
from nli_jax.inference.pipeline import Pipeline
from nli_jax.inference.scorer import PairScorer


class CountingScorer(PairScorer):
    """Counts the tokens that a model reads, and keeps its logits in a database between runs."""

    def __init__(self, name: str, cache: str, structure: bool = False):
        loaded = nli_jax.load(name)
        super().__init__(loaded.pipeline, loaded.model)
        self.tokens, self._name, self._cache = 0, name, sqlite3.connect(cache, timeout=60)
        self._cache.execute("create table if not exists s (m, p, h, l, primary key (m, p, h))")
        self.corrector = Corrector(self) if structure else None

    def _cached(self, pair: Pair) -> Any:
        key = self._name, pair.premise.text, pair.hypothesis.text
        return self._cache.execute("select l from s where m=? and p=? and h=?", key).fetchone()

    def stream_logits(
        self, pairs: Iterable[Pair], pipeline: Pipeline | None = None
    ) -> Iterator[tuple[Pair, np.ndarray]]:
        pairs, length = list(pairs), self.pipeline.length_of
        new = super().stream_logits([pair for pair in pairs if not self._cached(pair)], pipeline)
        rows = [(self._name, *(s.text for s in p.sentences), str(x.tolist())) for p, x in new]
        with self._cache:
            self._cache.executemany("insert or replace into s values (?, ?, ?, ?)", rows)
        self.tokens += sum(length(sentence.text) for pair in pairs for sentence in pair.sentences)
        return ((pair, np.array(json.loads(self._cached(pair)[0]))) for pair in pairs)
