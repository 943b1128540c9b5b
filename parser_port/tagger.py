"""Runs the part-of-speech tagger, and saves and loads its sizes and vocabularies."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import jax
from flax import nnx

from parser_port.io.storage import read_versioned, write_versioned
from parser_port.lexicon import CompactVectors, Index, Lexicon, Words
from parser_port.networks import TAG_COLUMNS, TaggerNetwork, TaggerSizes
from parser_port.nn.device_profile import current_device_profile
from parser_port.nn.local_devices import Forward
from parser_port.sentence_batches import SentenceBatch, sentence_batches

FORMAT_VERSION = 1


@dataclasses.dataclass
class TaggerSpec:
    """Holds a tagger's sizes, lexicon and tag names: everything except its weights."""

    sizes: TaggerSizes
    lexicon: Lexicon
    tag_names: dict[str, list[str]]

    @classmethod
    def load(cls, folder: Path) -> Self:
        saved = read_versioned(folder / "tagger.json", FORMAT_VERSION)
        lexicon = Lexicon(Index(saved["features"]), True, CompactVectors.load(folder))
        return cls(TaggerSizes(**saved["sizes"]), lexicon, saved["tags"])

    def save(self, folder: Path) -> None:
        content = {
            "sizes": dataclasses.asdict(self.sizes),
            "tags": self.tag_names,
            "features": self.lexicon.index.entries,
        }
        write_versioned(folder / "tagger.json", FORMAT_VERSION, content, compact=True)
        self.lexicon.vectors.save(folder)

    def build(self, rngs: nnx.Rngs, dropout_rate: float = 0.0) -> TaggerNetwork:
        """Returns a randomly initialised network of these sizes."""
        return TaggerNetwork(
            self.sizes,
            features=len(self.lexicon.index),
            vector_size=self.lexicon.vectors.size,
            tag_counts={column: len(names) for column, names in self.tag_names.items()},
            dropout_rate=dropout_rate,
            rngs=rngs,
        )


def best_tags(network: TaggerNetwork, words: Words) -> dict[str, jax.Array]:
    """Returns the id of each token's most likely tag, [batch, tokens], under `upos` and `xpos`."""
    return {column: logits.argmax(-1) for column, logits in network(words).items()}


@dataclasses.dataclass
class Tagger:
    """Predicts universal (`upos`) and treebank-specific (`xpos`) part-of-speech tags."""

    spec: TaggerSpec
    network: TaggerNetwork

    def tag(self, sentences: Sequence[Sequence[str]]) -> list[dict[str, list[str]]]:
        """Returns the tags of each tokenised sentence, under `upos` and `xpos`."""
        tagged: list[dict[str, list[str]]] = [{} for _ in sentences]

        def stack(batch: SentenceBatch) -> tuple[Words]:
            return (batch.words(self.spec.lexicon, sentences),)

        batches = sentence_batches(sentences, current_device_profile())
        for batch, best in self._forward.run(best_tags, batches, stack):
            for column, (sentence, row, columns) in itertools.product(TAG_COLUMNS, batch.places):
                names = self.spec.tag_names[column]
                tagged[sentence][column] = [names[i] for i in best[column][row, columns].tolist()]
        return tagged

    @functools.cached_property
    def _forward(self) -> Forward:
        return Forward(self.network, current_device_profile().prediction_precision)
