"""Runs a training command and records it: python results/record.py NAME --config=... [...]"""

import argparse
import json
import os
import platform
import re
import resource
import shlex
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

from parser_port.storage import read_json, write_json

ROOT = Path(__file__).resolve().parents[1]


def _git(*words: str) -> str:
    return subprocess.check_output(["git", *words], cwd=ROOT, text=True).strip()


def _json_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def hardware() -> str:
    from nli_jax import devices

    cpuinfo = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    processor = name[1] if name else platform.machine()
    return f"{os.cpu_count()} cores of {processor}; JAX {version('jax')} on {devices.describe()}"


def describe_run(workdir: Path) -> dict[str, Any]:
    """Scores, curves, and each split's predictions as one digit a pair: its index in `labels`."""
    record = {
        "seed": read_json(workdir / "config.json")["seed"],
        **read_json(workdir / "results.json"),
    }
    logged = _json_lines(workdir / "metrics.jsonl")
    for split, score in (("train", "loss"), ("dev", "accuracy"), ("dev", "las")):
        if rows := [row for row in logged if row["split"] == split and score in row]:
            thinned = rows[:: -(-len(rows) // 50)]
            record[f"{split}_{score}_by_step"] = " ".join(
                f"{r['step']}:{r[score]:.4f}" for r in thinned
            )
    for path in sorted(workdir.glob("predictions/*.jsonl")):
        rows = _json_lines(path)
        record["labels"] = labels = list(rows[0]["probabilities"])
        record[path.stem]["predictions"] = "".join(str(labels.index(row["label"])) for row in rows)
    return record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("name")
    parser.add_argument("--note", default="", help="what a reader must know of the conditions")
    arguments, words = parser.parse_known_args()
    workdir = ROOT / "runs" / arguments.name
    if _git("status", "--porcelain", "--untracked-files=no", "--", ":!results"):
        sys.exit("Commit your changes first, so that the record names the code that ran.")
    if workdir.exists():
        sys.exit(f"Remove {workdir} first, so that the time and memory are of a whole run.")
    commit, began = _git("rev-parse", "HEAD"), time.monotonic()
    subprocess.run(
        [sys.executable, "main.py", *words, f"--workdir={workdir}"], cwd=ROOT, check=True
    )
    seconds = round(time.monotonic() - began)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    record = {
        "command": shlex.join(["python", "main.py", *words]),
        "commit": commit,
        "hardware": hardware(),
        "note": arguments.note,
        "seconds": seconds,
        "peak_memory_gb": round(peak * (1 if sys.platform == "darwin" else 1024) / 1e9, 2),
    }
    write_json(ROOT / "results" / f"{arguments.name}.json", record | describe_run(workdir))


if __name__ == "__main__":
    main()
