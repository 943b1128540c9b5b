"""Fine-tunes an NLI model as a text classifier, on the pairs that `classify` would ask about."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from nli_jax.applications.text_evaluation import text_predictions
from nli_jax.applications.zero_shot import make_hypotheses, opposite_class
from nli_jax.convert.migration import load_pipeline
from nli_jax.data.formats.result_rows import write_rows
from nli_jax.data.labels import ENTAILMENT, NON_ENTAILMENT, entailment_classes, require_classes
from nli_jax.data.pairs import Pair, digest
from nli_jax.data.splits import gold_labels
from nli_jax.data.text_splits import read_text_splits
from nli_jax.evaluation.caveats import caveats
from nli_jax.evaluation.metrics import Predictions, compare_labels, score_predictions
from nli_jax.inference.scorer import PairScorer
from nli_jax.loading import load
from nli_jax.models.inputs import Batch
from nli_jax.runtime.workdir_paths import NAMES
from nli_jax.training.batches import BatchRequest, Examples
from nli_jax.training.settings import Settings
from nli_jax.training.tasks.nli import PipelineTask
from nli_jax.training.tasks.starting_point import starting_point
from parser_port.errors import InputError
from parser_port.nn.padding import FILLER

_CANDIDATES = 5  # The labels that a text is trained against in one step, its own among them.
_MAX_SHAPES = 1  # A run is short, so compiling a second shape costs more than the padding.


class TemplateTask(PipelineTask):
    """Trains on texts and labels. The saved model remembers the template and the labels."""

    unit = "texts"
    metric = "accuracy"

    def __init__(self, settings: Settings, resumed_model: Path | None = None, parse: bool = True):
        self._splits, self._left_out = read_text_splits(settings.data)
        train, template = self._splits["train"], settings.data.template
        require_classes(gold_labels(train), "The training data")
        if len(classes := sorted(set(gold_labels(train)))) < 2:
            raise InputError(f"Training needs two labels or more, and the data has only {classes}.")
        self.size, self.data_digest = len(train), digest(train + self._splits["dev"])
        hypotheses = make_hypotheses(classes, template).values()
        pairs = [Pair(text.premise, hypothesis) for text in train for hypothesis in hypotheses]
        self._start = starting_point(settings)
        if resumed_model:
            self.pipeline = load_pipeline(resumed_model)
        else:
            labels = self._start.source_labels
            labels = labels if ENTAILMENT in labels else [ENTAILMENT, NON_ENTAILMENT]
            pipeline = self._start.pipeline({"train": pairs}, labels)
            spec = dataclasses.replace(pipeline.spec, template=template, classes=classes)
            self.pipeline = dataclasses.replace(pipeline, spec=spec)
        outputs = entailment_classes(self.pipeline.spec.labels)
        self._entailment, self._opposite = outputs.index(ENTAILMENT), opposite_class(outputs)
        truncating = self._start.for_training(self.pipeline).keeping_hypotheses()
        self._dataset = truncating.prepare(pairs, cache=True, parse=parse)
        self._gold = np.array([classes.index(label) for label in gold_labels(train)])
        buckets = self._dataset.buckets.reshape(len(train), len(classes), -1).max(axis=1)
        tokens = self._dataset.encoded.lengths.reshape(len(train), len(classes), -1).max(axis=1)
        self.examples = Examples(buckets, self._collate, tokens, max_shapes=_MAX_SHAPES)

    def _collate(self, request: BatchRequest) -> Batch:
        """Returns [texts, candidates, ...] arrays, in which each text's own label comes first."""
        count = len(self.pipeline.spec.classes)
        seed_and_step: Any = request.noise_key

        def pair_numbers(text: int) -> np.ndarray:
            random = np.random.RandomState([*seed_and_step, text % 2**32])
            offsets = [0, *(1 + random.permutation(count - 1)[: _CANDIDATES - 1])]
            numbers = text * count + (self._gold[text] + np.array(offsets)) % count
            return np.where(text == FILLER, FILLER, numbers)

        numbers = np.stack([pair_numbers(text) for text in request.indices.tolist()])
        flat = self._dataset.batch(
            numbers.ravel(), request.shape, request.solo_shape, seed_and_step
        )
        arrays = flat.inputs, flat.syntax
        inputs, syntax = jax.tree.map(lambda a: a.reshape(*numbers.shape, *a.shape[1:]), arrays)
        return Batch(inputs, syntax, np.zeros(len(numbers), np.int32), request.indices != FILLER)

    def losses(self, model: Any, batch: Batch, rngs: nnx.Rngs) -> Float[Array, " batch"]:
        """Adds the losses of both ways in which `classify` scores: among labels, and one by one."""
        arrays = jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:]), (batch.inputs, batch.syntax))
        logits = model(*arrays, rngs).astype(jnp.float32)
        logits = logits.reshape(len(batch.targets), -1, logits.shape[-1])
        entailed = logits[..., self._entailment]
        among_labels = -jax.nn.log_softmax(entailed)[:, 0]
        odds = entailed - logits[..., self._opposite]
        one_by_one = jax.nn.softplus(-odds[:, 0]) + jax.nn.softplus(odds[:, 1:]).mean(axis=1)
        return among_labels + one_by_one / 2

    def initial_model(self, rngs: nnx.Rngs) -> Any:
        return self._start.model(self.pipeline, np.ones(len(self.pipeline.spec.labels)), rngs)

    def _scores(self, scorer: PairScorer, texts: Sequence[Pair]) -> tuple[dict, Predictions]:
        gold = gold_labels(texts)
        classes = sorted({*self.pipeline.spec.classes, *gold})
        predictions = text_predictions(scorer, list(texts), classes, None)
        return score_predictions(predictions, gold, compare_labels(classes, gold)), predictions

    def score_dev(self, model: Any) -> dict[str, float]:
        return self._scores(PairScorer(self.pipeline, model), self._splits["dev"])[0]

    def final_results(self, folder: Path, predictions: Path) -> dict[str, Any]:
        scorer, results = load(folder), {}
        for name in sorted(self._splits.keys() - {"train"}):
            scores, found = self._scores(scorer, texts := self._splits[name])
            results[name] = scores | caveats((), self._left_out.get(name, 0))
            assert found.probabilities is not None
            by_class = [
                dict(zip(found.classes, p, strict=True)) for p in found.probabilities.tolist()
            ]
            both = zip(texts, found.labels, by_class, strict=True)
            rows = ({"id": text.id, "label": label, "probabilities": p} for text, label, p in both)
            write_rows(rows, (), predictions / NAMES.split_predictions(name).name)
        return results
