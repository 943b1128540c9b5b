"""Training an NLI model on labelled pairs."""

import dataclasses
import functools
import itertools
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from nli_jax import model_folder
from nli_jax.convert.huggingface import Checkpoint
from nli_jax.data.pairs import Pair, digest, tokenized
from nli_jax.data.piece_reader import PieceReader
from nli_jax.data.splits import labelled, read_splits
from nli_jax.data.word_reader import WordReader
from nli_jax.evaluation import metrics
from nli_jax.evaluation.evaluate import evaluate, write_predictions
from nli_jax.models.registry import MODELS
from nli_jax.pipeline import Dataset, ModelSpec, Pipeline, Reader
from nli_jax.predictor import Predictor
from nli_jax.syntax.source import open_parser
from parser_port.errors import InputError


def _gold(pairs: list[Pair]) -> list[str]:
    return [str(pair.label) for pair in pairs]


class NliTask:
    unit = "pairs"
    metric = "accuracy"

    def __init__(self, config: ConfigDict, begun: Path | None):
        self._config = config
        self._splits = read_splits(config.data)
        for name, pairs in self._splits.items():
            if name != "test" or any(pair.label is not None for pair in pairs):
                self._splits[name] = labelled(
                    pairs, config.data[name] or f"{config.data.name}:{name}"
                )
        self.data_digest = digest(self._splits["train"] + self._splits["dev"])
        self._pipeline = model_folder.load_pipeline(begun) if begun else self._new_pipeline()
        self._check_labels()

    def _new_pipeline(self) -> Pipeline:
        config = self._config
        architecture = config.model.to_dict()
        name, fusion = architecture.pop("name"), config.syntax.fusion
        if fusion not in MODELS[name].fusions:
            raise InputError(f"{name} takes syntax.fusion {' or '.join(MODELS[name].fusions)}.")
        labels = sorted(set(_gold(self._splits["train"])))
        if len(labels) < 2:
            raise InputError(f"Training needs two labels or more, and the data has only {labels}.")
        parser = None if fusion == "none" else open_parser(config.syntax.parser)
        reader: Reader
        if MODELS[name].reads == "words":
            self._splits = {
                s: tokenized(p, config.data.max_tokens) for s, p in self._splits.items()
            }
            everything = itertools.chain(*self._splits.values())
            reader = words = WordReader.learn(self._splits["train"], everything, config.vectors)
            architecture |= {"words": len(words.vocabulary), "vector_size": words.vectors.size}
        else:
            sizes = self._encoder.sizes
            max_pieces = min(config.data.max_pieces, sizes.max_position_embeddings)
            reader = PieceReader(self._encoder.tokenizer(), max_pieces)
            architecture["encoder"] = dataclasses.asdict(sizes)
        spec = ModelSpec(name, architecture, labels, fusion, config.data.max_tokens)
        return Pipeline(spec, reader, parser)

    def _check_labels(self) -> None:
        """Finds now, not after training, a split that could not be scored."""
        for name, pairs in self._splits.items():
            gold = [pair.label for pair in pairs if pair.label is not None]
            try:
                metrics.comparable(self._pipeline.spec.labels, gold)
            except InputError as error:
                raise InputError(f"The {name} split cannot be scored. {error}") from None

    @functools.cached_property
    def _encoder(self) -> Checkpoint:
        return Checkpoint(self._config.encoder)

    @functools.cached_property
    def _train(self) -> Dataset:
        return self._pipeline.prepare(self._splits["train"], cache=True)

    @functools.cached_property
    def _dev(self) -> Dataset:
        return self._pipeline.prepare(self._splits["dev"], cache=True)

    @property
    def lengths(self) -> np.ndarray:
        return self._train.lengths

    def build(self, rngs: nnx.Rngs) -> Any:
        return self._pipeline.build(rngs)

    def initial_model(self, rngs: nnx.Rngs) -> Any:
        model = self.build(rngs)
        if isinstance(reader := self._pipeline.reader, WordReader):
            model.embedding.table.set_value(jnp.asarray(reader.initial_table()))
        else:
            self._encoder.load_into(model.encoder, model.pooler)
        return model

    def examples(self, indices: np.ndarray, rows: int) -> tuple[Any, np.ndarray]:
        labels, pairs = self._pipeline.spec.labels, self._splits["train"]
        targets = np.zeros(rows, np.int32)
        targets[: len(indices)] = [labels.index(str(pairs[index].label)) for index in indices]
        return self._train.batch(indices, rows, training=True), targets

    def losses(self, model: Any, examples: Any, rngs: nnx.Rngs) -> Float[Array, " batch"]:
        inputs, targets = examples
        return optax.softmax_cross_entropy_with_integer_labels(model(*inputs, rngs), targets)

    def score_dev(self, model: Any) -> dict[str, float]:
        predictor = Predictor(self._pipeline, model)
        log_probabilities = predictor.log_probabilities(self._dev)
        return metrics.score(log_probabilities, predictor.labels, _gold(self._splits["dev"]))

    def save_description(self, folder: Path) -> None:
        model_folder.save_pipeline(self._pipeline, folder)

    def save_weights(self, model: Any, folder: Path) -> None:
        model_folder.save_weights(model, folder)

    def final_results(self, folder: Path) -> dict[str, Any]:
        predictor = model_folder.load(folder)
        results = {}
        for name, pairs in self._splits.items():
            path = folder.parent / "predictions" / f"{name}.jsonl"
            if name != "train" and pairs and pairs[0].label is not None:
                results[name] = evaluate(predictor, pairs, path)
            elif name != "train":
                write_predictions(predictor.stream(pairs), path)
        return results
