"""Our side of each row, through the code that training and prediction use."""

import dataclasses
import os
import statistics
import tempfile
from collections.abc import Sequence
from typing import Any

import parser_port
from benchmarks.harness import random_models
from benchmarks.harness.ceiling import Ceiling
from benchmarks.harness.recipes import Recipe
from benchmarks.harness.timing import Task, seconds_of
from benchmarks.harness.training import OurTrial, Stepping, useful_flops
from benchmarks.settings import Row, Settings
from benchmarks.speed.sampling import representatives
from benchmarks.speed.workload import Workload
from nli_jax.config import get_config
from nli_jax.data.pairs import Pair
from nli_jax.predictor import Predictor
from nli_jax.syntax.cache import SHARD_PAIRS

_FILL_SAMPLE_PAIRS = 512


class Training(OurTrial):
    """Steps on a sample of the batches that a real run's first epoch has, one step a call."""

    def __init__(self, row: Row, settings: Settings):
        workload = Workload.load(settings.workload).for_row(row)
        recipe = Recipe.of(get_config(row.config))
        self._row, self._dtype = row, settings.dtype
        pipeline = random_models.make_pipeline(recipe, workload)
        self._dataset = random_models.make_dataset(pipeline, workload.train)
        self._stepping = Stepping(recipe, pipeline, self._dataset, settings.dtype)
        batches = self._stepping.batches(self._dataset)
        self._loader, order = self._stepping.loader(batches, steps_per_call=1), batches[0].order

        self._epoch = [order[step] for step in range(order.steps_per_epoch)]
        self._tokens = [int(self._dataset.encoded.lengths[own].sum()) for own in self._epoch]
        count = settings.effort.bert_batches if row.is_bert else settings.effort.word_batches
        self._sample = representatives(self._tokens, count)
        self.tasks = {"step": Task(self._run, len(self._sample))}

    def describe(self) -> dict[str, Any]:
        return {"batches": [self._epoch[step].tolist() for step in self._sample]}

    def _run(self, passes: int) -> None:
        self._stepping.run(
            self._loader.call([step], 1).stacked_batches for step in self._sample * passes
        )

    def warm_up(self) -> None:
        super().warm_up()
        self._memory = self.memory()  # Before the ceiling's matrices exist.
        if self._row.kind == "step":
            self._ceiling = Ceiling(self._dtype)
            self._ceiling.task.warm_up()
            self.tasks["ceiling"] = self._ceiling.task

    def measure(self) -> dict[str, Any]:
        found = super().measure() | self._memory
        if self._row.kind == "step":
            flops = [useful_flops(self._dataset, self._epoch[step]) for step in self._sample]
            found["useful_flops_a_step"] = statistics.mean(flops)
            found["product_flops_per_second"] = self._ceiling.flops_per_second
        return found | {
            "run_steps": self._row.epochs * len(self._epoch),
            "run_shapes": len(self._loader.shapes.all),
            "timed_shapes": len({self._loader.shape([step]) for step in self._sample}),
            "tokens_a_step": statistics.mean(self._tokens[step] for step in self._sample),
            "tokens_a_step_in_epoch": statistics.mean(self._tokens),
        }


class Prediction(OurTrial):
    def __init__(self, row: Row, settings: Settings):
        workload = Workload.load(settings.workload).for_row(row)
        pipeline = random_models.make_pipeline(Recipe.of(get_config(row.config)), workload)
        model = random_models.with_random_weights(pipeline.abstract_model())
        predictor = Predictor(pipeline, model)
        self._texts = texts = workload.dev[: settings.effort.predicted_pairs]
        self.tasks = {"predict": Task(lambda n: [predictor.predict(texts) for _ in range(n)])}

    def measure(self) -> dict[str, Any]:
        return super().measure() | {"pairs": len(self._texts)}


def _parsed_tokens(pairs: Sequence[Pair]) -> int:
    """A sentence that recurs within a shard of the cache is parsed once."""
    shards = (pairs[start : start + SHARD_PAIRS] for start in range(0, len(pairs), SHARD_PAIRS))
    distinct = ({sentence for pair in shard for sentence in pair.sentences} for shard in shards)
    return sum(len(sentence.tokens or ()) for sentences in distinct for sentence in sentences)


class CacheFill(OurTrial):
    """Tags and parses the training pairs into an empty cache, with compilation.

    It is timed once, under +SA, for every `run` row: +LF runs the same parser and then does less.
    A quick run fills a sample twice, which gives the compile time, and scales the rest by the
    number of tokens that are parsed.
    """

    def __init__(self, settings: Settings):
        workload, self._settings = Workload.load(settings.workload), settings
        tagger = parser_port.load().tagger
        self._pipeline = dataclasses.replace(
            random_models.make_pipeline(Recipe.of(get_config("da_sa")), workload),
            parser=random_models.published_size_parser(workload.train, tagger),
        )
        self._pairs, self.tasks = workload.train, {}

    def _seconds_to_fill(self, pairs: Sequence[Pair]) -> float:
        os.environ["NLI_JAX_CACHE"] = tempfile.mkdtemp(dir=self._settings.scratch)
        return seconds_of(lambda: self._pipeline.prepare(pairs, cache=True))

    def measure(self) -> dict[str, Any]:
        if not self._settings.effort.quick:
            return {"seconds": self._seconds_to_fill(self._pairs), "projected": False}
        sample = self._pairs[:_FILL_SAMPLE_PAIRS]
        cold, warm = (self._seconds_to_fill(sample) for _ in range(2))
        scale = _parsed_tokens(self._pairs) / _parsed_tokens(sample)
        return {"seconds": max(0.0, cold - warm) + scale * warm, "projected": True}
