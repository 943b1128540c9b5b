"""The nli-jax trials of `benchmarks.run`, which use the real training and prediction code."""

import dataclasses
import os
import statistics
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np

import parser_port
from benchmarks.harness import random_models
from benchmarks.harness.ceiling import Ceiling
from benchmarks.harness.configs import read_config
from benchmarks.harness.flops import training_flops
from benchmarks.harness.timing import Timer, seconds_of
from benchmarks.harness.training import JaxTrial, Trainer, make_batches
from benchmarks.speed.workload import Row, Settings, Workload
from nli_jax.data.pairs import Pair
from nli_jax.inference.pipeline import Pipeline
from nli_jax.predictor import Predictor
from nli_jax.syntax.cache import SHARD_PAIRS
from nli_jax.training.data_loader import DataLoader

_QUICK_FILL_PAIRS = 512


def representatives(sizes: Sequence[int], count: int) -> list[int]:
    """Sorts batches by size into `count` groups, and returns the index nearest each one's mean."""
    values = np.asarray(sizes)
    groups = np.array_split(np.argsort(values, kind="stable"), min(count, len(values)))
    return [int(group[np.abs(values[group] - values[group].mean()).argmin()]) for group in groups]


def _pipeline(config: str, workload: Workload) -> Pipeline:
    encoder, tokenizer = workload.encoder, workload.tokenizer_json
    return random_models.make_pipeline(read_config(config), workload.train, encoder, tokenizer)


class Training(JaxTrial):
    """Times training steps on a sample of a real first epoch's batches, one step per dispatch."""

    def __init__(self, row: Row, settings: Settings):
        super().__init__()
        workload, effort = Workload.load(settings.workload).for_row(row), settings.effort
        self._row, self._dtype, pipeline = row, settings.dtype, _pipeline(row.config, workload)
        self._dataset = dataset = random_models.make_dataset(pipeline, workload.train)
        self._trainer = Trainer(read_config(row.config), pipeline, dataset, settings.dtype)
        (batches,) = make_batches(self._trainer.setup, dataset)
        self._loader = DataLoader([batches], steps_per_call=1)

        self._epoch = [batches.order[step] for step in range(batches.order.steps_per_epoch)]
        self._tokens = [int(dataset.encoded.lengths[indices].sum()) for indices in self._epoch]
        count = effort.bert_batches if pipeline.spec.name == "bert" else effort.word_batches
        self._sample = representatives(self._tokens, count)
        self.timers["step"] = Timer(self._train, len(self._sample))

    def describe(self) -> dict[str, Any]:
        return {"batches": [self._epoch[step].tolist() for step in self._sample]}

    def _train(self, passes: int) -> None:
        steps = self._sample * passes
        self._trainer.train(
            self._loader.build_dispatch([step], 1).stacked_batches for step in steps
        )

    def warm_up(self) -> None:
        super().warm_up()
        self._memory = self.memory()  # Read before the ceiling's matrices exist.
        if self._row.work == "step":
            self.timers["ceiling"] = self._ceiling = Ceiling(self._dtype)
            self._ceiling.warm_up()

    def measure(self) -> dict[str, Any]:
        figures = super().measure() | self._memory
        if self._row.work == "step":
            flops = [training_flops(self._dataset, self._epoch[step]) for step in self._sample]
            figures["useful_flops_a_step"] = statistics.mean(flops)
            figures["product_flops_per_second"] = self._ceiling.flops_per_second
        return figures | {
            "run_steps": self._row.epochs * len(self._epoch),
            "run_shapes": len(self._loader.shapes.all),
            "timed_shapes": len({self._loader.shape([step]) for step in self._sample}),
            "tokens_a_step": statistics.mean(self._tokens[step] for step in self._sample),
            "tokens_a_step_in_epoch": statistics.mean(self._tokens),
        }


class Prediction(JaxTrial):
    """Times `Predictor.predict` on SciTail's dev pairs, from raw text to labels."""

    def __init__(self, row: Row, settings: Settings):
        super().__init__()
        workload = Workload.load(settings.workload).for_row(row)
        pipeline = _pipeline(row.config, workload)
        model = random_models.with_random_weights(pipeline.abstract_model())
        predictor = Predictor(pipeline, model)
        self._texts = workload.dev[: settings.effort.predicted_pairs]
        self.timers["predict"] = Timer.repeating(lambda: predictor.predict(self._texts))

    def measure(self) -> dict[str, Any]:
        return super().measure() | {"pairs": len(self._texts)}


def _parsed_tokens(pairs: Sequence[Pair]) -> int:
    """Counts the tokens that a cache fill parses. A sentence is parsed once per cache shard."""
    shards = (pairs[start : start + SHARD_PAIRS] for start in range(0, len(pairs), SHARD_PAIRS))
    distinct = ({sentence for pair in shard for sentence in pair.sentences} for shard in shards)
    return sum(len(sentence.tokens or ()) for sentences in distinct for sentence in sentences)


class CacheFill(JaxTrial):
    """Times tagging and parsing the training pairs into an empty syntax cache, with compilation.

    The fill for +SA stands for every `run` row, since +LF runs the same parser and then does less.
    --quick fills a sample twice, to separate the compile time, and scales the rest by tokens.
    """

    def __init__(self, settings: Settings):
        super().__init__()
        workload, self._settings = Workload.load(settings.workload), settings
        parser = random_models.published_size_parser(workload.train, parser_port.load().tagger)
        self._pipeline = dataclasses.replace(_pipeline("da_sa", workload), parser=parser)
        self._pairs = workload.train

    def _seconds_to_fill(self, pairs: Sequence[Pair]) -> float:
        os.environ["NLI_JAX_CACHE"] = tempfile.mkdtemp(dir=self._settings.scratch)
        return seconds_of(lambda: self._pipeline.prepare(pairs, cache=True))

    def measure(self) -> dict[str, Any]:
        if not self._settings.effort.quick:
            return {"seconds": self._seconds_to_fill(self._pairs), "projected": False}
        sample = self._pairs[:_QUICK_FILL_PAIRS]
        cold, warm = (self._seconds_to_fill(sample) for _ in range(2))
        scale = _parsed_tokens(self._pairs) / _parsed_tokens(sample)
        return {"seconds": max(0.0, cold - warm) + scale * warm, "projected": True}
