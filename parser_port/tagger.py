"""The part-of-speech tagger and its files."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import jax
from flax import nnx

from parser_port.lexicon import CompactVectors, Index, Lexicon, Words
from parser_port.networks import TAG_COLUMNS, TaggerNetwork, TaggerSizes
from parser_port.padding import sentence_batches
from parser_port.storage import read_versioned, write_versioned

FORMAT_VERSION = 1


@dataclasses.dataclass
class TaggerSpec:
    """Everything about a tagger but its weights."""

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
        return TaggerNetwork(
            self.sizes,
            features=len(self.lexicon.index),
            vector_size=self.lexicon.vectors.size,
            tag_counts={column: len(names) for column, names in self.tag_names.items()},
            dropout_rate=dropout_rate,
            rngs=rngs,
        )


@jax.jit
def _best_tags(network: TaggerNetwork, words: Words) -> dict[str, jax.Array]:
    with jax.default_matmul_precision("highest"):
        return {column: logits.argmax(-1) for column, logits in network(words).items()}


@dataclasses.dataclass
class Tagger:
    spec: TaggerSpec
    network: TaggerNetwork

    def tag(self, sentences: Sequence[Sequence[str]]) -> list[dict[str, list[str]]]:
        """For each sentence, its tags under `upos` and `xpos`."""
        tagged: list[dict[str, list[str]]] = [{} for _ in sentences]
        for indices, rows, length in sentence_batches([len(tokens) for tokens in sentences]):
            words = self.spec.lexicon.batch([sentences[i] for i in indices], rows, length)
            best = jax.device_get(_best_tags(self.network, words))
            for column in TAG_COLUMNS:
                names = self.spec.tag_names[column]
                for index, ids in zip(indices, best[column].tolist(), strict=False):
                    tagged[index][column] = [names[i] for i in ids[: len(sentences[index])]]
        return tagged
