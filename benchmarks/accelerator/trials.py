"""Our side of `benchmarks.accelerator`: one model's training and prediction, or the parser."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from benchmarks.harness import random_models
from benchmarks.harness.ceiling import Ceiling
from benchmarks.harness.made_up import made_up_pairs
from benchmarks.harness.recipes import RECIPES, Recipe
from benchmarks.harness.timing import Task
from benchmarks.harness.training import OurTrial, Stepping, useful_flops
from benchmarks.settings import Plan
from benchmarks.speed.workload import Workload
from nli_jax.inference.pipeline import Dataset, Pipeline
from nli_jax.inference.scorer import PairScorer
from nli_jax.models.encoders.base import EncoderSizes
from nli_jax.runtime import devices
from nli_jax.syntax.features import compute_features
from nli_jax.training.stacked_batches import StackedBatches
from parser_port.nn.local_devices import distribute

_SMALL_BERT = EncoderSizes(
    hidden_size=128, num_hidden_layers=3, num_attention_heads=2, intermediate_size=512
)


def conditions() -> dict[str, Any]:
    return {
        "platform": jax.default_backend(),
        "devices": devices.describe(),
        "dtype": devices.chosen_dtype("auto"),
        "memory_bytes": (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"),
    }


def made_up_sets(recipe: Recipe, plan: Plan) -> tuple[Pipeline, dict[str, Dataset]]:
    count = plan.steps * recipe.batch_size
    sets = {name: made_up_pairs(name, count, typical=plan.quick) for name in plan.lengths}
    encoder = dataclasses.asdict(_SMALL_BERT if plan.quick else EncoderSizes())
    everything = Workload([pair for pairs in sets.values() for pair in pairs], [], "", encoder)
    pipeline = random_models.make_pipeline(recipe, everything)
    return pipeline, {n: random_models.make_dataset(pipeline, pairs) for n, pairs in sets.items()}


class _Epochs:
    """A pass is an epoch of a small set, through the feed's thread."""

    def __init__(self, stepping: Stepping, dataset: Dataset, plan: Plan):
        self.batches = stepping.batches(dataset)
        self._stepping, self._plan = stepping, plan
        self.loader = stepping.loader(self.batches, plan.steps_per_call)
        self.fed = Task(lambda passes: stepping.run(self._bundles(passes)), plan.steps)
        self.resident = Task(lambda passes: stepping.run(self._on_device * passes), plan.steps)

    def _bundles(self, epochs: int) -> Iterator[StackedBatches]:
        steps = self._plan.steps

        def epoch_end(step: int) -> int:
            return step - step % steps + steps

        calls = self.loader.ahead([0] * len(self.batches), epochs * steps, epoch_end)
        return (call.stacked_batches for call in calls)

    @functools.cached_property
    def _on_device(self) -> list[StackedBatches]:
        return distribute(list(self._bundles(1)))

    def compile(self) -> None:
        self._compile_seconds = self._stepping.compile(self._bundles(1))

    def summary(self) -> dict[str, Any]:
        pairs = len(self.batches) * self.batches[0].order.largest
        return self.fed.summary() | {
            "pairs_per_second": pairs / self.fed.seconds,
            "compile_seconds": self._compile_seconds,
            "shapes": self.loader.shapes.all,
            "steps_per_call": self.loader.steps_per_call,
        }


class Model(OurTrial):
    def __init__(self, name: str, plan: Plan):
        self._recipe = recipe = RECIPES[name]
        self._plan = plan
        self._pipeline, self._datasets = made_up_sets(recipe, plan)
        stepping = Stepping(recipe, self._pipeline, self._datasets["scitail"], plan.dtype)
        self._sets = {n: _Epochs(stepping, dataset, plan) for n, dataset in self._datasets.items()}
        self.tasks = {}
        self._extras: dict[str, _Epochs] = {}
        self._together = name == "da_sa"

    def describe(self) -> dict[str, Any]:
        """What a peer needs: the sizes, and the first epoch's batches as plain arrays."""

        def arrays(epochs: _Epochs, step: int) -> dict[str, Any]:
            inputs, syntax, targets, _ = epochs.batches[0].build(step)
            ids = inputs[:3] if self._recipe.is_bert else [side.ids for side in inputs]
            found = syntax.term if syntax.finals is None else syntax.finals
            rows = slice(self._recipe.batch_size)
            return jax.tree.map(lambda a: a[rows], {"ids": ids, "syntax": found, "gold": targets})

        steps = range(self._plan.steps)
        batches = {n: [arrays(epochs, step) for step in steps] for n, epochs in self._sets.items()}
        return {"sizes": self._pipeline.spec.architecture, "batches": batches}

    def _add(self, name: str, task: Task) -> None:
        task.warm_up()
        self.tasks[name] = task

    def warm_up(self) -> None:
        recipe, pipeline, plan = self._recipe, self._pipeline, self._plan
        for name, epochs in self._sets.items():
            epochs.compile()
            self._add(name, epochs.fed)
        self._memory = self.memory()  # Before anything but training has used any.
        for name, epochs in self._sets.items():
            self._add(f"{name} resident", epochs.resident)
        self._ceiling = Ceiling(plan.dtype)
        self._add("ceiling", self._ceiling.task)

        scitail, others = self._datasets["scitail"], {}
        if self._together:
            others["together"] = Stepping(recipe, pipeline, scitail, plan.dtype, plan.seeds)
        if plan.pallas and not recipe.is_bert:
            sizes = pipeline.spec.architecture | {"attention_kernel": "pallas"}
            spec = dataclasses.replace(pipeline.spec, architecture=sizes)
            others["pallas"] = Stepping(
                recipe, dataclasses.replace(pipeline, spec=spec), scitail, plan.dtype
            )
        for name, stepping in others.items():
            self._extras[name] = epochs = _Epochs(stepping, scitail, plan)
            epochs.compile()
            self._add(name, epochs.fed)

        model = random_models.with_random_weights(pipeline.abstract_model())
        scorer = PairScorer(pipeline, model, dtype=plan.dtype)
        self._add("predict", Task(lambda n: [scorer.logits(scitail) for _ in range(n)]))

    def measure(self) -> dict[str, Any]:
        ceiling, predicting = self._ceiling.flops_per_second, self.tasks["predict"]
        found = {name: epochs.summary() for name, epochs in (self._sets | self._extras).items()}
        for name, epochs in self._sets.items():
            dataset, seconds = self._datasets[name], epochs.fed.seconds
            flops = useful_flops(dataset, range(len(dataset.pairs))) / self._plan.steps
            found[name]["share_of_product"] = flops / seconds / ceiling
            found[name]["share_waiting"] = max(0.0, 1 - epochs.resident.seconds / seconds)
            found[name]["resident_seconds"] = epochs.resident.seconds
        if self._together:
            cost = self._extras["together"].fed.seconds / self._sets["scitail"].fed.seconds
            found["together"] |= {"seeds": self._plan.seeds, "times_one_seed": cost}
        rate = len(self._datasets["scitail"].pairs) / predicting.seconds
        found["predict"] = predicting.summary() | {"pairs_per_second": rate}
        return found | self._memory | {"product_flops_per_second": ceiling}


class Parsing(OurTrial):
    """+SA's features from tokens, by a tagger of the bundled size and a parser of the published."""

    def __init__(self, plan: Plan):
        self._pairs = pairs = made_up_pairs("scitail", plan.steps * 64, typical=plan.quick)
        parser = random_models.published_size_parser(pairs, random_models.random_tagger(pairs))

        def run(passes: int) -> None:
            for _ in range(passes):
                if not np.isfinite(compute_features(parser, "sa", pairs).values).all():
                    raise FloatingPointError("The parser's states are not finite.")

        self.tasks = {"scitail": Task(run)}

    def measure(self) -> dict[str, Any]:
        task = self.tasks["scitail"]
        rate = {"pairs_per_second": len(self._pairs) / task.seconds}
        return {"scitail": task.summary() | rate} | self.memory()
