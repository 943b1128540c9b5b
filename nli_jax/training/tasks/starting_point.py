"""What a new run starts from: pretrained parts, or a whole model to fine-tune."""

import abc
import functools
import logging
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from flax import nnx

from nli_jax.data.splits import Splits
from nli_jax.inference import model_folder
from nli_jax.inference.pipeline import ModelSpec, Pipeline, Reader
from nli_jax.models.fusion import Fusion
from nli_jax.models.registry import model_kind
from nli_jax.syntax.source import open_parser
from nli_jax.training.settings import ModelSettings
from nli_jax.training.tasks.inherited_settings import refuse_unread, require_same_syntax
from nli_jax.training.tasks.transfer import transfer_weights
from parser_port.errors import InputError
from parser_port.parser import Parser

logger = logging.getLogger(__name__)


class StartingPoint(abc.ABC):
    """There is one subclass for each kind of input that a model reads.

    It opens its sources only when asked, since a resumed run needs none of them.
    """

    def __init__(self, settings: ModelSettings, seed: int):
        self._settings, self._seed, self._kind = settings, seed, model_kind(settings.name)
        self._fine_tunes = bool(settings.init_from)
        if self._kind.starts_from and not (settings.encoder or self._fine_tunes):
            raise InputError(self._kind.start_advice)

    @abc.abstractmethod
    def _reader_and_architecture(self, splits: Splits) -> tuple[Reader, dict[str, Any]]: ...

    @abc.abstractmethod
    def _load_pretrained(self, model: nnx.Module, reader: Any) -> None:
        """Fills the parts of a new model that are not learnt from nothing."""

    @abc.abstractmethod
    def _accepts(self, source: ModelSpec) -> bool:
        """Whether this model can take that one's weights."""

    def pipeline(self, splits: Splits, labels: list[str]) -> Pipeline:
        settings = self._settings
        reader, architecture = self._reader_and_architecture(splits)
        parser, fusion = self._syntax()
        if self._kind.structure == "trees" and parser:
            architecture |= {"relations": len(parser.spec.labels)}
        max_tokens = settings.max_tokens
        if self._source and self._fine_tunes:
            max_tokens = max(max_tokens, self._source.spec.max_tokens)
        noise = settings.syntax.noise
        spec = ModelSpec(settings.name, architecture, labels, fusion, noise, max_tokens)
        return Pipeline(spec, reader, parser if spec.needs_parser else None)

    def for_training(self, pipeline: Pipeline) -> Pipeline:
        """A fine-tuned model predicts at its source's length, which training need not pay for."""
        return pipeline.cutting_at(None, min(self._settings.max_tokens, pipeline.spec.max_tokens))

    def model(self, pipeline: Pipeline, label_counts: np.ndarray | None, rngs: nnx.Rngs) -> Any:
        model = pipeline.build(rngs)
        if self._kind.set_label_counts:
            self._kind.set_label_counts(model, label_counts)
        elif self._source and self._folder:
            arrays = model_folder.read_weights(self._folder)
            transfer_weights(arrays, self._source.spec, model, pipeline.spec, self._fine_tunes)
        else:
            self._load_pretrained(model, pipeline.reader)
        return model

    def _syntax(self) -> tuple[Parser | None, Fusion]:
        syntax, source = self._settings.syntax, self._source
        if source and self._fine_tunes and (source.parser or source.spec.noise):
            if (source.spec.fusion.kind, source.spec.noise) != (syntax.fusion, syntax.noise):
                self._refuse(source.spec)
            require_same_syntax(self._settings, source, self._seed)
            return source.parser, source.spec.fusion
        if syntax.fusion == "none":
            opens = self._kind.structure and not source
            return open_parser(syntax.parser, self._seed) if opens else None, Fusion()
        parser = open_parser(syntax.parser, self._seed)
        return parser, Fusion(syntax.fusion, parser.width, syntax.scale, syntax.learn_scale)

    def _source_name(self) -> str:
        """The model folder or workdir to take weights from, if there is one."""
        return self._settings.init_from

    @functools.cached_property
    def _folder(self) -> Path | None:
        return model_folder.find_folder(name) if (name := self._source_name()) else None

    @functools.cached_property
    def _source(self) -> Pipeline | None:
        source = model_folder.load_pipeline(self._folder) if self._folder else None
        if source and not self._accepts(source.spec):
            self._refuse(source.spec)
        if self._kind.starts_from and not (source and source.spec.name in self._kind.starts_from):
            raise InputError(self._kind.start_advice)
        if source and self._folder and self._fine_tunes:
            refuse_unread(self._settings, self._folder, source)
        return source

    def _refuse(self, source: ModelSpec) -> NoReturn:
        name = source.variant
        config = "its own config" if model_kind(source.name).registered_by else f"--config={name}"
        raise InputError(
            f"{self._folder} holds a {name} model, which this config cannot start from. "
            f"Use {config} with train.init_from."
        )
