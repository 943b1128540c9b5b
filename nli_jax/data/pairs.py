"""Defines sentences and pairs, and splits sentences into word tokens."""

import collections
import contextlib
import dataclasses
import hashlib
import json
import logging
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from parser_port.tokenizer import tokenize

logger = logging.getLogger(__name__)
DEFAULT_MAX_TOKENS = 256
_ACCENTED = re.compile("[^\u0300-\u036f][\u0300-\u036f]+")


class Sentence(NamedTuple):
    """A premise or hypothesis. `tokens` and `tags` are None until a file or tokenizer sets them."""

    text: str
    tokens: tuple[str, ...] | None = None
    tags: tuple[str, ...] | None = None


class HansCase(NamedTuple):
    """The heuristic, subcase and template that a HANS example tests."""

    heuristic: str
    subcase: str
    template: str


@dataclasses.dataclass(frozen=True, slots=True)
class Pair:
    """A premise and a hypothesis, with their label and id if they have them.

    `written_label` is the label as the file spells it, such as `entails` or `-1`. `columns` is the
    file's whole row, if `ReadOptions.keeps_columns` was set.
    """

    premise: Sentence
    hypothesis: Sentence
    label: str | None = None
    id: Any = None
    hans: HansCase | None = None
    written_label: str = ""
    columns: Mapping[str, Any] | None = None

    @property
    def sentences(self) -> tuple[Sentence, Sentence]:
        return self.premise, self.hypothesis

    @property
    def characters(self) -> int:
        return len(self.premise.text) + len(self.hypothesis.text)


Truncations = collections.Counter[str]  # Keyed by what was truncated, and to what length.


@contextlib.contextmanager
def reported_truncations(outer: Truncations | None = None) -> Iterator[Truncations]:
    """Yields a counter of truncations, and warns about them once when the block ends.

    Given an enclosing block's counter as `outer`, it yields that counter and does not warn.
    """
    truncations = Truncations() if outer is None else outer
    yield truncations
    for what, count in truncations.items():
        if count > 0 and outer is None:
            logger.warning("Cut %d %s.", count, what)


def _composed(text: str) -> str:
    """Joins combining accents to their letters, which macOS may write as separate characters."""
    return _ACCENTED.sub(lambda found: unicodedata.normalize("NFC", found[0]), text)


def words_of(text: str) -> list[str]:
    """Returns the lower-case runs of letters and digits, independently of any model's tokenizer."""
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text).lower())


def tokenized(
    pairs: Sequence[Pair], max_tokens: int, truncations: Truncations | None = None
) -> list[Pair]:
    """Returns the pairs with every sentence tokenized and truncated to `max_tokens` tokens."""
    sentences = collections.Counter(sentence for pair in pairs for sentence in pair.sentences)
    done, truncated = {}, 0
    for sentence, count in sentences.items():
        text, tokens, tags = sentence
        tokens = tuple(tokenize(_composed(text), max_tokens)) if tokens is None else tokens
        truncated += count * (len(tokens) > max_tokens)
        kept = tuple(map(sys.intern, tokens[:max_tokens]))
        done[sentence] = Sentence(text, kept, tags and tags[:max_tokens])
    with reported_truncations(truncations) as counter:
        counter[f"sentence(s) to data.max_tokens, {max_tokens} tokens"] += truncated
    return [
        Pair(done[p.premise], done[p.hypothesis], p.label, p.id, p.hans, p.written_label)
        for p in pairs
    ]


def digest(pairs: Iterable[Pair]) -> str:
    """Returns a SHA-256 hash of the pairs' sentences and labels, in order."""
    hasher = hashlib.sha256()
    for pair in pairs:
        hasher.update(json.dumps([pair.premise, pair.hypothesis, pair.label]).encode())
    return hasher.hexdigest()
