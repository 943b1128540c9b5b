"""Builds a new run's pipeline and initial weights, from pretrained parts or a saved model."""

import abc
import dataclasses
import functools
import itertools
import logging
from pathlib import Path
from typing import Any, NoReturn

import jax.numpy as jnp
import numpy as np
from flax import nnx

from nli_jax.convert.huggingface import Checkpoint
from nli_jax.convert.migration import load_pipeline
from nli_jax.data.pairs import tokenized
from nli_jax.data.splits import Splits
from nli_jax.inference import model_folder
from nli_jax.inference.pipeline import Featurizer, ModelSpec, Pipeline
from nli_jax.inference.subword_featurizer import SubwordFeaturizer
from nli_jax.inference.word_featurizer import WordFeaturizer
from nli_jax.loading import find_folder
from nli_jax.models.encoders.table import saved_sizes
from nli_jax.models.fusion import Fusion
from nli_jax.models.layers import WordEmbedding
from nli_jax.models.registry import model_kind
from nli_jax.runtime.buckets import is_remote
from nli_jax.syntax.parsers import open_parser
from nli_jax.training.settings import ModelSettings, Settings
from nli_jax.training.tasks.fine_tuning import (
    refuse_unused_sources,
    require_same_syntax,
    transfer_weights,
    word_architecture,
)
from parser_port.errors import InputError
from parser_port.parser import Parser

logger = logging.getLogger(__name__)


class StartingPoint(abc.ABC):
    """Builds a new run's pipeline and model. Subclasses handle word and subword inputs.

    The source is the saved model that the run takes weights from, if any. It and the pretrained
    files are opened lazily, since a resumed run needs none of them.
    """

    def __init__(self, settings: ModelSettings, seed: int):
        self._settings, self._seed, self._kind = settings, seed, model_kind(settings.name)
        self._fine_tunes = bool(settings.init_from)
        if self._kind.starts_from and not (settings.encoder or self._fine_tunes):
            raise InputError(self._kind.start_advice)

    @abc.abstractmethod
    def _featurizer_and_architecture(self, splits: Splits) -> tuple[Featurizer, dict[str, Any]]:
        """Returns the featurizer, and the arguments for the model's constructor."""

    @abc.abstractmethod
    def _load_pretrained(self, model: nnx.Module, featurizer: Any) -> None:
        """Loads pretrained word vectors or encoder weights into a new `model`."""

    @abc.abstractmethod
    def _accepts(self, source: ModelSpec) -> bool:
        """Says whether the new model can take the weights of the saved model `source`."""

    @property
    def source_labels(self) -> list[str]:
        """Returns the classes of the model that is fine-tuned, or [] if there is none."""
        return self._source.spec.labels if self._source and self._fine_tunes else []

    def pipeline(self, splits: Splits, labels: list[str]) -> Pipeline:
        """Returns the new model's pipeline: its architecture, featurizer and parser."""
        settings = self._settings
        featurizer, architecture = self._featurizer_and_architecture(splits)
        parser, fusion = self._parser_and_fusion()
        if self._kind.structure == "trees" and parser:
            architecture |= {"relations": len(parser.spec.labels)}
        max_tokens = settings.max_tokens
        if self._source and self._fine_tunes:
            max_tokens = max(max_tokens, self._source.spec.max_tokens)
        noise = settings.syntax.noise
        spec = ModelSpec(settings.name, architecture, labels, fusion, noise, max_tokens)
        return Pipeline(spec, featurizer, parser if spec.needs_parser else None)

    def for_training(self, pipeline: Pipeline) -> Pipeline:
        """Returns `pipeline` truncating at the config's length, to make training cheaper.

        A fine-tuned model still predicts at its source's length, which may be greater.
        """
        max_tokens = min(self._settings.max_tokens, pipeline.spec.max_tokens)
        return pipeline.truncating_at(None, max_tokens)

    def model(self, pipeline: Pipeline, label_counts: np.ndarray | None, rngs: nnx.Rngs) -> Any:
        """Builds the model at step 0, with the source's weights or its pretrained parts."""
        model = pipeline.build(rngs)
        if self._kind.set_label_counts:
            self._kind.set_label_counts(model, label_counts)
        elif self._source and self._folder:
            arrays = model_folder.read_weights(self._folder)
            transfer_weights(arrays, self._source.spec, model, pipeline.spec, self._fine_tunes)
        else:
            self._load_pretrained(model, pipeline.featurizer)
        return model

    def _parser_and_fusion(self) -> tuple[Parser | None, Fusion]:
        syntax, source = self._settings.syntax, self._source
        if source and self._fine_tunes and (source.parser or source.spec.noise):
            if (source.spec.fusion.kind, source.spec.noise) != (syntax.fusion, syntax.noise):
                self._refuse(source.spec)
            require_same_syntax(self._settings, source, self._seed)
            return source.parser, source.spec.fusion
        if syntax.fusion == "none":
            needs_parser = self._kind.structure and not source
            return open_parser(syntax.parser, self._seed) if needs_parser else None, Fusion()
        parser = open_parser(syntax.parser, self._seed)
        return parser, Fusion(syntax.fusion, parser.width, syntax.scale, syntax.learn_scale)

    def _source_name(self) -> str:
        """Returns the model folder or workdir to take weights from, or an empty string."""
        return self._settings.init_from

    @functools.cached_property
    def _folder(self) -> Path | None:
        return find_folder(name) if (name := self._source_name()) else None

    @functools.cached_property
    def _source(self) -> Pipeline | None:
        source = load_pipeline(self._folder) if self._folder else None
        if source and not self._accepts(source.spec):
            self._refuse(source.spec)
        if self._kind.starts_from and not (source and source.spec.name in self._kind.starts_from):
            raise InputError(self._kind.start_advice)
        if source and self._folder and self._fine_tunes:
            refuse_unused_sources(self._settings, self._folder, source)
        return source

    def _refuse(self, source: ModelSpec) -> NoReturn:
        name = source.variant
        config = "its own config" if model_kind(source.name).registered_by else f"--config={name}"
        raise InputError(
            f"{self._folder} holds a {name} model, which this config cannot start from. "
            f"Use {config} with train.init_from."
        )


class WordStart(StartingPoint):
    """Starts a model that reads words, from word vectors or a saved model of the same type."""

    def _featurizer_and_architecture(self, splits: Splits) -> tuple[Featurizer, dict[str, Any]]:
        settings = self._settings
        if self._source:
            return self._source.featurizer, word_architecture(settings, self._source)
        for name, pairs in splits.items():  # In place, so that they are tokenised once.
            splits[name] = tokenized(pairs, settings.max_tokens)
        featurizer = WordFeaturizer.learn(
            splits["train"],
            itertools.chain(*splits.values()),
            settings.vectors,
            self._kind.invented_deviation,
            lowercase=not self._kind.keeps_case,
            vector_norm=settings.vector_norm,
        )
        size = featurizer.vectors.size if featurizer.vectors else 0
        sizes = {"words": len(featurizer.vocabulary), "vector_size": size}
        return featurizer, settings.fields | sizes

    def _load_pretrained(self, model: nnx.Module, featurizer: Any) -> None:
        embeddings = [m for _, m in nnx.iter_modules(model) if isinstance(m, WordEmbedding)]
        for embedding in embeddings:
            table = featurizer.vectors.lookup(featurizer.vocabulary.entries)
            embedding.table.set_value(jnp.asarray(table))
        if featurizer.vectors.words and not embeddings:
            logger.warning("The model has no nli_jax.WordEmbedding, so it does not use vectors.")

    def _accepts(self, source: ModelSpec) -> bool:
        return source.name == self._settings.name


class SubwordStart(StartingPoint):
    """Starts a transformer from a Hugging Face checkpoint or from a saved model."""

    def featurizer_and_sizes(
        self, hypothesis_first: bool = False
    ) -> tuple[SubwordFeaturizer, dict[str, Any]]:
        """Returns the subword featurizer and the encoder's sizes.

        A fine-tuned model ignores `hypothesis_first`, and keeps its source's order of sentences.
        """
        if self._source and isinstance(self._source.featurizer, SubwordFeaturizer):
            featurizer = self._source.featurizer
            sizes = saved_sizes(self._source.spec.architecture["encoder"])
        else:
            featurizer, sizes = self._checkpoint.featurizer_and_sizes()
        asked = self._settings.max_pieces
        length = min(max(asked, featurizer.max_pieces if self._fine_tunes else 0), sizes.max_pieces)
        if asked > featurizer.max_pieces:
            logger.warning(
                "data.max_pieces is %d, and the source truncates at %d. This model's limit is %d.",
                *(asked, featurizer.max_pieces, length),
            )
        featurizer = dataclasses.replace(featurizer, max_pieces=length)
        if not self._fine_tunes:
            featurizer = dataclasses.replace(featurizer, hypothesis_first=hypothesis_first)
        return featurizer, dataclasses.asdict(sizes)

    def for_training(self, pipeline: Pipeline) -> Pipeline:
        assert isinstance(pipeline.featurizer, SubwordFeaturizer)
        longest = pipeline.featurizer.max_pieces
        if (length := min(longest, self._settings.max_pieces)) < longest:
            logger.info("Training truncates at %d subwords, and prediction at %d.", length, longest)
        return super().for_training(pipeline).truncating_at(length)

    def _featurizer_and_architecture(self, splits: Splits) -> tuple[Featurizer, dict[str, Any]]:
        featurizer, sizes = self.featurizer_and_sizes()
        return featurizer, self._settings.fields | {"encoder": sizes}

    def _load_pretrained(self, model: nnx.Module, featurizer: Any) -> None:
        self._checkpoint.load_into(model)

    def _accepts(self, source: ModelSpec) -> bool:
        return model_kind(source.name).reads == "pieces"  # All subword models share an encoder.

    def _source_name(self) -> str:
        name = self._settings.encoder
        is_saved = name and (is_remote(name) or model_folder.is_model(Path(name).expanduser()))
        return self._settings.init_from or (name if is_saved else "")

    @functools.cached_property
    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(self._settings.encoder)


def starting_point(settings: Settings) -> StartingPoint:
    """Returns the starting point that suits what the config's model reads."""
    start = WordStart if model_kind(settings.model.name).reads == "words" else SubwordStart
    return start(settings.model, settings.seed)
