"""Compiles nli-jax's training steps and predictions for a GPU that need not be present."""

import statistics
from typing import Any, NamedTuple

from benchmarks.accelerator.plan import CompiledRow
from benchmarks.accelerator.program_counts import count_program
from benchmarks.harness import random_models
from benchmarks.harness.configs import read_config
from benchmarks.harness.made_up import made_up_pairs
from benchmarks.harness.training import make_batches, make_setup
from nli_jax.data.pairs import Pair, Sentence
from nli_jax.inference.batched_model import BatchedModel
from nli_jax.runtime import devices
from nli_jax.runtime.cards import CARDS, compile_only_devices

_PAIRS = 8192


class Program(NamedTuple):
    """A compiled program, the padded shape of its batch, and the steps that one dispatch runs."""

    compiled: Any
    shape: tuple[int, ...]
    steps: int = 1

    def counts(self) -> dict[str, Any]:
        """Returns the kernels, host waits and bytes moved in one step, and the program's memory."""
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


def compile_row(row: CompiledRow, card: str, gpus: int = 1) -> Program:
    """Compiles a row's most common batch shape for `gpus` GPUs of the model that `card` names."""
    config, targets = read_config(row.config), compile_only_devices(CARDS[card], gpus)
    pairs = made_up_pairs("scitail", _PAIRS)
    if row.length:
        config["data"]["max_pieces"] = row.length
        long = Sentence("", ("1",) * row.length)
        hypothesis = pairs[0].hypothesis if "encoder" in config else long
        pairs = [Pair(long, hypothesis, label) for label in ("entailment", "neutral")] * 64
    pipeline = random_models.make_pipeline(config, pairs, row.encoder)
    pipeline = pipeline.truncating_at(None, row.length)
    dataset = random_models.make_dataset(pipeline, pairs)
    if row.predicts:
        model = BatchedModel(pipeline, pipeline.abstract_model(), target=targets[0])
        dispatches = model.planned_batches(dataset)
        shape = statistics.mode(dispatch.shape for dispatch in dispatches)
        dispatch = next(dispatch for dispatch in dispatches if dispatch.shape == shape)
        return Program(model.program(dataset, dispatch), (shape.rows, *shape.lengths))
    batch_size = row.batch_size or config["train"]["batch_size"]
    cluster = devices.Cluster.of(targets)
    dtype = devices.chosen_dtype(config["train"]["dtype"], targets[0])
    setup = make_setup(config, pipeline, dataset, cluster, dtype, batch_size=batch_size)
    loader = setup.loader(make_batches(setup, dataset, row.seeds))
    steps = range(setup.step_schedule.steps_per_epoch)
    padded = statistics.mode(loader.shape([step] * row.seeds) for step in steps)
    lengths = padded[: dataset.buckets.shape[1]]
    return Program(setup.program(loader, padded), (batch_size, *lengths), loader.steps_per_call)
