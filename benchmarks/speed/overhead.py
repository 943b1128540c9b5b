"""Times the work around a model: building batches, dispatching a step, and small predictions."""

import argparse
import functools
import json
import tempfile
from pathlib import Path

import nli_jax
from benchmarks.harness import random_models
from benchmarks.harness.configs import read_config
from benchmarks.harness.made_up import made_up_pairs
from benchmarks.harness.timing import Timer
from benchmarks.harness.training import make_batches, make_setup
from nli_jax.runtime.devices import Cluster
from parser_port.nn.device_profile import current_device_profile

_SCITAIL_PAIRS, _ROUNDS = 23_596, 7
_BATCH_SIZES = {"da_sa": 64, "bert_lf": 32, "bert_sa": 256}
_FEW_STEPS, _MANY_STEPS = 500, 5500
_PAIR = ("Plants use sunlight to make sugar from water and air.", "Plants need light.")
_PAIR_COUNTS = (1, 2, 3, 5, 9, 17)


def loader_pairs_per_second(name: str, batch_size: int) -> float:
    """Returns how fast one thread shuffles and batches made-up pairs in an accelerator's shapes."""
    config, pairs = read_config(name), made_up_pairs("scitail", _SCITAIL_PAIRS)
    pipeline = random_models.make_pipeline(config, pairs, {})
    dataset = random_models.make_dataset(pipeline, pairs)
    cluster = Cluster(current_device_profile("accelerator"))
    setup = make_setup(config, pipeline, dataset, cluster, "float32", batch_size=batch_size)
    loader, step = setup.loader(make_batches(setup, dataset)), 0

    def load(epochs: int) -> None:
        nonlocal step
        end = step + epochs * setup.step_schedule.steps_per_epoch
        while step < end:
            step += len(loader.build_dispatch([step], end - step).real_rows)

    timer = Timer(load)
    for _ in range(_ROUNDS):
        timer.round()
    return _SCITAIL_PAIRS / timer.seconds


def _seconds_to_train(steps: int) -> float:
    config = nli_jax.get_config("quickstart")
    config.model.update(projection_size=2, attend_sizes=(2,), compare_sizes=(2,))
    config.model.update(aggregate_sizes=(2,))
    config.train.update(batch_size=4, epochs=steps, max_steps=steps, eval_every=steps)
    config.train.update(checkpoint_every=0)
    with tempfile.TemporaryDirectory() as workdir:
        return nli_jax.train_and_evaluate(config, workdir)["train_seconds"]


def tiny_step_seconds() -> float:
    """Returns a tiny model's seconds per step in the real training loop, with logging."""
    _, few, many = map(_seconds_to_train, (_FEW_STEPS, _FEW_STEPS, _MANY_STEPS))
    return (many - few) / (_MANY_STEPS - _FEW_STEPS)  # The difference cancels the start-up time.


def prediction_seconds(folder: Path) -> dict[int, float]:
    """Returns the seconds that one compiled call to `predict` takes, by its number of pairs."""
    model = nli_jax.load(folder)
    requests = {count: functools.partial(model.predict, [_PAIR] * count) for count in _PAIR_COUNTS}
    timers = {count: Timer.repeating(request) for count, request in requests.items()}
    for timer in timers.values():
        timer.warm_up()
    for timer in [*timers.values()] * _ROUNDS:
        timer.round()
    return {count: timer.seconds for count, timer in timers.items()}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed.overhead", description=__doc__)
    parser.add_argument("--model", type=Path, metavar="FOLDER", help="time its predictions too")
    model = parser.parse_args().model
    for name, size in _BATCH_SIZES.items():
        rate = round(loader_pairs_per_second(name, size))
        print(json.dumps({"config": name, "batch_size": size, "pairs_per_second": rate}))
    print(json.dumps({"tiny_step_ms": round(1000 * tiny_step_seconds(), 3)}), flush=True)
    for count, seconds in prediction_seconds(model).items() if model else ():
        print(json.dumps({"pairs": count, "prediction_ms": round(1000 * seconds, 1)}))


if __name__ == "__main__":
    main()
