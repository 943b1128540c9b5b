"""The nli-jax trials of `benchmarks.accelerator`: training, prediction and parsing."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from benchmarks.accelerator.plan import Plan
from benchmarks.harness import random_models
from benchmarks.harness.ceiling import Ceiling
from benchmarks.harness.configs import Config, read_config
from benchmarks.harness.flops import training_flops
from benchmarks.harness.made_up import made_up_pairs
from benchmarks.harness.timing import Timer
from benchmarks.harness.training import JaxTrial, Trainer, make_batches
from nli_jax.inference.pipeline import Dataset, Pipeline
from nli_jax.inference.scorer import PairScorer
from nli_jax.runtime import devices
from nli_jax.syntax.features import compute_features
from nli_jax.training.data_loader import DataLoader
from nli_jax.training.stacked_batches import StackedBatches
from parser_port.nn.local_devices import distribute

_SMALL_BERT = {
    "hidden_size": 128,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "intermediate_size": 512,
}


def conditions() -> dict[str, Any]:
    """Returns this machine's platform, devices, default training dtype and memory per device."""
    return {
        "platform": jax.default_backend(),
        "devices": devices.describe(),
        "dtype": devices.chosen_dtype("auto"),
        "memory_bytes": (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"),
    }


def made_up_datasets(config: Config, plan: Plan) -> tuple[Pipeline, dict[str, Dataset]]:
    """Returns a config's pipeline, and one epoch of made-up pairs for each of `plan.lengths`."""
    count = plan.steps * config["train"]["batch_size"]
    sets = {name: made_up_pairs(name, count, typical=plan.quick) for name in plan.lengths}
    all_pairs = [pair for pairs in sets.values() for pair in pairs]
    pipeline = random_models.make_pipeline(config, all_pairs, _SMALL_BERT if plan.quick else {})
    return pipeline, {n: random_models.make_dataset(pipeline, pairs) for n, pairs in sets.items()}


class _Epochs:
    """Timers of whole training epochs on a small dataset.

    `streamed` gets its batches from the data loader's thread, as a real run does. `resident` has
    them on the device already, so the difference is the time spent waiting for input.
    """

    def __init__(self, trainer: Trainer, dataset: Dataset, plan: Plan):
        self._trainer, self._steps = trainer, plan.steps
        self.batches = make_batches(trainer.setup, dataset, trainer.seeds)
        steps_per_call = plan.steps_per_call or trainer.setup.loader(self.batches).steps_per_call
        self._loader = DataLoader(self.batches, steps_per_call)
        self.streamed = Timer(lambda epochs: trainer.train(self._load(epochs)), plan.steps)
        self.resident = Timer(lambda epochs: trainer.train(self._on_device * epochs), plan.steps)

    def _load(self, epochs: int) -> Iterator[StackedBatches]:
        def epoch_end(step: int) -> int:
            return step - step % self._steps + self._steps

        dispatches = self._loader.prefetch([0] * len(self.batches), epochs * self._steps, epoch_end)
        return (dispatch.stacked_batches for dispatch in dispatches)

    @functools.cached_property
    def _on_device(self) -> list[StackedBatches]:
        return distribute(list(self._load(1)))

    def compile(self) -> Timer:
        """Compiles every shape of an epoch, and returns the timer of streamed epochs."""
        self._compile_seconds = self._trainer.compile(self._load(1))
        return self.streamed

    def summary(self) -> dict[str, Any]:
        """Returns the streamed epochs' timings, throughput, compile time and batch shapes."""
        pairs = len(self.batches) * self.batches[0].order.largest
        return self.streamed.summary() | {
            "pairs_per_second": pairs / self.streamed.seconds,
            "compile_seconds": self._compile_seconds,
            "shapes": self._loader.shapes.all,
            "steps_per_call": self._loader.steps_per_call,
        }


class Model(JaxTrial):
    """Times one config's training and prediction on made-up pairs, and a large matmul.

    Training is also timed with several seeds in one step for DA+SA, and with the Pallas attention
    kernel if the plan asks for it.
    """

    def __init__(self, name: str, plan: Plan):
        super().__init__()
        self._name, self._plan, self._config = name, plan, read_config(name)
        self._pipeline, self._datasets = made_up_datasets(self._config, plan)
        self._is_bert = self._pipeline.spec.name == "bert"
        trainer = Trainer(self._config, self._pipeline, self._datasets["scitail"], plan.dtype)
        self._epochs = {n: _Epochs(trainer, dataset, plan) for n, dataset in self._datasets.items()}

    def describe(self) -> dict[str, Any]:
        """Returns the model's sizes, and each dataset's first epoch of batches as NumPy arrays."""

        def arrays(name: str, step: int) -> dict[str, Any]:
            inputs, syntax, targets, _ = self._epochs[name].batches[0].build(step)
            ids = inputs[:3] if self._is_bert else [side.ids for side in inputs]
            features = syntax.term if syntax.finals is None else syntax.finals
            batch = {"ids": ids, "syntax": features, "gold": targets}
            return jax.tree.map(lambda array: array[: self._config["train"]["batch_size"]], batch)

        steps = range(self._plan.steps)
        batches = {name: [arrays(name, step) for step in steps] for name in self._datasets}
        return {"sizes": self._pipeline.spec.architecture, "batches": batches}

    def _add(self, name: str, timer: Timer) -> None:
        timer.warm_up()
        self.timers[name] = timer

    def _add_variant(self, name: str, pipeline: Pipeline, seeds: int = 1) -> None:
        dataset, plan = self._datasets["scitail"], self._plan
        trainer = Trainer(self._config, pipeline, dataset, plan.dtype, seeds)
        self._epochs[name] = _Epochs(trainer, dataset, plan)
        self._add(name, self._epochs[name].compile())

    def warm_up(self) -> None:
        pipeline, plan = self._pipeline, self._plan
        for name, epochs in self._epochs.items():
            self._add(name, epochs.compile())
        self._memory = self.memory()  # Read before anything but training has used memory.
        for name, epochs in self._epochs.items():
            self._add(f"{name} resident", epochs.resident)
        self._ceiling = Ceiling(plan.dtype)
        self._add("ceiling", self._ceiling)
        if self._name == "da_sa":
            self._add_variant("together", pipeline, plan.seeds)
        if plan.pallas and not self._is_bert:
            sizes = pipeline.spec.architecture | {"attention_kernel": "pallas"}
            spec = dataclasses.replace(pipeline.spec, architecture=sizes)
            self._add_variant("pallas", dataclasses.replace(pipeline, spec=spec))
        model = random_models.with_random_weights(pipeline.abstract_model())
        scorer = PairScorer(pipeline, model, dtype=plan.dtype)
        self._add("predict", Timer.repeating(lambda: scorer.logits(self._datasets["scitail"])))

    def measure(self) -> dict[str, Any]:
        ceiling, prediction = self._ceiling.flops_per_second, self.timers["predict"]
        figures = {name: epochs.summary() for name, epochs in self._epochs.items()}
        for name, dataset in self._datasets.items():
            seconds, resident = self.timers[name].seconds, self._epochs[name].resident.seconds
            flops = training_flops(dataset, range(len(dataset.pairs))) / self._plan.steps
            figures[name]["share_of_product"] = flops / seconds / ceiling
            figures[name]["share_waiting"] = max(0.0, 1 - resident / seconds)
            figures[name]["resident_seconds"] = resident
        if "together" in figures:
            cost = self.timers["together"].seconds / self.timers["scitail"].seconds
            figures["together"] |= {"seeds": self._plan.seeds, "times_one_seed": cost}
        rate = len(self._datasets["scitail"].pairs) / prediction.seconds
        figures["predict"] = prediction.summary() | {"pairs_per_second": rate}
        return figures | self._memory | {"product_flops_per_second": ceiling}


class Parsing(JaxTrial):
    """Times computing +SA's attention bias from tokens, with a parser of the published size."""

    def __init__(self, plan: Plan):
        super().__init__()
        self._pairs = pairs = made_up_pairs("scitail", plan.steps * 64, typical=plan.quick)
        parser = random_models.published_size_parser(pairs, random_models.random_tagger(pairs))

        def parse() -> None:
            if not np.isfinite(compute_features(parser, "sa", pairs).values).all():
                raise FloatingPointError("The parser's states are not finite.")

        self.timers["scitail"] = Timer.repeating(parse)

    def measure(self) -> dict[str, Any]:
        timer = self.timers["scitail"]
        rate = {"pairs_per_second": len(self._pairs) / timer.seconds}
        return {"scitail": timer.summary() | rate} | self.memory()
