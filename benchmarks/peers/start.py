"""Times one pair from a new process, with warm caches, beside Transformers' pipeline."""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

PREMISE, HYPOTHESIS = "A dog runs.", "An animal moves."
_MAIN = Path(__file__).parents[2] / "main.py"
_PIPELINE = """
import sys
from transformers import pipeline
print(pipeline("text-classification", sys.argv[1])({"text": sys.argv[2], "text_pair": sys.argv[3]}))
"""


def _seconds(arguments: Sequence[str]) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - began


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="cross-encoder/nli-deberta-v3-xsmall")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args(words)
    pair = f"--premise={PREMISE}", f"--hypothesis={HYPOTHESIS}"
    commands = {
        "nli-jax": [str(_MAIN), "predict", f"--model={arguments.model}", *pair],
        "transformers": ["-c", _PIPELINE, arguments.model, PREMISE, HYPOTHESIS],
    }
    # The two take turns, so that both meet the same noise. The first round fills the caches.
    _, *rounds = ([*map(_seconds, commands.values())] for _ in range(arguments.rounds + 1))
    medians = map(statistics.median, zip(*rounds, strict=True))
    print(json.dumps({name: round(s, 2) for name, s in zip(commands, medians, strict=True)}))


if __name__ == "__main__":
    main()
