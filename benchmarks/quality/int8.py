"""Quantises an ONNX export to int8, and compares its accuracy and its time with float32's."""

import argparse
import json
import random
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import onnxruntime
from onnxruntime.quantization import quantize_dynamic
from tokenizers import Tokenizer

from nli_jax.convert.onnx import graph_inputs
from nli_jax.data.formats.pair_files import DEFAULT_READ_OPTIONS
from nli_jax.data.splits import gold_labels
from nli_jax.evaluation.evaluate import EvaluationSet
from nli_jax.evaluation.metrics import Predictions
from nli_jax.evaluation.paired import Paired
from parser_port.io.storage import read_json

_BATCH_SIZE = 32


def predict(graph: Path, folder: Path, data: EvaluationSet) -> tuple[Predictions, float]:
    """Runs a graph with the tokenizer and labels in `folder`. Returns predictions and seconds."""
    session, labels = (
        onnxruntime.InferenceSession(graph),
        read_json(folder / "labels.json")["labels"],
    )
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    names = [each.name for each in session.get_inputs()]
    texts = [(pair.premise.text, pair.hypothesis.text) for pair in data.pairs]
    began, found = time.perf_counter(), []
    for start in range(0, len(texts), _BATCH_SIZE):
        inputs = graph_inputs(tokenizer, names, texts[start : start + _BATCH_SIZE])
        found += [labels[number] for number in session.run(None, inputs)[0].argmax(axis=1)]
    return Predictions(labels, found), round(time.perf_counter() - began, 1)


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", type=Path, help="a file that export wrote")
    parser.add_argument("data", metavar="NAME[:SPLIT]|FILE")
    parser.add_argument("--sample", type=int, default=1500, metavar="N")
    arguments = parser.parse_args(words)
    data, folder = EvaluationSet(arguments.data, DEFAULT_READ_OPTIONS), arguments.graph.parent
    sample = random.Random(0).sample(data.pairs, min(arguments.sample, len(data.pairs)))
    data.pairs = sorted(sample, key=lambda pair: pair.characters)  # This keeps the padding small.
    data.gold = gold_labels(data.pairs)
    with tempfile.TemporaryDirectory() as scratch:
        quantize_dynamic(
            arguments.graph, int8 := Path(scratch, "int8.onnx"), per_channel=True, reduce_range=True
        )
        (before, slow), (after, fast) = (predict(g, folder, data) for g in (arguments.graph, int8))
        megabytes = [round(graph.stat().st_size / 1e6) for graph in (arguments.graph, int8)]
    scores = Paired(data, {"float32": before}, {"int8": after}).scores()
    print(json.dumps(scores | {"seconds": [slow, fast], "megabytes": megabytes}))


if __name__ == "__main__":
    main()
