"""Sentence pairs, and their tokens."""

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
    """A premise or a hypothesis.

    `tokens` and `tags` are None until a file or the tokenizer supplies them.
    """

    text: str
    tokens: tuple[str, ...] | None = None
    tags: tuple[str, ...] | None = None


class HansCase(NamedTuple):
    heuristic: str
    subcase: str
    template: str


@dataclasses.dataclass(frozen=True, slots=True)
class Pair:
    """A premise and a hypothesis, with their label and id if they have them.

    `written_label` is the label as its file has it, such as `entails`, or -1 for none. `columns` is
    the whole row, if the reader was asked to keep it.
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


Truncations = collections.Counter[str]  # Counts by what was cut, and to what length.


@contextlib.contextmanager
def reported_truncations(outer: Truncations | None = None) -> Iterator[Truncations]:
    """Warns once of all that its block cuts, unless an `outer` block will."""
    cuts = Truncations() if outer is None else outer
    yield cuts
    for what, count in (+cuts).items() if outer is None else ():
        logger.warning("Cut %d %s.", count, what)


def _composed(text: str) -> str:
    """Joins each accent to its letter.

    macOS may write an accent apart from its letter, which would make another word.
    """
    return _ACCENTED.sub(lambda found: unicodedata.normalize("NFC", found[0]), text)


def words_of(text: str) -> list[str]:
    """Runs of letters and digits, in lower case. No model's tokenizer has a say."""
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text).lower())


def tokenized(
    pairs: Sequence[Pair], max_tokens: int, cuts: Truncations | None = None
) -> list[Pair]:
    """Gives every sentence tokens, at most `max_tokens` of them."""
    sentences = collections.Counter(sentence for pair in pairs for sentence in pair.sentences)
    done, cut = {}, 0
    for sentence, count in sentences.items():
        text, tokens, tags = sentence
        tokens = tuple(tokenize(_composed(text), max_tokens)) if tokens is None else tokens
        cut += count * (len(tokens) > max_tokens)
        kept = tuple(map(sys.intern, tokens[:max_tokens]))
        done[sentence] = Sentence(text, kept, tags and tags[:max_tokens])
    with reported_truncations(cuts) as own:
        own[f"sentence(s) to data.max_tokens, {max_tokens} tokens"] += cut
    return [
        Pair(done[p.premise], done[p.hypothesis], p.label, p.id, p.hans, p.written_label)
        for p in pairs
    ]


def digest(pairs: Iterable[Pair]) -> str:
    hasher = hashlib.sha256()
    for pair in pairs:
        hasher.update(json.dumps([pair.premise, pair.hypothesis, pair.label]).encode())
    return hasher.hexdigest()
