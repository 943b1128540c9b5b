"""Compiles the product's steps and predictors for a GPU that need not be there, and counts them."""

import collections
import dataclasses
from typing import Any, NamedTuple

from benchmarks.harness import random_models
from benchmarks.harness.made_up import made_up_pairs
from benchmarks.harness.recipes import Recipe
from benchmarks.harness.report import aligned, shown
from benchmarks.harness.training import MadeUpTask
from benchmarks.program_counts import count_program
from benchmarks.settings import CompiledRow
from benchmarks.speed.workload import Workload
from nli_jax.config import get_config, named_tuple_from, override
from nli_jax.data.pairs import Pair, Sentence
from nli_jax.inference.batched_model import BatchedModel
from nli_jax.inference.pipeline import Dataset, Pipeline
from nli_jax.models.encoders.base import EncoderSizes
from nli_jax.runtime import devices
from nli_jax.runtime.cards import CARDS, compile_only_devices
from nli_jax.training.settings import TrainSettings
from nli_jax.training.setup import Setup

_PAIRS = 8192
_HEADINGS = ("row", "shape", "kernels", "host waits", "float32", "moved", "memory")


class Program(NamedTuple):
    """A compiled program, the padded shape that it takes, and the steps in one run of it."""

    compiled: Any
    shape: tuple[int, ...]
    steps: int = 1

    def counts(self) -> dict[str, Any]:
        total = count_program(self.compiled.as_text()) * (1 / self.steps)
        return {
            "kernels": round(total.kernels),
            "host_waits": total.host_waits,
            "float32_share": total.float32_share,
            "bytes_moved": round(total.bytes_moved),
            "memory_bytes": devices.program_memory(self.compiled),
            "shape": self.shape,
            "steps_per_call": self.steps,
        }


def _made_up(row: CompiledRow, config: Any) -> tuple[Pipeline, Dataset]:
    pairs = made_up_pairs("scitail", _PAIRS)
    if row.length:
        long = Sentence("", ("1",) * row.length)
        second = pairs[0].hypothesis if "encoder" in config else long
        pairs = [Pair(long, second, label) for label in ("entailment", "neutral")] * 64
    workload = Workload(pairs, [], "", dataclasses.asdict(EncoderSizes()) | row.encoder)
    recipe = Recipe.of(config)
    recipe = recipe._replace(max_pieces=row.length or recipe.max_pieces)
    pipeline = random_models.make_pipeline(recipe, workload).truncating_at(None, row.length)
    return pipeline, random_models.make_dataset(pipeline, pairs)


def compile_row(row: CompiledRow, card: str, count: int = 1) -> Program:
    """Compiles the row's commonest shape on SciTail's lengths, for `count` cards."""
    config, targets = get_config(row.config), compile_only_devices(CARDS[card], count)
    for field, value in row.changes.items():
        override(config, field, str(value))
    pipeline, dataset = _made_up(row, config)
    if row.predicts:
        model = BatchedModel(pipeline, pipeline.abstract_model(), target=targets[0])
        calls = model.calls(dataset)
        ((shape, _),) = collections.Counter(call.shape for call in calls).most_common(1)
        call = next(call for call in calls if call.shape == shape)
        return Program(model.program(dataset, call), (shape.rows, *shape.lengths))
    task: Any = MadeUpTask(pipeline, dataset)
    train, cluster = named_tuple_from(TrainSettings, config.train), devices.Cluster.of(targets)
    dtype = devices.chosen_dtype(train.dtype, targets[0])
    setup = Setup(task, train, Recipe.of(config).optimizer, cluster, dtype)
    loader = setup.loader([setup.batches(task, seed) for seed in range(row.seeds)])
    shapes = (
        loader.shape([step] * row.seeds) for step in range(setup.step_schedule.steps_per_epoch)
    )
    ((padded, _),) = collections.Counter(shapes).most_common(1)
    lengths = padded[: dataset.buckets.shape[1]]
    return Program(
        setup.program(loader, padded), (train.batch_size, *lengths), loader.steps_per_call
    )


def as_text(rows: dict[str, dict[str, Any]]) -> str:
    cells = [
        (
            name,
            " x ".join(map(str, own["shape"])),
            shown(own["kernels"], "{:,.0f}"),
            shown(own["host_waits"], "{:g}"),
            shown(own["float32_share"], "{:.2%}"),
            shown(own["bytes_moved"], "{:,.2f} GB", 1e9),
            shown(own["memory_bytes"], "{:,.2f} GB", 1e9),
        )
        for name, own in rows.items()
    ]
    note = "These are counts in compiled programs, for one step or one batch. Nothing was timed."
    return "\n".join([*aligned([_HEADINGS, *cells]), "", note])
