"""Everything about a model but its weights: how pairs become its arrays, and how it is built."""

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
from parser_port.nn.padding import FILLER, bucket_lengths
from parser_port.parser import Parser
from parser_port.tokenizer import tokenize


class Featurizer(Protocol):
    """Turns pairs into one kind of model input."""

    @property
    def needs_tokens(self) -> bool: ...

    def encode(self, pairs: Sequence[Pair], cuts: Truncations | None = None) -> Encoded: ...

    def save(self, folder: Path) -> None: ...


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """What `model.json` holds: all that is needed to build a model.

    `architecture` has the keyword arguments of the model that `name` registers.
    """

    name: str
    architecture: dict[str, Any]
    labels: list[str]
    fusion: Fusion = dataclasses.field(default_factory=Fusion)
    noise: bool = False
    max_tokens: int = DEFAULT_MAX_TOKENS

    @property
    def parser_feature(self) -> str | None:
        """What the model reads of the parser: a fusion's name, a structure's, or nothing."""
        if self.fusion.kind != "none":
            return None if self.noise else self.fusion.kind
        return None if self.architecture.get("arcs") == "chain" else model_kind(self.name).structure

    @property
    def needs_parser(self) -> bool:
        return self.parser_feature is not None

    @property
    def heads(self) -> dict[str, Any] | None:
        """A multi-task model's heads, by task."""
        return self.architecture["heads"] if model_kind(self.name).multi_task else None

    @property
    def variant(self) -> str:
        """Named as our configs are, such as `da_sa_noise`."""
        parts = [self.name, self.fusion.kind, "noise" if self.noise else "none"]
        return "_".join(part for part in parts if part != "none")


@dataclasses.dataclass(frozen=True)
class Pipeline:
    spec: ModelSpec
    featurizer: Featurizer
    parser: Parser | None = None

    def build(self, rngs: nnx.Rngs) -> Any:
        spec = self.spec
        given = {"classes": len(spec.labels), "fusion": spec.fusion, "rngs": rngs}
        return checked_build(spec.name, model_kind(spec.name).build, spec.architecture | given)

    def abstract_model(self) -> Any:
        """The model with shapes in place of weights, for `weights.fill`."""
        return nnx.eval_shape(lambda: self.build(nnx.Rngs(0)))

    def truncating_at(self, max_pieces: int | None, max_tokens: int | None = None) -> "Pipeline":
        spec = dataclasses.replace(self.spec, max_tokens=max_tokens or self.spec.max_tokens)
        featurizer: Any = self.featurizer
        if max_pieces:
            featurizer = dataclasses.replace(featurizer, max_pieces=max_pieces)
        return Pipeline(spec, featurizer, self.parser)

    def keeping_hypotheses(self) -> "Pipeline":
        """A copy that cuts only premises, as Transformers' zero-shot pipeline does."""
        featurizer: Any = self.featurizer
        if not featurizer.needs_tokens:
            featurizer = dataclasses.replace(featurizer, keeps_hypothesis=True)
        return dataclasses.replace(self, featurizer=featurizer)

    @property
    def longest(self) -> int:
        """The length of the longest sequence of ids that the model can be given."""
        featurizer: Any = self.featurizer
        if model_kind(self.spec.name).reads == "pieces":
            return featurizer.max_pieces
        return len(featurizer.start_tokens) + self.spec.max_tokens + len(featurizer.end_tokens)

    def length_of(self, text: str) -> int:
        """A text's length, in the tokens or pieces that the model reads."""
        featurizer: Any = self.featurizer
        return len(tokenize(text)) if featurizer.needs_tokens else featurizer.length_of(text)

    def tokens_left_beside(self, hypothesis: str) -> int:
        """The length of the longest premise with which nothing is cut."""
        featurizer: Any = self.featurizer
        if not featurizer.needs_tokens:
            return featurizer.tokens_left_beside(hypothesis)
        return self.spec.max_tokens * (self.length_of(hypothesis) <= self.spec.max_tokens)

    def prepare(
        self,
        pairs: Sequence[Pair],
        *,
        cache: bool = False,
        parse: bool = True,
        cuts: Truncations | None = None,
    ) -> "Dataset":
        """Tokenises, encodes and parses pairs.

        Without `parse` the syntax is zeros, which is enough to plan a run.
        """
        return self.with_syntax(self.encode(pairs, cuts), cache=cache, parse=parse)

    def encode(self, pairs: Sequence[Pair], cuts: Truncations | None = None) -> "Dataset":
        """Does the part of `prepare` that needs no device: all but the parsing."""
        if self.featurizer.needs_tokens or self.spec.fusion.kind != "none":
            pairs = tokenized(pairs, self.spec.max_tokens, cuts)
        return Dataset(self.spec, pairs, self.featurizer.encode(pairs, cuts), None)

    def with_syntax(self, dataset: "Dataset", *, cache: bool, parse: bool = True) -> "Dataset":
        if not (self.parser and (kind := self.spec.parser_feature)):
            return dataset
        compute = cached_features if cache else compute_features
        features = (compute if parse else blank_features)(self.parser, kind, dataset.pairs)
        return dataclasses.replace(dataset, features=features)


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Pairs that are ready to be stacked into batches."""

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
        """The pairs at `indices`, padded to `shape`, without targets. `FILLER` is an empty pair.

        Training also gives two things that fix its random numbers: `alone`, the shape that the
        batch would have if no other seed shared its step, and `draw`, the key of ablation noise.
        """
        shape = shape or tuple(self.buckets[indices].max(axis=0))
        inputs = self.encoded.stack(indices, shape, alone)
        return Batch(inputs, self._syntax(indices, shape, draw), None, indices != FILLER)

    def _syntax(self, indices: np.ndarray, shape: Shape, draw: object) -> Syntax:
        features, own = self.features, indices
        if (fusion := self.spec.fusion).kind == "none":
            if features is None:
                return Syntax()
            return Syntax(structure=features.padded(own, ROWS, max(shape[:2])).astype(np.int32))
        if self.spec.noise:  # Each pair seeds a generator, so this alone goes row by row.
            features = RaggedArray.of([noise_feature(fusion, self.pairs[i], draw) for i in indices])
            own = np.where(indices == FILLER, FILLER, np.arange(len(indices)))
        assert features is not None
        if fusion.kind == "lf":
            return Syntax(finals=features.padded(own, 2, fusion.width))
        return Syntax(term=self.encoded.place_term(indices, features, own, shape))
