"""How DA+SA's start grows with the data, and how long a warm start and one prediction take.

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
from nli_jax.syntax.cache import SHARD_PAIRS
from parser_port.folder import BUNDLED
from parser_port.io.storage import read_json

_MEAN_TOKENS = {"premise": 14.1, "hypothesis": 8.3}
_WORDS = 35_000
_RECURRING = 16
_WARM_STARTS = 5
_LABELS = ("entailment", "neutral", "contradiction")


def _rows(count: int, recurring: bool) -> Iterator[dict[str, str]]:
    words = [word for word in read_json(BUNDLED / "vectors.json") if word.isalpha()]
    words, random = words[:_WORDS], np.random.default_rng(0)

    def sentence(role: str, number: int, row: int) -> str:
        cheap = recurring and row >= SHARD_PAIRS
        # Each shard has sequences of its own, or the cache would keep one shard for all.
        seed = [len(role), row // SHARD_PAIRS, number % _RECURRING]
        draw = np.random.default_rng(seed) if cheap else random
        length = 2 + draw.negative_binomial(8, 8 / (6 + _MEAN_TOKENS[role]))
        text = " ".join(words[int(len(words) ** x) - 1] for x in draw.random(length))
        # Blanks that differ keep every text, and so the memory for it, distinct.
        return text + f"{number:b}".replace("0", " ").replace("1", "\t") if cheap else text

    for row in range(count):
        if row % 3 == 0:
            premise = sentence("premise", row // 3, row)
        hypothesis = sentence("hypothesis", row, row)
        yield {"premise": premise, "hypothesis": hypothesis, "label": _LABELS[row % 3]}


def _start(workdir: Path, cache: Path, *settings: str) -> dict[str, float]:
    """Runs the command for one step."""
    words = [f"--config.{s}" for s in (*settings, "train.max_steps=1", "train.log_every=1")]
    command = [sys.executable, "main.py", "--config=da_sa", f"--workdir={workdir}", *words]
    began, metrics = time.monotonic(), workdir / "metrics.jsonl"
    environment = os.environ | {"NLI_JAX_CACHE": str(cache)}
    child = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    while not (metrics.exists() and metrics.stat().st_size):
        if child.poll() is not None:
            sys.exit("The run ended before its first step.")
        time.sleep(0.05)
    seconds = time.monotonic() - began
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("The run failed after its first step.")
    return {
        "seconds_to_first_step": round(seconds, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_memory_gb": round(
            usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9, 2
        ),
        "syntax_cache_gb": round(sum(f.stat().st_size for f in cache.glob("syntax/*")) / 1e9, 3),
    }


def _growth(folder: Path, count: int, recurring: bool, vectors: str) -> dict[str, Any]:
    files = {"train": count, "dev": 300}
    for name, rows in files.items():
        with (folder / f"{name}.jsonl").open("w") as file:
            file.writelines(json.dumps(row) + "\n" for row in _rows(rows, recurring))
    settings = [f"data.{name}={folder / name}.jsonl" for name in files]
    return {"pairs": count} | _start(folder / "run", folder, *settings, f"vectors={vectors}")


def _latency(folder: Path, vectors: str) -> dict[str, Any]:
    cold, *warm = (
        _start(folder / f"run{number}", folder, f"vectors={vectors}")["seconds_to_first_step"]
        for number in range(1 + _WARM_STARTS)
    )
    model, seconds = nli_jax.load(folder / "run0"), []
    for _ in range(101):
        began = time.perf_counter()
        model.predict(
            [("Plants use sunlight to make sugar from water and air.", "Plants need light.")]
        )
        seconds.append(time.perf_counter() - began)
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
        help=f"each cache shard but the first repeats {_RECURRING} token sequences a side. It "
        "spares the parser most of its time, and leaves memory and the cache's size as they are",
    )
    parser.add_argument("--latency", action="store_true", help="measure on SciTail in their place")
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
