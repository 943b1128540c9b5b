"""Measures how many pairs a second one thread makes ready for the devices, with no device at work.

The pairs are made up, with SciTail's number and lengths, and the shapes are an accelerator's.
"""

import argparse
import dataclasses
import json

from benchmarks.harness import random_models
from benchmarks.harness.made_up import made_up_pairs
from benchmarks.harness.recipes import RECIPES
from benchmarks.harness.timing import Task
from benchmarks.speed.workload import Workload
from nli_jax.models.encoders.base import EncoderSizes
from nli_jax.runtime.devices import Cluster
from nli_jax.training.batches import Batches
from nli_jax.training.data_loader import DataLoader, default_steps_per_call
from nli_jax.training.tasks.pair_examples import pair_examples
from parser_port.io.weights import count_parameters
from parser_port.nn.device_profile import current_device_profile

_PAIRS, _ROUNDS = 23_596, 7
_BATCH_SIZES = {"da_sa": 64, "bert_lf": 32, "bert_sa": 256}


def pairs_per_second(name: str, batch_size: int) -> float:
    """Over whole epochs, with their shuffling."""
    pairs = made_up_pairs("scitail", _PAIRS)
    workload = Workload(pairs, [], "", dataclasses.asdict(EncoderSizes()))
    pipeline = random_models.make_pipeline(RECIPES[name], workload)
    examples = pair_examples(random_models.make_dataset(pipeline, pairs))
    batches = Batches(examples, batch_size, 0, Cluster(current_device_profile("accelerator")))
    parameters = count_parameters(pipeline.abstract_model())
    steps_per_call = default_steps_per_call(batches, parameters, RECIPES[name].is_bert)
    loader, step = DataLoader([batches], steps_per_call), 0

    def run(epochs: int) -> None:
        nonlocal step
        end = step + epochs * batches.order.steps_per_epoch
        while step < end:
            step += len(loader.call([step], end - step).real_rows)

    task = Task(run)
    for _ in range(_ROUNDS):
        task.round()
    return _PAIRS / task.seconds


def main() -> None:
    argparse.ArgumentParser("python -m benchmarks.speed.feed", description=__doc__).parse_args()
    for name, size in _BATCH_SIZES.items():
        rate = round(pairs_per_second(name, size))
        print(json.dumps({"config": name, "batch_size": size, "pairs_per_second": rate}))


if __name__ == "__main__":
    main()
