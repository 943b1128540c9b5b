"""A tagger and a parser together: text to tags, encoder states and trees."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np
from flax import nnx

from parser_port.decoding import decode_heads
from parser_port.errors import InputError
from parser_port.io.storage import read_versioned, write_versioned
from parser_port.io.weights import to_arrays
from parser_port.lexicon import CompactVectors, Index, Lexicon, Words
from parser_port.networks import ParserNetwork, ParserSizes, token_mask
from parser_port.nn.calls import Call, sentence_calls
from parser_port.nn.local_devices import Forward
from parser_port.nn.padding import pad_stack
from parser_port.scorer import arc_log_probabilities
from parser_port.tagger import FORMAT_VERSION, Tagger
from parser_port.tokenizer import tokenize

if TYPE_CHECKING:
    from jaxtyping import Float

MAX_PARSE_TOKENS = 1024  # Label scores grow with the square of the length.
Sentences = Sequence[str | Sequence[str]]
Tags = Sequence[Sequence[str] | None] | None


@dataclasses.dataclass(frozen=True)
class Parse:
    """A dependency tree. `heads` count from 1, and 0 is the root."""

    tokens: list[str]
    tags: list[str]
    heads: list[int]
    labels: list[str]


@dataclasses.dataclass
class ParserSpec:
    """Everything about a parser but its weights. `tag_column` names the tags that it reads."""

    sizes: ParserSizes
    lexicon: Lexicon
    tag_column: str
    tags: Index
    labels: list[str]

    @classmethod
    def load(cls, folder: Path, tagger_lexicon: Lexicon) -> Self:
        saved = read_versioned(folder / "parser.json", FORMAT_VERSION)
        lexicon = tagger_lexicon
        if saved["words"] is not None:
            lexicon = Lexicon(Index(saved["words"]), False, CompactVectors.empty())
        sizes = ParserSizes(**saved["sizes"])
        return cls(sizes, lexicon, saved["tag_column"], Index(saved["tags"]), saved["labels"])

    def describe(self) -> dict[str, Any]:
        return {
            "sizes": dataclasses.asdict(self.sizes),
            "tag_column": self.tag_column,
            "tags": self.tags.entries,
            "labels": self.labels,
            # A parser with subword features shares its tagger's lexicon.
            "words": None if self.lexicon.subwords else self.lexicon.index.entries,
        }

    def save(self, folder: Path) -> None:
        write_versioned(folder / "parser.json", FORMAT_VERSION, self.describe(), compact=True)

    def build(self, rngs: nnx.Rngs, dropout_rate: float = 0.0) -> ParserNetwork:
        return ParserNetwork(
            self.sizes,
            features=len(self.lexicon.index),
            vector_size=self.lexicon.vectors.size,
            tags=len(self.tags),
            labels=len(self.labels),
            dropout_rate=dropout_rate,
            rngs=rngs,
        )


def _weigh_arcs(
    network: ParserNetwork, words: Words, tags: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Each possible arc's log-weight for decoding, and its best label."""
    scores = network.scorer(network.encode(words, tags))
    labels = network.scorer.all_labels(scores)
    return arc_log_probabilities(scores, token_mask(words)) + labels.max(-1), labels.argmax(-1)


class Parser:
    """Get one from `parser_port.load`.

    A sentence is a string, which is tokenised, or a list of tokens. `tags` has a list of tags for
    each sentence; where it or an entry is None, the tagger supplies them.
    """

    def __init__(self, spec: ParserSpec, network: ParserNetwork, tagger: Tagger):
        self.spec, self.network, self.tagger = spec, network, tagger

    @property
    def width(self) -> int:
        """The size of one syntactic word representation."""
        return self.spec.sizes.width

    def encode(
        self, sentences: Sentences, tags: Tags = None
    ) -> list[Float[np.ndarray, "tokens width"]]:
        """The encoder's top-layer states (SWRs) for each sentence."""
        tokens = _tokenized(sentences)
        encoded = self._run(ParserNetwork.encode, tokens, self._completed(tokens, tags))
        found = {index: states[: len(tokens[index])].copy() for index, states in encoded}
        return [found[index] for index in range(len(tokens))]

    def parse(self, sentences: Sentences, tags: Tags = None) -> list[Parse]:
        tokens = _tokenized(sentences)
        for number, sentence in enumerate(tokens, 1):
            check_parse_length(sentence, f"Sentence {number}")
        all_tags = self._completed(tokens, tags)
        found = {}
        for index, (log_weights, best_labels) in self._run(_weigh_arcs, tokens, all_tags):
            nodes = len(tokens[index]) + 1
            heads = decode_heads(log_weights[:nodes, :nodes])
            labels = [self.spec.labels[i] for i in best_labels[np.arange(1, nodes), heads]]
            found[index] = Parse(tokens[index], all_tags[index], heads.tolist(), labels)
        return [found[index] for index in range(len(tokens))]

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of all that decides the output: both networks' weights and vocabularies."""
        lexicon = self.tagger.spec.lexicon
        names = [self.spec.describe(), self.tagger.spec.tag_names, lexicon.index.entries]
        digest = hashlib.sha256(json.dumps([*names, lexicon.vectors.words]).encode())
        digest.update(lexicon.vectors.table.tobytes())
        for network in (self.network, self.tagger.network):
            for _, array in sorted(to_arrays(network).items()):
                digest.update(array.tobytes())
        return digest.hexdigest()

    def _completed(self, tokens: list[list[str]], tags: Tags) -> list[list[str]]:
        given = [None] * len(tokens) if tags is None else list(tags)
        if len(given) != len(tokens):
            raise InputError(f"There are {len(tokens)} sentences but {len(given)} lists of tags.")
        untagged = [sentence for sentence, own in zip(tokens, given, strict=True) if own is None]
        predicted = iter(self.tagger.tag(untagged))
        completed = []
        for number, (sentence, own) in enumerate(zip(tokens, given, strict=True), 1):
            if isinstance(own, str) or (own is not None and len(own) != len(sentence)):
                raise InputError(
                    f"Sentence {number} has {len(sentence)} tokens and needs a list of as many "
                    f"tags, not {own!r}."
                )
            completed.append(next(predicted)[self.spec.tag_column] if own is None else list(own))
        return completed

    def _run(
        self, function: Callable, tokens: list[list[str]], tags: list[list[str]]
    ) -> Iterator[tuple[int, Any]]:
        """Yields each sentence's index and its padded row of `function`'s output."""

        def stack(call: Call) -> tuple[Words, np.ndarray]:
            indices, shape = call.indices, (call.rows, *call.shape)
            words = self.spec.lexicon.batch([tokens[i] for i in indices], *shape)
            return words, pad_stack([self.spec.tags.ids(tags[i]) for i in indices], *shape)

        for call, output in self._forward.run(function, sentence_calls(tokens), stack):
            by_row = zip(*output, strict=True) if isinstance(output, tuple) else output
            yield from zip(call.indices.tolist(), by_row, strict=False)

    @functools.cached_property
    def _forward(self) -> Forward:
        return Forward(self.network)


def check_parse_length(tokens: Sequence[str], where: str) -> None:
    if len(tokens) > MAX_PARSE_TOKENS:
        raise InputError(
            f"{where} has {len(tokens):,} tokens, and the parser takes at most "
            f"{MAX_PARSE_TOKENS:,}. Split it into sentences."
        )


def _tokenized(sentences: Sentences) -> list[list[str]]:
    if isinstance(sentences, str):
        raise InputError("Give a list of sentences, such as [text], not one string.")
    tokens = []
    for number, sentence in enumerate(sentences, 1):
        if isinstance(sentence, str):
            tokens.append(tokenize(sentence))
        elif np.iterable(sentence) and all(isinstance(token, str) for token in sentence):
            tokens.append(list(sentence))
        else:
            raise InputError(f"Sentence {number} is neither a string nor a list of strings.")
    return tokens
