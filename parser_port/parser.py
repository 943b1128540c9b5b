"""Runs the tagger and the parser together, to turn text into tags, encoder states and trees."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from parser_port.decoding import decode_heads
from parser_port.errors import InputError
from parser_port.io.storage import read_versioned, write_versioned
from parser_port.io.weights import to_arrays
from parser_port.lexicon import CompactVectors, Index, Lexicon, Words
from parser_port.networks import ParserNetwork, ParserSizes, token_mask
from parser_port.nn.device_profile import current_device_profile
from parser_port.nn.local_devices import Forward
from parser_port.scorer import arc_log_probabilities
from parser_port.sentence_batches import Place, SentenceBatch, sentence_batches, sentence_shapes
from parser_port.tagger import FORMAT_VERSION, Tagger, best_tags
from parser_port.tokenizer import tokenize

if TYPE_CHECKING:
    from jaxtyping import Float

MAX_PARSE_TOKENS = 1024  # Label scores grow with the square of the length.
Sentences = Sequence[str | Sequence[str]]
Tags = Sequence[Sequence[str] | None] | None


@dataclasses.dataclass(frozen=True)
class Parse:
    """Holds a sentence's dependency tree. In `heads`, tokens count from 1 and 0 is the root."""

    tokens: list[str]
    tags: list[str]
    heads: list[int]
    labels: list[str]


@dataclasses.dataclass
class ParserSpec:
    """Holds a parser's sizes and vocabularies. `tag_column` is the tag set that it reads."""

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
        """Returns the content of `parser.json`, without its format version."""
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
        """Returns a randomly initialised network of these sizes."""
        return ParserNetwork(
            self.sizes,
            features=len(self.lexicon.index),
            vector_size=self.lexicon.vectors.size,
            tags=len(self.tags),
            labels=len(self.labels),
            dropout_rate=dropout_rate,
            rngs=rngs,
        )


class _TaggingParser(nnx.Module):
    """Joins the tagger and the parser into one network, so that a batch needs only one dispatch."""

    def __init__(self, spec: ParserSpec, network: ParserNetwork, tagger: Tagger):
        self.parser, self.tagger, self.column = network, tagger.network, spec.tag_column
        self.tag_ids = nnx.data(spec.tags.ids(tagger.spec.tag_names[spec.tag_column]))

    def encode(self, for_tagger: Words, words: Words, tags: jax.Array) -> tuple[jax.Array, ...]:
        """Returns predicted tags and encoder states. Non-zero `tags` override the predictions."""
        predicted = best_tags(self.tagger, for_tagger)[self.column]
        return predicted, self.parser.encode(words, jnp.where(tags, tags, self.tag_ids[predicted]))

    def score_arcs(self, for_tagger: Words, words: Words, tags: jax.Array) -> tuple[Any, ...]:
        """Returns predicted tags, each possible arc's log-weight, and each arc's best label.

        Sentences packed into one row share the root, but cannot take heads from each other.
        """
        predicted, states = self.encode(for_tagger, words, tags)
        scores, mask = self.parser.scorer(states), token_mask(words)
        sentences = jnp.pad((~mask).cumsum(axis=1), ((0, 0), (1, 0)))
        candidates = mask[:, None] & (sentences[:, :, None] == sentences[:, None, 1:])
        label_log_probs, labels = self.parser.scorer.best_labels(scores)
        return predicted, arc_log_probabilities(scores, candidates) + label_log_probs, labels


class Parser:
    """Tags, encodes and parses sentences. `parser_port.load` returns one.

    A sentence is a string, which is tokenised, or a list of tokens. `tags` has a list of tags for
    each sentence; where `tags` or one of its entries is None, the tagger supplies them.
    """

    def __init__(self, spec: ParserSpec, network: ParserNetwork, tagger: Tagger):
        self.spec, self.network, self.tagger = spec, network, tagger

    @property
    def width(self) -> int:
        """Returns the size of one token's syntactic word representation."""
        return self.spec.sizes.width

    def encode(
        self, sentences: Sentences, tags: Tags = None
    ) -> list[Float[np.ndarray, "tokens width"]]:
        """Returns each sentence's syntactic word representations: the encoder's top states."""
        tokens, encoded = _tokenized(sentences), {}
        for place, _, (states,) in self._run(_TaggingParser.encode, tokens, tags):
            encoded[place.sentence] = states[place.columns].copy()
        return [encoded[index] for index in range(len(tokens))]

    def parse(self, sentences: Sentences, tags: Tags = None) -> list[Parse]:
        """Returns each sentence's tokens, tags and labelled dependency tree."""
        tokens, parses = _tokenized(sentences), {}
        for number, sentence in enumerate(tokens, 1):
            check_parse_length(sentence, f"Sentence {number}")
        scored = self._run(_TaggingParser.score_arcs, tokens, tags)
        for (index, _, columns), used_tags, (log_weights, best_labels) in scored:
            nodes = np.arange(columns.start, columns.stop + 1)
            nodes[0] = 0
            heads = decode_heads(log_weights[nodes[:, None], nodes])
            labels = [self.spec.labels[i] for i in best_labels[nodes[1:], nodes[heads]].tolist()]
            parses[index] = Parse(tokens[index], used_tags, heads.tolist(), labels)
        return [parses[index] for index in range(len(tokens))]

    def warm_up(self, longest: int, trees: bool) -> None:
        """Compiles `parse` if `trees`, or else `encode`, for sentences up to `longest` tokens."""
        function = _TaggingParser.score_arcs if trees else _TaggingParser.encode
        for rows, (length,), _ in sentence_shapes(longest, current_device_profile()):
            empty = SentenceBatch([], rows * jax.local_device_count(), length)
            self._forward.compile(function, self._stack(empty, [], []))

    @functools.cached_property
    def fingerprint(self) -> str:
        """Returns a hash of the tagger's and parser's weights and vocabularies, for cache keys."""
        lexicon = self.tagger.spec.lexicon
        names = [self.spec.describe(), self.tagger.spec.tag_names, lexicon.index.entries]
        digest = hashlib.sha256(json.dumps([*names, lexicon.vectors.words]).encode())
        digest.update(lexicon.vectors.table.tobytes())
        for network in (self.network, self.tagger.network):
            for _, array in sorted(to_arrays(network).items()):
                digest.update(array.tobytes())
        return digest.hexdigest()

    def _stack(
        self, batch: SentenceBatch, tokens: list[list[str]], tag_ids: list[Any]
    ) -> tuple[Words, Words, np.ndarray]:
        """Returns a batch's network inputs: the tagger's words, the parser's words and tag ids."""
        words = batch.words(self.spec.lexicon, tokens)
        lexicon = self.tagger.spec.lexicon
        for_tagger = words if lexicon is self.spec.lexicon else batch.words(lexicon, tokens)
        return for_tagger, words, batch.padded(np.array(batch.joined(tag_ids), np.int32))

    def _run(
        self, function: Callable, tokens: list[list[str]], tags: Tags
    ) -> Iterator[tuple[Place, list[str], list[np.ndarray]]]:
        """Runs `function` in batches. Yields each sentence's place, tags and row of outputs."""
        given, names = _checked_tags(tokens, tags), self.tagger.spec.tag_names[self.spec.tag_column]
        ids = [
            [0] * len(sentence) if known is None else self.spec.tags.ids(known)
            for sentence, known in zip(tokens, given, strict=True)
        ]
        batches = sentence_batches(tokens, current_device_profile())
        stack = functools.partial(self._stack, tokens=tokens, tag_ids=ids)
        for batch, (predicted, *outputs) in self._forward.run(function, batches, stack):
            for place in batch.places:
                if (used := given[place.sentence]) is None:
                    used = [names[i] for i in predicted[place.row, place.columns].tolist()]
                yield place, list(used), [output[place.row] for output in outputs]

    @functools.cached_property
    def _forward(self) -> Forward:
        network = _TaggingParser(self.spec, self.network, self.tagger)
        return Forward(network, current_device_profile().prediction_precision)


def _checked_tags(tokens: list[list[str]], tags: Tags) -> Sequence[Sequence[str] | None]:
    given = [None] * len(tokens) if tags is None else list(tags)
    if len(given) != len(tokens):
        raise InputError(f"There are {len(tokens)} sentences but {len(given)} lists of tags.")
    for number, (sentence, entry) in enumerate(zip(tokens, given, strict=True), 1):
        if isinstance(entry, str) or (entry is not None and len(entry) != len(sentence)):
            raise InputError(
                f"Sentence {number} has {len(sentence)} tokens and needs a list of as many "
                f"tags, not {entry!r}."
            )
    return given


def check_parse_length(tokens: Sequence[str], where: str) -> None:
    """Raises InputError if a sentence is too long to parse. `where` names it in the message."""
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
