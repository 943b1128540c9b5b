"""Everything about a model but its weights: how pairs become its arrays, and how it is built."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from flax import nnx

from nli_jax.data.batching import Lengths
from nli_jax.data.pairs import Pair, tokenized
from nli_jax.models.inputs import Syntax
from nli_jax.models.registry import MODELS
from nli_jax.syntax.cache import cached_features
from nli_jax.syntax.features import compute_features
from parser_port.padding import pad_stack
from parser_port.parser import Parser


class Reader(Protocol):
    """Turns pairs into one kind of model input."""

    needs_tokens: bool

    def encode(self, pairs: Sequence[Pair]) -> list[Any]: ...

    def lengths(self, example: Any) -> list[int]:
        """The example's bucket on each padded axis."""

    def stack(
        self, examples: Sequence[Any], rows: int, lengths: Sequence[int], training: bool
    ) -> Any: ...

    def save(self, folder: Path) -> None: ...


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """`architecture` has the keyword arguments of the model that `name` registers."""

    name: str
    architecture: dict[str, Any]
    labels: list[str]
    fusion: str
    max_tokens: int


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Pairs that are ready to be stacked into batches."""

    reader: Reader
    examples: list[Any]
    lengths: Lengths
    fusion: str
    features: list[np.ndarray]

    def batch(self, indices: np.ndarray, rows: int, training: bool = False) -> tuple[Any, Syntax]:
        lengths = self.lengths[indices].max(axis=0).tolist()
        inputs = self.reader.stack([self.examples[i] for i in indices], rows, lengths, training)
        if self.fusion == "none":
            return inputs, Syntax()
        features = [self.features[index] for index in indices]
        if self.fusion == "lf":
            return inputs, Syntax(finals=pad_stack(features, rows))
        return inputs, Syntax(term=pad_stack(features, rows, *lengths))


@dataclasses.dataclass(frozen=True)
class Pipeline:
    spec: ModelSpec
    reader: Reader
    parser: Parser | None

    def build(self, rngs: nnx.Rngs) -> Any:
        return MODELS[self.spec.name].build(
            **self.spec.architecture,
            classes=len(self.spec.labels),
            fusion=self.spec.fusion,
            syntax_width=self.parser.width if self.parser else 0,
            rngs=rngs,
        )

    def prepare(self, pairs: Sequence[Pair], *, cache: bool = False) -> Dataset:
        if self.reader.needs_tokens or self.parser:
            pairs = tokenized(pairs, self.spec.max_tokens)
        features = []
        if self.parser:
            compute = cached_features if cache else compute_features
            features = compute(self.parser, self.spec.fusion, pairs)
        examples = self.reader.encode(pairs)
        lengths = np.array([self.reader.lengths(example) for example in examples])
        return Dataset(self.reader, examples, lengths, self.spec.fusion, features)
