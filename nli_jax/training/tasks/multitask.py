"""Trains MT-DNN: one shared encoder, with batches drawn in proportion to each task's size."""

import collections
import dataclasses
import itertools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float

from nli_jax.convert.migration import load_pipeline
from nli_jax.data.labels import class_numbers, parse_label_names
from nli_jax.data.pairs import Pair, digest
from nli_jax.data.sets.named import dev_split
from nli_jax.data.sets.task_sets import read_task_sets
from nli_jax.data.settings import DataSettings
from nli_jax.data.splits import gold_labels, label_set
from nli_jax.evaluation import metrics
from nli_jax.inference import model_folder
from nli_jax.inference.pipeline import Dataset, ModelSpec, Pipeline
from nli_jax.inference.scorer import PairScorer
from nli_jax.models.inputs import Batch
from nli_jax.models.mtdnn import MultiTask
from nli_jax.training.batches import BatchRequest, Examples
from nli_jax.training.settings import ModelSettings
from nli_jax.training.tasks.nli import PipelineTask, final_scores, ways_by_split
from nli_jax.training.tasks.starting_point import SubwordStart
from parser_port.nn.padding import FILLER


def _mixed_examples(datasets: list[Dataset]) -> Examples:
    """Concatenates the tasks' examples. A batch's targets are its gold values and task indices."""

    def targets_of(dataset: Dataset) -> np.ndarray:
        labels, gold = dataset.spec.labels, gold_labels(dataset.pairs)
        return np.array(class_numbers(labels, gold) if labels else gold, np.float32)

    sizes, targets = [len(dataset.pairs) for dataset in datasets], list(map(targets_of, datasets))
    offsets = np.cumsum([0, *sizes])

    def collate(request: BatchRequest) -> Batch:
        task = offsets[1:].searchsorted(request.first_index, side="right")
        local = np.where(request.indices == FILLER, FILLER, request.indices - offsets[task])
        targets_and_task = targets[task][local], np.full(len(local), task, np.int32)
        return datasets[task].batch(local, request.shape)._replace(targets=targets_and_task)

    buckets = np.concatenate([dataset.buckets for dataset in datasets])
    lengths = np.concatenate([dataset.encoded.lengths for dataset in datasets])
    return Examples(buckets, collate, lengths, sizes)


class MultiTaskTraining(PipelineTask):
    """Trains an encoder with one head for each task, for classification or for regression."""

    metric = "score"  # The tasks' mean accuracy, or correlation for regression.

    def __init__(self, data: DataSettings, model: ModelSettings, resumed_model: Path | None):
        self._start = SubwordStart(model, seed=0)  # Only a parser would use the seed.
        self._tasks, self._label_names = read_task_sets(data), parse_label_names(data.labels)
        splits = [task.splits for task in self._tasks.values()]
        self.data_digest = digest(itertools.chain(*(s["train"] + s[dev_split(s)] for s in splits)))
        self.pipeline = load_pipeline(resumed_model) if resumed_model else self._new_pipeline(model)
        self._heads = self.pipeline.spec.architecture["heads"]
        self._ways = {
            name: ways_by_split(self._heads[name]["labels"], task.splits, data)
            for name, task in self._tasks.items()
            if not task.regression
        }
        truncating = self._start.for_training(self.pipeline)
        train = [
            self._prepare(truncating, n, task.splits["train"]) for n, task in self._tasks.items()
        ]
        self.examples = _mixed_examples(train)
        self.size = len(self.examples.buckets)

    def _new_pipeline(self, settings: ModelSettings) -> Pipeline:
        pair_head = settings.fields["pair_head"]
        heads: dict[str, Any] = {}
        for name, data in self._tasks.items():
            kind = pair_head if data.pairs and not data.regression else "linear"
            labels = [] if data.regression else label_set(data.splits["train"], self._label_names)
            heads[name] = {"kind": kind, "labels": labels, "pairs": data.pairs}
        featurizer, encoder = self._start.featurizer_and_sizes(hypothesis_first=True)
        # By default the model predicts the first task that classifies pairs.
        task = max(heads, key=lambda name: bool(heads[name]["labels"] and heads[name]["pairs"]))
        architecture = {
            "encoder": encoder,
            "heads": heads,
            "task": task,
            "head_dropout": settings.fields["head_dropout"],
        }
        return Pipeline(ModelSpec(settings.name, architecture, heads[task]["labels"]), featurizer)

    def _prepare(self, pipeline: Pipeline, name: str, pairs: list[Pair]) -> Dataset:
        pipeline = model_folder.for_task(pipeline, name)
        featurizer: Any = pipeline.featurizer
        featurizer = dataclasses.replace(featurizer, premise_only=not self._tasks[name].pairs)
        return dataclasses.replace(pipeline, featurizer=featurizer).prepare(pairs)

    def initial_model(self, rngs: nnx.Rngs) -> MultiTask:
        return self._start.model(self.pipeline, None, rngs)

    def losses(self, model: MultiTask, batch: Batch, rngs: nnx.Rngs) -> Float[Array, " batch"]:
        inputs, (targets, tasks) = batch.inputs, batch.targets
        states, key = model.encoder(inputs, rngs), rngs.dropout()

        def losses_of_group(names: list[str]) -> Array:
            """Returns the losses if the batch's task is one of `names`, and zeros otherwise."""
            is_current = jnp.array([list(self._tasks).index(name) for name in names]) == tasks[0]
            head = jax.tree.map(
                lambda *weights: jax.lax.select_n(is_current.argmax(), *weights),
                *(model.heads[name] for name in names),
            )
            outputs = model.apply_head(head, states, inputs, nnx.Rngs(dropout=key)).astype(
                jnp.float32
            )
            gold = jnp.where(is_current.any(), targets, 0)
            if self._tasks[names[0]].regression:
                return is_current.any() * (outputs[:, 0] - gold) ** 2
            return is_current.any() * optax.softmax_cross_entropy_with_integer_labels(
                outputs, gold.astype(jnp.int32)
            )

        # One program serves all tasks, so the encoder compiles once for each length. A branch on
        # the task would make a GPU wait for the host, so heads of the same shape form a group, and
        # each group runs once with the weights of the batch's task.
        groups = collections.defaultdict(list)
        for name in self._tasks:
            groups[self._heads[name]["kind"], len(self._heads[name]["labels"])].append(name)
        return jnp.stack(list(map(losses_of_group, groups.values()))).sum(axis=0)

    def _score(self, model: MultiTask, name: str, split: str, final: bool) -> dict[str, Any]:
        dataset = self._prepare(self.pipeline, name, self._tasks[name].splits[split])
        task_model = nnx.clone(model)
        task_model.task = name
        scorer = PairScorer(model_folder.for_task(self.pipeline, name), task_model)
        gold = gold_labels(dataset.pairs)
        if self._tasks[name].regression:
            predicted = scorer.logits(dataset, shared=not final)[:, 0]
            return metrics.score_regression(predicted, np.array(gold, float))
        log_probabilities = scorer.log_probabilities(dataset, shared=not final)
        scored = log_probabilities, scorer.labels, gold, self._ways[name][split]
        if not final:
            return metrics.score(*scored)
        return final_scores(*scored, f"{name}:{split}", self._tasks[name].left_out.get(split, 0))

    def score_dev(self, model: MultiTask) -> dict[str, float]:
        scores: dict[str, float] = {}
        main_scores = []
        for name, task in self._tasks.items():
            task_scores = self._score(model, name, dev_split(task.splits), final=False)
            scores |= {f"{name}/{key}": value for key, value in task_scores.items()}
            main_scores.append(task_scores["pearson" if task.regression else "accuracy"])
        return {"score": float(np.mean(main_scores)), **scores}

    def final_results(self, folder: Path, predictions: Path) -> dict[str, Any]:
        model = model_folder.restore_model(self.pipeline, folder)
        results = {
            name: {
                split: self._score(model, name, split, final=True)
                for split, pairs in task.splits.items()
                if split != "train" and gold_labels(pairs)
            }
            for name, task in self._tasks.items()
        }
        first = results[self.pipeline.spec.architecture["task"]]
        return {"dev": first[dev_split(first)], **first, "tasks": results}
