"""What a new run starts from: word vectors, a pretrained encoder, or a model to fine-tune."""

import dataclasses
import functools
import itertools
import logging
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from ml_collections import ConfigDict

from nli_jax.convert.huggingface import Checkpoint
from nli_jax.data.labels import class_numbers
from nli_jax.data.pairs import tokenized
from nli_jax.data.splits import Splits, gold_labels, label_set
from nli_jax.inference import model_folder
from nli_jax.inference.piece_reader import PieceReader
from nli_jax.inference.pipeline import ModelSpec, Pipeline, Reader
from nli_jax.inference.word_reader import WordReader
from nli_jax.models.baselines import Majority
from nli_jax.models.encoders.bert import EncoderSizes
from nli_jax.models.fusion import Fusion
from nli_jax.models.registry import MODELS
from nli_jax.runtime.buckets import is_remote
from nli_jax.syntax.source import open_parser
from nli_jax.training.tasks.inherited_settings import (
    announce_unread,
    require_same_syntax,
    word_architecture,
)
from nli_jax.training.tasks.transfer import transfer_weights
from parser_port.errors import InputError
from parser_port.parser import Parser

logger = logging.getLogger(__name__)
_MULTI_TASK = ("mtdnn", "mtdnn_multitask")
_NO_MT_DNN = (
    "mtdnn needs an MT-DNN encoder, and the published weights were withdrawn. Either convert a "
    "checkpoint that you have (convert --source=mt_dnn_base.pt --output=DIR) or train one "
    "(--config=mtdnn_multitask --workdir=DIR), then pass --config.encoder=DIR. "
    "For plain BERT, use the bert configs."
)


class StartingPoint:
    """Reads its sources only when asked, since a resumed run needs none of them."""

    def __init__(self, config: ConfigDict):
        self._config = config
        self._name = config.model.name
        self._fine_tunes = bool(config.train.init_from)
        if self._name == "mtdnn" and not (config.encoder or self._fine_tunes):
            raise InputError(_NO_MT_DNN)

    def pipeline(self, splits: Splits) -> Pipeline:
        config = self._config
        labels = label_set(splits["train"])
        reader: Reader
        if MODELS[self._name].reads == "pieces":
            reader, encoder = self.pieces()
            architecture = self._settings() | {"encoder": encoder}
        elif self._source:
            reader, architecture = self._source.reader, word_architecture(config, self._source)
        else:
            reader, architecture = self._words(splits)
        parser, fusion = self._syntax()
        noise, max_tokens = config.syntax.noise, config.data.max_tokens
        if self._source and self._fine_tunes:
            max_tokens = max(max_tokens, self._source.spec.max_tokens)
        spec = ModelSpec(self._name, architecture, labels, fusion, noise, max_tokens)
        return Pipeline(spec, reader, parser if spec.needs_parser else None)

    def pieces(self, hypothesis_first: bool = False) -> tuple[PieceReader, dict[str, Any]]:
        """The reader and the encoder's sizes. A fine-tuned model keeps its order of sentences."""
        if self._source and isinstance(self._source.reader, PieceReader):
            reader, sizes = (
                self._source.reader,
                EncoderSizes(**self._source.spec.architecture["encoder"]),
            )
        else:
            reader, sizes = self._checkpoint.reader_and_sizes()
        asked = self._config.data.max_pieces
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
        """A fine-tuned model predicts at its source's length, which training need not pay for."""
        data, longest = self._config.data, getattr(pipeline.reader, "max_pieces", 0)
        if (pieces := min(longest, data.get("max_pieces", 0))) < longest:
            logger.info("Training cuts pairs at %d pieces, and prediction at %d.", pieces, longest)
        return pipeline.cutting_at(pieces, min(data.max_tokens, pipeline.spec.max_tokens))

    def model(self, pipeline: Pipeline, splits: Splits, rngs: nnx.Rngs) -> Any:
        model, reader = pipeline.build(rngs), pipeline.reader
        if isinstance(model, Majority):
            gold = class_numbers(pipeline.spec.labels, gold_labels(splits["train"]))
            model.log_counts.set_value(jnp.log(np.bincount(gold)))
        elif self._source and self._folder:
            arrays = model_folder.read_weights(self._folder)
            transfer_weights(arrays, self._source.spec, model, pipeline.spec, self._fine_tunes)
        elif isinstance(reader, WordReader) and reader.vectors:
            table = reader.vectors.lookup(reader.vocabulary.entries)
            model.embedding.table.set_value(jnp.asarray(table))
        else:
            self._checkpoint.load_into(model)
        return model

    def _settings(self) -> dict[str, Any]:
        return {key: value for key, value in self._config.model.items() if key != "name"}

    def _words(self, splits: Splits) -> tuple[WordReader, dict[str, Any]]:
        config = self._config
        for name, pairs in splits.items():  # In place, so that they are tokenised once.
            splits[name] = tokenized(pairs, config.data.max_tokens)
        everything = itertools.chain(*splits.values())
        deviation = MODELS[self._name].invented_deviation
        reader = WordReader.learn(splits["train"], everything, config.vectors, deviation)
        size = reader.vectors.size if reader.vectors else 0
        return reader, self._settings() | {"words": len(reader.vocabulary), "vector_size": size}

    def _syntax(self) -> tuple[Parser | None, Fusion]:
        syntax, source = self._config.syntax, self._source
        if source and self._fine_tunes and source.spec.fusion.kind != "none":
            if (source.spec.fusion.kind, source.spec.noise) != (syntax.fusion, syntax.noise):
                self._refuse(source.spec)
            require_same_syntax(self._config, source)
            return source.parser, source.spec.fusion
        if syntax.fusion == "none":
            return None, Fusion()
        parser = open_parser(syntax.parser, self._config.seed)
        return parser, Fusion(syntax.fusion, parser.width, syntax.scale, syntax.learn_scale)

    @functools.cached_property
    def _folder(self) -> Path | None:
        """The model folder that `train.init_from` or `encoder` names, if one does."""
        if self._fine_tunes:
            return model_folder.find_folder(self._config.train.init_from)
        encoder = self._config.get("encoder")
        if encoder and (is_remote(encoder) or model_folder.is_model(Path(encoder).expanduser())):
            return model_folder.find_folder(encoder)
        return None

    @functools.cached_property
    def _source(self) -> Pipeline | None:
        source = model_folder.load_pipeline(self._folder) if self._folder else None
        names = {self._name, source.spec.name if source else self._name}
        # All models over word pieces have the same encoder, so one can start from another.
        if source and len(names) > 1 and any(MODELS[name].reads == "words" for name in names):
            self._refuse(source.spec)
        if self._name == "mtdnn" and not (source and source.spec.name in _MULTI_TASK):
            raise InputError(_NO_MT_DNN)
        if self._fine_tunes:
            announce_unread(self._config)
        return source

    @functools.cached_property
    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(self._config.encoder)

    def _refuse(self, source: ModelSpec) -> None:
        parts = [source.name, source.fusion.kind, "noise" if source.noise else "none"]
        name = "_".join(part for part in parts if part != "none")
        raise InputError(
            f"{self._folder} holds a {name} model, which this config cannot start from. "
            f"Use --config={name} with train.init_from."
        )
