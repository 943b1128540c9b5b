"""Trains a part-of-speech tagger and a dependency parser together on a treebank."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float

from nli_jax.data.flat import RaggedArray
from nli_jax.data.held_out import with_dev
from nli_jax.data.sets.named import require_official, treebank_files, user_files
from nli_jax.data.settings import DataSettings
from nli_jax.data.vectors.files import read_vectors
from nli_jax.models.inputs import Batch, Syntax
from nli_jax.training.batches import BatchRequest, Examples
from nli_jax.training.settings import ModelSettings
from parser_port import folder as parser_folder
from parser_port import treebank
from parser_port.folder import Networks
from parser_port.io import weights
from parser_port.lexicon import CompactVectors, Index, Lexicon, Words
from parser_port.networks import TAG_COLUMNS, ParserSizes, TaggerSizes, token_mask
from parser_port.nn.padding import BUCKETS, FILLER, bucket_lengths
from parser_port.parser import Parser, ParserSpec
from parser_port.scorer import arc_log_probabilities
from parser_port.tagger import Tagger, TaggerSpec

_BUCKETS = sorted({4, 12, 20, 40, *BUCKETS})  # Finer than usual, as treebank sentences are short.


class _Targets(NamedTuple):
    tags: dict[str, np.ndarray]
    heads: np.ndarray
    labels: np.ndarray


def _learn_specs(trees: list[treebank.Tree], model: ModelSettings) -> tuple[TaggerSpec, ParserSpec]:
    """Builds the tagger's and parser's lexicon, tag sets and labels from the training trees."""
    settings = model.fields["lexicon"]
    vectors = CompactVectors.empty()
    if model.vectors != "random":
        words, table = read_vectors(model.vectors, first=settings["vector_words"])
        vectors = CompactVectors.compress(words, table, settings["vector_size"])
    tokens = (token for tree in trees for token in tree.tokens)
    lexicon = Lexicon.learn(tokens, vectors, settings["min_count"])
    tags = {c: sorted({tag for tree in trees for tag in tree.tags[c]}) for c in TAG_COLUMNS}
    column = "upos" if tags["xpos"] == ["_"] else "xpos"
    labels = sorted({label for tree in trees for label in tree.labels})
    sizes = ParserSizes(**model.fields["parser"])
    return (
        TaggerSpec(TaggerSizes(**model.fields["tagger"]), lexicon, tags),
        ParserSpec(sizes, lexicon, column, Index.of(tags[column]), labels),
    )


def _positions(entries: list[str], names: list[str]) -> np.ndarray:
    """Returns each entry's index in `names`, which must be sorted and contain every entry."""
    return np.searchsorted(names, entries).astype(np.int32)


class ParserTask:
    """Trains a tagger and a parser on the sum of their tag, head and label losses."""

    unit = "sentences"
    metric = "las"

    def __init__(self, data: DataSettings, model: ModelSettings, resumed_model: Path | None):
        files, encoding = treebank_files(data), data.encoding
        splits = {name: treebank.read_treebank(*file, encoding) for name, file in files.items()}
        for name in () if data.dev_by_row else splits.keys() - user_files(data):
            require_official(data.name, name, len(splits[name]))
        self._splits = with_dev(splits, lambda tree: ([tuple(tree.tokens)], None), data.dev_by_row)
        self._train = self._splits.pop("train")
        train_and_dev = repr([self._train, self._splits["dev"]])
        self.data_digest = hashlib.sha256(train_and_dev.encode()).hexdigest()
        if resumed_model:
            self._tagger, self._parser = parser_folder.load_specs(resumed_model)
        else:
            self._tagger, self._parser = _learn_specs(self._train, model)
        self._dropout = model.fields["dropout"]
        lengths = [len(tree.tokens) for tree in self._train]
        self._mean_length = float(np.mean(lengths))
        buckets = bucket_lengths(lengths, _BUCKETS)[:, None]
        self.examples, self.size = Examples(buckets, self._collate), len(lengths)
        encoded = map(self._encode, self._train)
        self._flat = jax.tree.map(lambda *arrays: RaggedArray.of(arrays), *encoded)

    def build(self, rngs: nnx.Rngs) -> Networks:
        return Networks(
            self._tagger.build(rngs, self._dropout), self._parser.build(rngs, self._dropout)
        )

    def initial_model(self, rngs: nnx.Rngs) -> Networks:
        return self.build(rngs)

    def _encode(self, tree: treebank.Tree) -> tuple[Words, _Targets]:
        return self._tagger.lexicon.encode(tree.tokens), _Targets(
            {c: _positions(tree.tags[c], names) for c, names in self._tagger.tag_names.items()},
            np.array(tree.heads, np.int32),
            _positions(tree.labels, self._parser.labels),
        )

    def _collate(self, request: BatchRequest) -> Batch:
        words, targets = jax.tree.map(
            lambda flat: flat.padded(request.indices, *request.shape, *flat.shapes[0, 1:]),
            self._flat,
        )
        return Batch(words, Syntax(), targets, request.indices != FILLER)

    def losses(self, model: Networks, batch: Batch, rngs: nnx.Rngs) -> Float[Array, " batch"]:
        def cross_entropy(logits: Array, targets: Any) -> Array:
            return optax.softmax_cross_entropy_with_integer_labels(logits.astype(float), targets)

        words, targets = batch.inputs, batch.targets
        mask = token_mask(words)
        tag_logits = model.tagger(words, rngs)
        # The parser reads the tagger's guesses under dropout, not the gold tags, so that it
        # learns to live with about as many tagging errors as new text brings.
        column = self._parser.tag_column
        tag_ids = jnp.asarray(self._parser.tags.ids(self._tagger.tag_names[column]))
        states = model.parser.encode(words, tag_ids[tag_logits[column].argmax(-1)], rngs)
        scores = model.parser.scorer(states, rngs)
        labels = model.parser.scorer.label_log_probabilities(
            scores, jnp.pad(targets.heads, ((0, 0), (1, 0)))
        )
        by_token = (
            cross_entropy(arc_log_probabilities(scores, mask[:, None])[:, 1:], targets.heads)
            + cross_entropy(labels[:, 1:], targets.labels)
            + sum(cross_entropy(tag_logits[c], targets.tags[c]) for c in TAG_COLUMNS)
        )
        # One divisor for all sentences gives every token the same weight, whatever its batch.
        return jnp.where(mask, by_token, 0).sum(axis=1) / self._mean_length

    def score_dev(self, model: Networks) -> dict[str, float]:
        parser = Parser(self._parser, model.parser, Tagger(self._tagger, model.tagger))
        return treebank.score(parser, self._splits["dev"])

    def save_description(self, folder: Path) -> None:
        self._tagger.save(folder)
        self._parser.save(folder)

    def save_weights(self, model: Networks, folder: Path) -> None:
        float16 = {name: a.astype(np.float16) for name, a in weights.to_arrays(model).items()}
        weights.write_arrays(folder / parser_folder.WEIGHTS, float16)

    def final_results(self, folder: Path, predictions: Path) -> dict[str, Any]:
        parser = parser_folder.load(folder)
        return {name: treebank.score(parser, trees) for name, trees in self._splits.items()}
