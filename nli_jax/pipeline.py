"""Everything about a model but its weights: how pairs become its arrays, and how it is built."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from flax import nnx

from nli_jax import devices
from nli_jax.data.batching import Lengths, Shape
from nli_jax.data.pairs import Pair, tokenized
from nli_jax.models.fusion import Fusion
from nli_jax.models.inputs import Syntax
from nli_jax.models.registry import MODELS
from nli_jax.syntax.cache import cached_features
from nli_jax.syntax.features import compute_features
from nli_jax.syntax.noise import noise_feature
from parser_port.padding import pad_stack
from parser_port.parser import Parser

DEFAULT_MAX_TOKENS = 256


class Reader(Protocol):
    """Turns pairs into one kind of model input."""

    @property
    def needs_tokens(self) -> bool: ...

    def encode(self, pairs: Sequence[Pair]) -> list[Any]: ...

    def lengths(self, example: Any) -> list[int]:
        """The example's bucket on each padded axis."""

    def stack(
        self, examples: Sequence[Any], rows: int, lengths: Sequence[int], training: bool
    ) -> Any: ...

    def place_term(self, example: Any, term: np.ndarray, lengths: Sequence[int]) -> np.ndarray:
        """+SA's matrix over tokens, laid out and padded as the model's attention scores are."""

    def save(self, folder: Path) -> None: ...


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """`architecture` has the keyword arguments of the model that `name` registers."""

    name: str
    architecture: dict[str, Any]
    labels: list[str]
    fusion: Fusion = dataclasses.field(default_factory=Fusion)
    noise: bool = False
    max_tokens: int = DEFAULT_MAX_TOKENS

    @property
    def needs_parser(self) -> bool:
        return self.fusion.kind != "none" and not self.noise


@dataclasses.dataclass(frozen=True)
class Pipeline:
    spec: ModelSpec
    reader: Reader
    parser: Parser | None = None

    def build(self, rngs: nnx.Rngs) -> Any:
        spec = self.spec
        return MODELS[spec.name].build(
            **spec.architecture, classes=len(spec.labels), fusion=spec.fusion, rngs=rngs
        )

    def abstract_model(self) -> Any:
        """The model with shapes in place of weights, for `weights.fill`."""
        return nnx.eval_shape(lambda: self.build(nnx.Rngs(0)))

    def prepare(self, pairs: Sequence[Pair], *, cache: bool = False) -> "Dataset":
        if self.reader.needs_tokens or self.spec.fusion.kind != "none":
            pairs = tokenized(pairs, self.spec.max_tokens)
        features = []
        if self.parser:
            compute = cached_features if cache else compute_features
            features = compute(self.parser, self.spec.fusion.kind, pairs)
        examples = self.reader.encode(pairs)
        lengths = np.array([self.reader.lengths(example) for example in examples])
        return Dataset(self, pairs, examples, lengths, features)


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Pairs that are ready to be stacked into batches."""

    pipeline: Pipeline
    pairs: Sequence[Pair]
    examples: list[Any]
    lengths: Lengths
    features: list[np.ndarray]

    def batch(
        self, indices: np.ndarray, rows: int, draw: object = None, shape: Shape = ()
    ) -> tuple[Any, Syntax]:
        """A training batch has a `draw`, such as the seed and step, which keys ablation noise."""
        reader, fusion = self.pipeline.reader, self.pipeline.spec.fusion
        lengths = devices.padded_lengths(list(shape) or self.lengths[indices].max(axis=0).tolist())
        examples = [self.examples[index] for index in indices]
        inputs = reader.stack(examples, rows, lengths, training=draw is not None)
        if fusion.kind == "none":
            return inputs, Syntax()
        features = [
            noise_feature(fusion, self.pairs[i], draw)
            if self.pipeline.spec.noise
            else self.features[i]
            for i in indices
        ]
        if fusion.kind == "lf":
            return inputs, Syntax(finals=pad_stack(features, rows))
        terms = [reader.place_term(e, f, lengths) for e, f in zip(examples, features, strict=True)]
        return inputs, Syntax(term=pad_stack(terms, rows))
