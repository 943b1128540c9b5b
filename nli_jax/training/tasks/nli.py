"""Trains and evaluates a classifier of sentence pairs."""

import itertools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from nli_jax.convert.migration import load_pipeline
from nli_jax.data.labels import (
    ENTAILMENT,
    NLI_LABELS,
    class_numbers,
    parse_label_names,
    translations,
)
from nli_jax.data.pairs import Pair, Sentence, digest
from nli_jax.data.sets.named import dev_split, training_treebank, user_files
from nli_jax.data.settings import DataSettings
from nli_jax.data.splits import Splits, gold_labels, label_set, read_counted_splits
from nli_jax.evaluation import metrics
from nli_jax.evaluation.caveats import caveats, warn_about_caveats
from nli_jax.evaluation.two_way import ways_to_score
from nli_jax.inference import model_folder
from nli_jax.inference.pipeline import Pipeline
from nli_jax.inference.prediction_files import write_predictions
from nli_jax.inference.scorer import PairScorer
from nli_jax.loading import load
from nli_jax.models.inputs import Batch
from nli_jax.runtime import hosts
from nli_jax.runtime.workdir_paths import NAMES
from nli_jax.syntax.made.making import made_pair_count, make_pairs
from nli_jax.syntax.parsers import open_parser
from nli_jax.training.batches import Examples
from nli_jax.training.settings import Settings
from nli_jax.training.tasks.pair_examples import (
    class_weights,
    pair_examples,
    pair_losses,
    pair_targets,
)
from nli_jax.training.tasks.starting_point import starting_point
from parser_port.errors import InputError
from parser_port.treebank import read_treebank

logger = logging.getLogger(__name__)
_TOO_MANY_FOR_CHANCE = 200  # A three-way split of this many pairs would have a contradiction.


def _made_pairs(
    settings: Settings, train: Sequence[Pair], labels: list[str], parse: bool
) -> list[Pair]:
    """Returns the extra training pairs that `data.made_pairs` asks the syntactic rules to make.

    With `parse=False`, copies of training pairs stand in, so that a dry run need not parse.
    """
    if not (share := settings.data.made_pairs):
        return []
    if ENTAILMENT not in labels or not NLI_LABELS.issuperset(labels):
        raise InputError(
            "data.made_pairs adds pairs that are entailed or not, and the data's classes are "
            f"{', '.join(labels)}. data.labels can give them NLI's names."
        )
    if not parse:
        return list(itertools.islice(itertools.cycle(train), made_pair_count(share, len(train))))
    # The untrained parser is a control for the model's input, so it must not change the data.
    source = settings.model.syntax.parser
    parser = open_parser("bundled" if source == "untrained" else source)
    treebank = settings.data.made_from
    trees = read_treebank(*training_treebank(treebank)) if treebank else []
    sentences = [Sentence(" ".join(tree.tokens), tuple(tree.tokens)) for tree in trees]
    # The seed is fixed, so that all of a config's seeds can share a step and the syntax cache.
    made = [item.pair for item in make_pairs(train, parser, share, 0, sentences)]
    hosts.require_same("made pairs", digest(made))
    logger.info("Made %d pairs from the trees of %d.", len(made), len(train))
    return made


def ways_by_split(labels: list[str], splits: Splits, data: DataSettings) -> dict[str, metrics.Ways]:
    """Returns for each split whether it is scored two-way (2) or by label name (None).

    Raises InputError before training if a split cannot be scored. A split without a contradiction
    counts as three-way, unless it is the user's file and too large for that to be chance.
    """
    ways = {}
    for name, pairs in splits.items():
        may_be_two_way = name in user_files(data) and len(pairs) >= _TOO_MANY_FOR_CHANCE
        if_in_doubt: Any = data.ways or (2 if data.dev_by_row else None if may_be_two_way else 3)
        try:
            is_named = name not in user_files(data) and not data.train
            ways[name] = ways_to_score(labels, pairs, data.name if is_named else "It", if_in_doubt)
            metrics.compare_labels(labels, gold_labels(pairs), ways[name])
        except InputError as error:
            raise InputError(f"The {name} split cannot be scored. {error}") from None
    return ways


def final_scores(
    log_probabilities: np.ndarray,
    labels: list[str],
    gold: list[str],
    ways: metrics.Ways,
    name: str,
    left_out: int,
) -> dict[str, Any]:
    """Returns a split's scores and caveats for `results.json`, and logs the caveats."""
    names = metrics.compare_labels(labels, gold, ways)
    predictions = metrics.Predictions.of(labels, log_probabilities)
    scores = metrics.score_predictions(predictions, gold, names) | caveats(names.merged, left_out)
    warn_about_caveats(scores, name, as_read=True)
    return scores


class PipelineTask:
    """Builds and saves a model through a `Pipeline`, for single-task and multi-task training."""

    unit = "pairs"
    pipeline: Pipeline

    def build(self, rngs: nnx.Rngs) -> Any:
        return self.pipeline.build(rngs)

    def save_description(self, folder: Path) -> None:
        model_folder.save_pipeline(self.pipeline, folder)

    def save_weights(self, model: Any, folder: Path) -> None:
        model_folder.save_weights(model, folder)


class NliTask(PipelineTask):
    """Trains one classifier on labelled pairs, and selects the best model by dev accuracy."""

    metric = "accuracy"

    def __init__(self, settings: Settings, resumed_model: Path | None = None, parse: bool = True):
        self._start = starting_point(settings)
        splits, self._left_out = read_counted_splits(settings.data)
        self._splits, self._dev_name = splits, dev_split(splits)
        self.data_digest = digest(splits["train"] + splits[self._dev_name])
        saved = load_pipeline(resumed_model) if resumed_model else None
        named = parse_label_names(settings.data.labels)
        labels = saved.spec.labels if saved else label_set(splits["train"], named)
        self._ways = ways_by_split(labels, splits, settings.data)
        self._label_counts = np.bincount(class_numbers(labels, gold_labels(splits["train"])))
        self.size = len(splits["train"])
        splits["train"] += _made_pairs(settings, splits["train"], labels, parse)
        self.pipeline = saved or self._start.pipeline(splits, labels)
        truncating = self._start.for_training(self.pipeline)
        train = truncating.prepare(splits["train"], cache=True, parse=parse)
        self._dev = self.pipeline.prepare(splits[self._dev_name], cache=True, parse=parse)
        self.examples = pair_examples(train)
        self._weights = class_weights(settings.train.class_weights, labels, self._label_counts)

    def losses(self, model: Any, batch: Batch, rngs: nnx.Rngs) -> Float[Array, " batch"]:
        return pair_losses(model, batch, rngs, self._weights)

    def examples_of(self, split: str) -> Examples:
        """Returns the examples of any labelled split, prepared as the training examples are."""
        if split == "train":
            if pair_targets(self.pipeline.spec.labels, self._splits["train"]).min() < 0:
                raise InputError(
                    "A made pair that is not entailed has no one class among three, so its batch "
                    "has no target. Set data.made_pairs=0, and add the output of augment yourself."
                )
            return self.examples
        name = self._dev_name if split == "dev" else split
        if name not in self._splits:
            raise InputError(
                f"There is no split {split!r}. The data has {', '.join(self._splits)}."
            )
        gold, labels = gold_labels(self._splits[name]), self.pipeline.spec.labels
        if not gold or not set(translations(gold).values()) <= set(labels):
            raise InputError(f"{split} is not labelled with the classes {', '.join(labels)}.")
        return pair_examples(self.pipeline.prepare(self._splits[name], cache=True))

    def initial_model(self, rngs: nnx.Rngs) -> Any:
        return self._start.model(self.pipeline, self._label_counts, rngs)

    def score_dev(self, model: Any) -> dict[str, float]:
        scorer = PairScorer(self.pipeline, model)
        log_probabilities = scorer.log_probabilities(self._dev, shared=True)
        gold, ways = gold_labels(self._dev.pairs), self._ways[self._dev_name]
        return metrics.score(log_probabilities, scorer.labels, gold, ways)

    def final_results(self, folder: Path, predictions: Path) -> dict[str, Any]:
        scorer = load(folder)
        results = {}
        for name, pairs in self._splits.items():
            if name == "train":
                continue
            scores = np.array([row for _, row in scorer.score(pairs, cache=True)])
            if gold := gold_labels(pairs):
                ways, left_out = self._ways[name], self._left_out.get(name, 0)
                results[name] = final_scores(scores, scorer.labels, gold, ways, name, left_out)
            predicted = zip(pairs, map(scorer.prediction, scores), strict=True)
            file = predictions / NAMES.split_predictions(name).name
            write_predictions(predicted, scorer.labels, file)
        return {"dev": results[self._dev_name], **results}
