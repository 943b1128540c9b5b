"""Sentence pairs, and their tokens."""

import dataclasses
import hashlib
import json
import logging
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from parser_port.tokenizer import tokenize

logger = logging.getLogger(__name__)


class Sentence(NamedTuple):
    """`tokens` and `tags` are None until a file or the tokenizer supplies them."""

    text: str
    tokens: tuple[str, ...] | None = None
    tags: tuple[str, ...] | None = None


class HansCase(NamedTuple):
    heuristic: str
    subcase: str
    template: str


@dataclasses.dataclass(frozen=True, slots=True)
class Pair:
    premise: Sentence
    hypothesis: Sentence
    label: str | None = None
    id: Any = None
    hans: HansCase | None = None

    @property
    def sentences(self) -> tuple[Sentence, Sentence]:
        return self.premise, self.hypothesis


def tokenized(pairs: Sequence[Pair], max_tokens: int) -> list[Pair]:
    """Gives every sentence tokens, at most `max_tokens` of them."""
    done: dict[Sentence, Sentence] = {}
    cut = 0
    for sentence in (sentence for pair in pairs for sentence in pair.sentences):
        if sentence not in done:
            tokens = tokenize(sentence.text) if sentence.tokens is None else sentence.tokens
            cut += len(tokens) > max_tokens
            tags = sentence.tags and sentence.tags[:max_tokens]
            done[sentence] = Sentence(
                sentence.text, tuple(map(sys.intern, tokens[:max_tokens])), tags
            )
    if cut:
        logger.warning("Cut %d sentence(s) to data.max_tokens, %d tokens.", cut, max_tokens)
    return [Pair(done[p.premise], done[p.hypothesis], p.label, p.id, p.hans) for p in pairs]


def digest(pairs: Iterable[Pair]) -> str:
    hasher = hashlib.sha256()
    for pair in pairs:
        hasher.update(json.dumps([pair.premise, pair.hypothesis, pair.label]).encode())
    return hasher.hexdigest()
