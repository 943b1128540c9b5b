"""Measures what a call to the device costs: a step with no arithmetic, and a few predictions."""

import argparse
import json
import tempfile
from pathlib import Path

import nli_jax
from benchmarks.harness.timing import Task

_FEW_STEPS, _MANY_STEPS = 500, 5500
_PAIR = ("Plants use sunlight to make sugar from water and air.", "Plants need light.")
_PAIR_COUNTS, _ROUNDS = (1, 2, 3, 5, 9, 17), 7


def _seconds_to_train(steps: int) -> float:
    config = nli_jax.get_config("quickstart")
    config.model.update(projection_size=2, attend_sizes=(2,), compare_sizes=(2,))
    config.model.update(aggregate_sizes=(2,))
    config.train.update(batch_size=4, epochs=steps, max_steps=steps, eval_every=steps)
    config.train.update(checkpoint_every=0)
    with tempfile.TemporaryDirectory() as workdir:
        return nli_jax.train_and_evaluate(config, workdir)["train_seconds"]


def tiny_step_seconds() -> float:
    """In the real training loop, with its logs. The difference of two runs leaves out the start."""
    _, few, many = map(_seconds_to_train, (_FEW_STEPS, _FEW_STEPS, _MANY_STEPS))
    return (many - few) / (_MANY_STEPS - _FEW_STEPS)


def prediction_seconds(folder: Path) -> dict[int, float]:
    """Of one warm call to `predict`, by its number of pairs."""
    model = nli_jax.load(folder)

    def task(count: int) -> Task:
        return Task(lambda calls: [model.predict([_PAIR] * count) for _ in range(calls)])

    tasks = {count: task(count) for count in _PAIR_COUNTS}
    for own in tasks.values():
        own.warm_up()
    for own in [*tasks.values()] * _ROUNDS:
        own.round()
    return {count: own.seconds for count, own in tasks.items()}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed.overhead", description=__doc__)
    parser.add_argument("--model", type=Path, metavar="FOLDER", help="time its predictions too")
    model = parser.parse_args().model
    print(json.dumps({"tiny_step_ms": round(1000 * tiny_step_seconds(), 3)}), flush=True)
    for count, seconds in prediction_seconds(model).items() if model else ():
        print(json.dumps({"pairs": count, "prediction_ms": round(1000 * seconds, 1)}))


if __name__ == "__main__":
    main()
