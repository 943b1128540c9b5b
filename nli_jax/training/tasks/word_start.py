"""The start of a model that reads words: a vocabulary and its vectors."""

import itertools
import logging
from typing import Any

import jax.numpy as jnp
from flax import nnx

from nli_jax.data.pairs import tokenized
from nli_jax.data.splits import Splits
from nli_jax.inference.pipeline import ModelSpec, Reader
from nli_jax.inference.word_reader import WordReader
from nli_jax.models.layers import WordEmbedding
from nli_jax.training.tasks.inherited_settings import word_architecture
from nli_jax.training.tasks.starting_point import StartingPoint

logger = logging.getLogger(__name__)


class WordStart(StartingPoint):
    def _reader_and_architecture(self, splits: Splits) -> tuple[Reader, dict[str, Any]]:
        settings = self._settings
        if self._source:
            return self._source.reader, word_architecture(settings, self._source)
        for name, pairs in splits.items():  # In place, so that they are tokenised once.
            splits[name] = tokenized(pairs, settings.max_tokens)
        everything, deviation = itertools.chain(*splits.values()), self._kind.invented_deviation
        reader = WordReader.learn(
            splits["train"], everything, settings.vectors, deviation, not self._kind.keeps_case
        )
        size = reader.vectors.size if reader.vectors else 0
        return reader, settings.fields | {"words": len(reader.vocabulary), "vector_size": size}

    def _load_pretrained(self, model: nnx.Module, reader: Any) -> None:
        embeddings = [own for _, own in nnx.iter_modules(model) if isinstance(own, WordEmbedding)]
        for embedding in embeddings:
            embedding.table.set_value(jnp.asarray(reader.vectors.lookup(reader.vocabulary.entries)))
        if reader.vectors.words and not embeddings:
            logger.warning("The model has no nli_jax.WordEmbedding, so it does not use vectors.")

    def _accepts(self, source: ModelSpec) -> bool:
        return source.name == self._settings.name
