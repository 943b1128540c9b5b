"""Measures what --structure changes for a checkpoint: its two-way accuracy, or its time."""

import argparse
import collections
import hashlib
import json
import random
import time
from collections.abc import Sequence
from typing import Any

import nli_jax
from benchmarks.quality.counting_scorer import CountingScorer
from nli_jax.applications.structure.corrector import Corrector
from nli_jax.data.formats.pair_files import DEFAULT_READ_OPTIONS
from nli_jax.data.pairs import Pair, words_of
from nli_jax.data.splits import gold_labels
from nli_jax.evaluation.evaluate import EvaluationSet
from nli_jax.evaluation.metrics import Predictions
from nli_jax.evaluation.paired import Paired
from nli_jax.inference.scorer import PairScorer
from nli_jax.runtime.process_settings import prepare_process

HALVES = ("dev", "test")


def half_of(pair: Pair) -> str:
    """Returns the half that a pair belongs to. A pair and its reverse are in the same half."""
    key = "\n".join(sorted(" ".join(words_of(sentence.text)) for sentence in pair.sentences))
    return HALVES[hashlib.sha256(key.encode()).digest()[0] % 2]


def chosen_pairs(source: str, half: str | None, sample: int | None) -> EvaluationSet:
    """Returns a data set, to be scored two-way, reduced to one half and then to a sample."""
    data = EvaluationSet(source, DEFAULT_READ_OPTIONS, ways=2)
    data.pairs = [pair for pair in data.pairs if half in (None, half_of(pair))]
    if sample and len(data.pairs) > sample:
        data.pairs = random.Random(0).sample(data.pairs, sample)
    data.gold = gold_labels(data.pairs)
    return data


def measure(checkpoint: PairScorer, data: EvaluationSet) -> dict[str, Any]:
    """Returns the accuracy without and with --structure, and the interval of the difference."""
    predicted = list(checkpoint.stream(data.pairs))
    alone, corrected = (
        {"run": Predictions(checkpoint.labels, [prediction.label for prediction in side])}
        for side in ([prediction for _, prediction in predicted], Corrector(checkpoint)(predicted))
    )
    return Paired(data, alone, corrected).scores()


def seconds(model: str, data: EvaluationSet) -> dict[str, float]:
    """Times loading and predicting, and then all that --structure adds, in one new process."""
    began = time.perf_counter()
    checkpoint = nli_jax.load(model)
    predicted = list(checkpoint.stream(data.pairs))
    alone = time.perf_counter() - began
    collections.deque(Corrector(checkpoint)(predicted), maxlen=0)
    return {"alone": round(alone, 1), "added": round(time.perf_counter() - began - alone, 1)}


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("sets", nargs="+", metavar="NAME[:SPLIT]|FILE")
    add("--model", required=True)
    add("--half", choices=HALVES, help="use one half of each set; the rules were chosen on dev")
    add("--sample", type=int, metavar="N", help="use at most N pairs of each set")
    add("--cache", default=":memory:", metavar="FILE", help="keeps the logits between runs")
    add("--time", action="store_true", help="only time the model, and what --structure adds")
    arguments = parser.parse_args(words)
    prepare_process()
    checkpoint = None if arguments.time else CountingScorer(arguments.model, arguments.cache)
    for source in arguments.sets:
        data = chosen_pairs(source, arguments.half, arguments.sample)
        found = measure(checkpoint, data) if checkpoint else seconds(arguments.model, data)
        print(json.dumps({"set": source} | found), flush=True)


if __name__ == "__main__":
    main()
