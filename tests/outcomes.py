"""Collects everything that a finished run leaves, except timings, to compare runs bit by bit."""

import json

from tests import samples


def outcome(workdir):
    results = json.loads((workdir / "results.json").read_text())
    last = json.loads((workdir / f"checkpoints/{results['steps']}/progress.json").read_text())
    files = ["metrics.jsonl", "model/weights.safetensors"]
    files += [f"predictions/{name}" for name in results["prediction_digests"]]
    return (
        results | dict.fromkeys(["train_seconds", "compile_seconds", "pairs_per_second"]),
        last | dict.fromkeys(["seconds", "compile_seconds", "timed_seconds", "checksum"]),
        {name: (workdir / name).read_bytes() for name in files},
        samples.checkpoint_bits(workdir / f"checkpoints/{results['steps']}"),
    )
