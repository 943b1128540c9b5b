"""Measures how DA+SA's start-up time and memory grow with the data, and its latency.

The pairs are made up, with SNLI's lengths, and every premise serves three hypotheses.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import nli_jax
from benchmarks.harness.timing import MAXRSS_BYTES, seconds_of
from nli_jax.syntax.cache import SHARD_PAIRS
from parser_port.folder import BUNDLED
from parser_port.io.storage import read_json

_MEAN_TOKENS = {"premise": 14.1, "hypothesis": 8.3}
_WORDS = 35_000
_RECURRING = 16
_WARM_STARTS = 5
_LABELS = ("entailment", "neutral", "contradiction")


def _rows(count: int, recurring: bool) -> Iterator[dict[str, str]]:
    """Yields made-up pairs. With `recurring`, cache shards after the first repeat few sentences."""
    words = [word for word in read_json(BUNDLED / "vectors.json") if word.isalpha()]
    words, random = words[:_WORDS], np.random.default_rng(0)

    def sentence(role: str, number: int, row: int) -> str:
        repeats = recurring and row >= SHARD_PAIRS
        # Shards must differ, or the cache would store one shard for all of them.
        seed = [len(role), row // SHARD_PAIRS, number % _RECURRING]
        draw = np.random.default_rng(seed) if repeats else random
        length = 2 + draw.negative_binomial(8, 8 / (6 + _MEAN_TOKENS[role]))
        text = " ".join(words[int(len(words) ** x) - 1] for x in draw.random(length))
        # Trailing whitespace keeps each text distinct, so that each takes up memory.
        return text + f"{number:b}".replace("0", " ").replace("1", "\t") if repeats else text

    for row in range(count):
        if row % 3 == 0:
            premise = sentence("premise", row // 3, row)
        hypothesis = sentence("hypothesis", row, row)
        yield {"premise": premise, "hypothesis": hypothesis, "label": _LABELS[row % 3]}


def _first_step(workdir: Path, cache: Path, vectors: str, *settings: str) -> dict[str, float]:
    """Trains DA+SA for one step in a new process, and returns its time, memory and cache size."""
    settings += (f"vectors={vectors}", "train.max_steps=1", "train.log_every=1")
    flags = [f"--config.{setting}" for setting in settings]
    command = [sys.executable, "main.py", "--config=da_sa", f"--workdir={workdir}", *flags]
    start, metrics = time.monotonic(), workdir / "metrics.jsonl"
    environment = os.environ | {"NLI_JAX_CACHE": str(cache)}
    child = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    while not (metrics.exists() and metrics.stat().st_size):
        if child.poll() is not None:
            sys.exit("The run ended before its first step.")
        time.sleep(0.05)
    seconds = time.monotonic() - start
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("The run failed after its first step.")
    return {
        "seconds_to_first_step": round(seconds, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_memory_gb": round(usage.ru_maxrss * MAXRSS_BYTES / 1e9, 2),
        "syntax_cache_gb": round(sum(f.stat().st_size for f in cache.glob("syntax/*")) / 1e9, 3),
    }


def _growth(folder: Path, count: int, recurring: bool, vectors: str) -> dict[str, Any]:
    files = {"train": count, "dev": 300}
    for name, rows in files.items():
        with (folder / f"{name}.jsonl").open("w") as file:
            file.writelines(json.dumps(row) + "\n" for row in _rows(rows, recurring))
    settings = [f"data.{name}={folder / name}.jsonl" for name in files]
    return {"pairs": count} | _first_step(folder / "run", folder, vectors, *settings)


def _latency(folder: Path, vectors: str) -> dict[str, Any]:
    runs = [_first_step(folder / f"run{n}", folder, vectors) for n in range(1 + _WARM_STARTS)]
    cold, *warm = (run["seconds_to_first_step"] for run in runs)
    model = nli_jax.load(folder / "run0")
    pair = ("Plants use sunlight to make sugar from water and air.", "Plants need light.")
    seconds = [seconds_of(lambda: model.predict([pair])) for _ in range(101)]
    return {
        "cold_start_seconds": cold,
        "warm_start_seconds": warm,
        "first_prediction_ms": round(1000 * seconds[0]),
        "median_prediction_ms": round(1000 * statistics.median(seconds[1:]), 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed.scale", description=__doc__)
    parser.add_argument("--pairs", type=int, nargs="*", default=[23_596, 235_960, 570_000])
    parser.add_argument("--vectors", default="glove-6b")
    parser.add_argument(
        "--recurring",
        action="store_true",
        help=f"each cache shard but the first repeats {_RECURRING} token sequences a side, "
        "which saves most of the parser's time and changes neither memory nor cache size",
    )
    parser.add_argument("--latency", action="store_true", help="time SciTail's start instead")
    arguments = parser.parse_args()
    for count in [0] if arguments.latency else arguments.pairs:
        with tempfile.TemporaryDirectory() as scratch:
            if arguments.latency:
                measured = _latency(Path(scratch), arguments.vectors)
            else:
                measured = _growth(Path(scratch), count, arguments.recurring, arguments.vectors)
        print(json.dumps(measured), flush=True)


if __name__ == "__main__":
    main()
