"""The start of a model that reads word pieces: a pretrained encoder and its tokenizer."""

import dataclasses
import functools
import logging
from pathlib import Path
from typing import Any

from flax import nnx

from nli_jax.convert.huggingface import Checkpoint
from nli_jax.data.splits import Splits
from nli_jax.inference import model_folder
from nli_jax.inference.piece_reader import PieceReader
from nli_jax.inference.pipeline import ModelSpec, Pipeline, Reader
from nli_jax.models.encoders.table import saved_sizes
from nli_jax.models.registry import model_kind
from nli_jax.runtime.buckets import is_remote
from nli_jax.training.tasks.starting_point import StartingPoint

logger = logging.getLogger(__name__)


class PieceStart(StartingPoint):
    def reader_and_sizes(
        self, hypothesis_first: bool = False
    ) -> tuple[PieceReader, dict[str, Any]]:
        """The tokenizer, and the encoder's sizes.

        A fine-tuned model keeps its source's order of sentences.
        """
        if self._source and isinstance(self._source.reader, PieceReader):
            reader = self._source.reader
            sizes = saved_sizes(self._source.spec.architecture["encoder"])
        else:
            reader, sizes = self._checkpoint.reader_and_sizes()
        asked = self._settings.max_pieces
        length = min(max(asked, reader.max_pieces if self._fine_tunes else 0), sizes.max_pieces)
        if asked > reader.max_pieces:
            logger.warning(
                "data.max_pieces is %d, and the source cuts pairs at %d. This model does at %d.",
                *(asked, reader.max_pieces, length),
            )
        reader = dataclasses.replace(
            reader,
            max_pieces=length,
            hypothesis_first=reader.hypothesis_first if self._fine_tunes else hypothesis_first,
        )
        return reader, dataclasses.asdict(sizes)

    def for_training(self, pipeline: Pipeline) -> Pipeline:
        assert isinstance(pipeline.reader, PieceReader)
        longest = pipeline.reader.max_pieces
        if (pieces := min(longest, self._settings.max_pieces)) < longest:
            logger.info("Training cuts pairs at %d pieces, and prediction at %d.", pieces, longest)
        return super().for_training(pipeline).cutting_at(pieces)

    def _reader_and_architecture(self, splits: Splits) -> tuple[Reader, dict[str, Any]]:
        reader, sizes = self.reader_and_sizes()
        return reader, self._settings.fields | {"encoder": sizes}

    def _load_pretrained(self, model: nnx.Module, reader: Any) -> None:
        self._checkpoint.load_into(model)

    def _accepts(self, source: ModelSpec) -> bool:
        return model_kind(source.name).reads == "pieces"  # They all have the same encoder.

    def _source_name(self) -> str:
        encoder = self._settings.encoder
        ours = encoder and (is_remote(encoder) or model_folder.is_model(Path(encoder).expanduser()))
        return self._settings.init_from or (encoder if ours else "")

    @functools.cached_property
    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(self._settings.encoder)
