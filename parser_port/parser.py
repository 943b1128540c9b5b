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


class _TaggingParser(nnx.Module):
    """The tagger and the parser as one network, so that a batch needs one program and one call."""

    def __init__(self, spec: ParserSpec, network: ParserNetwork, tagger: Tagger):
        self.parser, self.tagger, self.column = network, tagger.network, spec.tag_column
        self.tag_ids = nnx.data(spec.tags.ids(tagger.spec.tag_names[spec.tag_column]))

    def encode(self, for_tagger: Words, words: Words, given: jax.Array) -> tuple[jax.Array, ...]:
        """Returns the tagger's tags, and the encoder's states. It reads any `given` tag but 0."""
        guessed = best_tags(self.tagger, for_tagger)[self.column]
        return guessed, self.parser.encode(words, jnp.where(given, given, self.tag_ids[guessed]))

    def weigh_arcs(self, for_tagger: Words, words: Words, given: jax.Array) -> tuple[Any, ...]:
        """Returns the tagger's tags, each arc's log-weight for decoding, and its best label.

        The sentences of a row share its root.
        """
        guessed, states = self.encode(for_tagger, words, given)
        scores, mask = self.parser.scorer(states), token_mask(words)
        sentences = jnp.pad((~mask).cumsum(axis=1), ((0, 0), (1, 0)))
        candidates = mask[:, None] & (sentences[:, :, None] == sentences[:, None, 1:])
        of_label, labels = self.parser.scorer.best_labels(scores)
        return guessed, arc_log_probabilities(scores, candidates) + of_label, labels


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
        tokens, found = _tokenized(sentences), {}
        for place, _, (states,) in self._run(_TaggingParser.encode, tokens, tags):
            found[place.sentence] = states[place.columns].copy()
        return [found[index] for index in range(len(tokens))]

    def parse(self, sentences: Sentences, tags: Tags = None) -> list[Parse]:
        tokens, found = _tokenized(sentences), {}
        for number, sentence in enumerate(tokens, 1):
            check_parse_length(sentence, f"Sentence {number}")
        weighed = self._run(_TaggingParser.weigh_arcs, tokens, tags)
        for (index, _, columns), own_tags, (log_weights, best_labels) in weighed:
            nodes = np.arange(columns.start, columns.stop + 1)
            nodes[0] = 0
            heads = decode_heads(log_weights[nodes[:, None], nodes])
            labels = [self.spec.labels[i] for i in best_labels[nodes[1:], nodes[heads]].tolist()]
            found[index] = Parse(tokens[index], own_tags, heads.tolist(), labels)
        return [found[index] for index in range(len(tokens))]

    def warm_up(self, longest: int, trees: bool) -> None:
        """Compiles all that `parse`, or else `encode`, needs for sentences up to `longest`."""
        function = _TaggingParser.weigh_arcs if trees else _TaggingParser.encode
        for rows, (length,), _ in sentence_shapes(longest, current_device_profile()):
            empty = SentenceBatch([], rows * jax.local_device_count(), length)
            self._forward.compile(function, self._stack(empty, [], []))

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

    def _stack(
        self, batch: SentenceBatch, tokens: list[list[str]], tag_ids: list[Any]
    ) -> tuple[Words, Words, np.ndarray]:
        words = batch.words(self.spec.lexicon, tokens)
        lexicon = self.tagger.spec.lexicon
        for_tagger = words if lexicon is self.spec.lexicon else batch.words(lexicon, tokens)
        return for_tagger, words, batch.padded(np.array(batch.joined(tag_ids), np.int32))

    def _run(
        self, function: Callable, tokens: list[list[str]], tags: Tags
    ) -> Iterator[tuple[Place, list[str], list[np.ndarray]]]:
        """Yields each sentence's place in its batch, its tags, and its row of the other outputs."""
        given, names = _checked_tags(tokens, tags), self.tagger.spec.tag_names[self.spec.tag_column]
        ids = [
            [0] * len(sentence) if own is None else self.spec.tags.ids(own)
            for sentence, own in zip(tokens, given, strict=True)
        ]
        batches = sentence_batches(tokens, current_device_profile())
        stack = functools.partial(self._stack, tokens=tokens, tag_ids=ids)
        for batch, (guessed, *outputs) in self._forward.run(function, batches, stack):
            for place in batch.places:
                if (own := given[place.sentence]) is None:
                    own = [names[i] for i in guessed[place.row, place.columns].tolist()]
                yield place, list(own), [output[place.row] for output in outputs]

    @functools.cached_property
    def _forward(self) -> Forward:
        network = _TaggingParser(self.spec, self.network, self.tagger)
        return Forward(network, current_device_profile().prediction_precision)


def _checked_tags(tokens: list[list[str]], tags: Tags) -> Sequence[Sequence[str] | None]:
    given = [None] * len(tokens) if tags is None else list(tags)
    if len(given) != len(tokens):
        raise InputError(f"There are {len(tokens)} sentences but {len(given)} lists of tags.")
    for number, (sentence, own) in enumerate(zip(tokens, given, strict=True), 1):
        if isinstance(own, str) or (own is not None and len(own) != len(sentence)):
            raise InputError(
                f"Sentence {number} has {len(sentence)} tokens and needs a list of as many "
                f"tags, not {own!r}."
            )
    return given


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
