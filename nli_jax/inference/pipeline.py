"""Defines all of a model but its weights: how it is built, and how pairs become its inputs."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from flax import nnx

from nli_jax.data.batching import Lengths
from nli_jax.data.flat import RaggedArray
from nli_jax.data.pairs import DEFAULT_MAX_TOKENS, Pair, Truncations, tokenized
from nli_jax.data.shapes import Shape
from nli_jax.inference.encoded import Encoded
from nli_jax.models.contract import checked_build
from nli_jax.models.fusion import Fusion
from nli_jax.models.inputs import Batch, Syntax
from nli_jax.models.registry import model_kind
from nli_jax.syntax.cache import cached_features
from nli_jax.syntax.features import blank_features, compute_features, noise_feature
from nli_jax.syntax.structures import ROWS
from parser_port.io import weights
from parser_port.nn.padding import FILLER, bucket_lengths
from parser_port.parser import Parser
from parser_port.tokenizer import tokenize


class Featurizer(Protocol):
    """Turns pairs into token ids: word ids or subword ids, depending on the model."""

    @property
    def needs_tokens(self) -> bool:
        """Says whether pairs must be split into words before `encode` reads them."""

    def encode(self, pairs: Sequence[Pair], truncations: Truncations | None = None) -> Encoded: ...

    def save(self, folder: Path) -> None: ...


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """Holds the content of `model.json`, which is all that is needed to build a model.

    `architecture` holds the keyword arguments of the model that is registered as `name`. `noise`
    replaces the parser's states with noise, as a control. A model that was trained to classify
    texts remembers its `template` and its `classes`.
    """

    name: str
    architecture: dict[str, Any]
    labels: list[str]
    fusion: Fusion = dataclasses.field(default_factory=Fusion)
    noise: bool = False
    max_tokens: int = DEFAULT_MAX_TOKENS
    template: str = ""
    classes: list[str] = dataclasses.field(default_factory=list)

    @property
    def parser_feature(self) -> str | None:
        """Names what the model needs from the parser: `lf`, `sa`, a structure's name, or None."""
        if self.fusion.kind != "none":
            return None if self.noise else self.fusion.kind
        return None if self.architecture.get("arcs") == "chain" else model_kind(self.name).structure

    @property
    def needs_parser(self) -> bool:
        return self.parser_feature is not None

    @property
    def heads(self) -> dict[str, Any] | None:
        """Returns a multi-task model's heads by task name, or None for any other model."""
        return self.architecture["heads"] if model_kind(self.name).multi_task else None

    @property
    def variant(self) -> str:
        """Returns the model's name in the style of the configs' names, such as `da_sa_noise`."""
        parts = [self.name, self.fusion.kind, "noise" if self.noise else "none"]
        return "_".join(part for part in parts if part != "none")


@dataclasses.dataclass(frozen=True)
class Pipeline:
    """Combines a model's spec with the featurizer and the parser that prepare its inputs."""

    spec: ModelSpec
    featurizer: Featurizer
    parser: Parser | None = None

    def build(self, rngs: nnx.Rngs) -> Any:
        spec = self.spec
        arguments = {"classes": len(spec.labels), "fusion": spec.fusion, "rngs": rngs}
        return checked_build(spec.name, model_kind(spec.name).build, spec.architecture | arguments)

    def abstract_model(self) -> Any:
        """Builds the model with shapes in place of weights, ready for `weights.fill`."""
        if model_kind(self.spec.name).registered_by:  # A user's layers may keep a random stream.
            return nnx.eval_shape(lambda: self.build(nnx.Rngs(0)))
        return weights.abstract(self.build)

    def truncating_at(self, max_pieces: int | None, max_tokens: int | None = None) -> "Pipeline":
        """Returns a copy with new limits: subwords in a pair, and words in a sentence."""
        spec = dataclasses.replace(self.spec, max_tokens=max_tokens or self.spec.max_tokens)
        featurizer: Any = self.featurizer
        if max_pieces:
            featurizer = dataclasses.replace(featurizer, max_pieces=max_pieces)
        return Pipeline(spec, featurizer, self.parser)

    def keeping_hypotheses(self) -> "Pipeline":
        """Returns a copy that truncates only premises, like Transformers' zero-shot pipeline."""
        featurizer: Any = self.featurizer
        if not featurizer.needs_tokens:
            featurizer = dataclasses.replace(featurizer, keeps_hypothesis=True)
        return dataclasses.replace(self, featurizer=featurizer)

    @property
    def longest(self) -> int:
        """Returns the length of the longest sequence of ids that the model can be given."""
        featurizer: Any = self.featurizer
        if model_kind(self.spec.name).reads == "pieces":
            return featurizer.max_pieces
        return len(featurizer.start_tokens) + self.spec.max_tokens + len(featurizer.end_tokens)

    def length_of(self, text: str) -> int:
        """Returns a text's length in the model's tokens, which are words or subwords."""
        featurizer: Any = self.featurizer
        return len(tokenize(text)) if featurizer.needs_tokens else featurizer.length_of(text)

    def tokens_left_beside(self, hypothesis: str) -> int:
        """Returns the length of the longest premise that fits with `hypothesis` untruncated."""
        featurizer: Any = self.featurizer
        if not featurizer.needs_tokens:
            return featurizer.tokens_left_beside(hypothesis)
        return self.spec.max_tokens if self.length_of(hypothesis) <= self.spec.max_tokens else 0

    def prepare(
        self, pairs: Sequence[Pair], *, cache: bool = False, parse: bool = True
    ) -> "Dataset":
        """Tokenises, encodes and parses pairs.

        With `cache`, the parser's features are kept on disk. Without `parse` they are zeros, which
        is enough to plan a run.
        """
        return self.with_syntax(self.encode(pairs), cache=cache, parse=parse)

    def encode(self, pairs: Sequence[Pair], truncations: Truncations | None = None) -> "Dataset":
        """Tokenises and encodes pairs without parsing them, so it needs no device."""
        if self.featurizer.needs_tokens or self.spec.fusion.kind != "none":
            pairs = tokenized(pairs, self.spec.max_tokens, truncations)
        return Dataset(self.spec, pairs, self.featurizer.encode(pairs, truncations), None)

    def with_syntax(self, dataset: "Dataset", *, cache: bool, parse: bool = True) -> "Dataset":
        """Adds the parser's features to an encoded data set, if the model needs any."""
        if not (self.parser and (feature := self.spec.parser_feature)):
            return dataset
        compute = cached_features if cache else compute_features
        features = (compute if parse else blank_features)(self.parser, feature, dataset.pairs)
        return dataclasses.replace(dataset, features=features)


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Holds pairs with their token ids and parser features, ready to be stacked into batches."""

    spec: ModelSpec
    pairs: Sequence[Pair]
    encoded: Encoded
    features: RaggedArray | None

    @functools.cached_property
    def buckets(self) -> Lengths:
        return bucket_lengths(self.encoded.lengths, self.encoded.buckets)

    def batch(
        self, indices: np.ndarray, shape: Shape = (), alone: Shape = (), draw: object = None
    ) -> Batch:
        """Returns the pairs at `indices` as a batch without targets, padded to `shape`.

        The index `FILLER` gives a padding row. Two more arguments fix the random numbers of
        training: `alone` is the shape that the batch would have if no other seed shared its step,
        which decides its dropout masks, and `draw` seeds the noise of the noise controls.
        """
        shape = shape or tuple(self.buckets[indices].max(axis=0))
        inputs = self.encoded.stack(indices, shape, alone)
        return Batch(inputs, self._syntax(indices, shape, draw), None, indices != FILLER)

    def _syntax(self, indices: np.ndarray, shape: Shape, draw: object) -> Syntax:
        features, rows, fusion = self.features, indices, self.spec.fusion
        if fusion.kind == "none":
            if features is None:
                return Syntax()
            return Syntax(structure=features.padded(rows, ROWS, max(shape[:2])).astype(np.int32))
        if self.spec.noise:  # Each pair seeds its own generator, so this case needs a Python loop.
            features = RaggedArray.of([noise_feature(fusion, self.pairs[i], draw) for i in indices])
            rows = np.where(indices == FILLER, FILLER, np.arange(len(indices)))
        assert features is not None
        if fusion.kind == "lf":
            return Syntax(finals=features.padded(rows, 2, fusion.width))
        return Syntax(term=self.encoded.attention_bias(indices, features, rows, shape))
