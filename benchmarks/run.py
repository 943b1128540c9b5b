"""Times nli-jax and a peer on one device, on SciTail, at the papers' sizes.

Each side of a row has its own process and an empty compilation cache, and their rounds alternate.
Both train on the same few length-grouped batches, sampled from a real epoch, and both build them
within the timed span. On a GPU, torch.compile is a second peer, and a ratio is against the faster
of the two. Float32 is never TF32, on either side. Prediction is in float32 whatever --dtype says.
"""

import argparse
import importlib.util
import os
import sys
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from benchmarks.harness.arguments import count, names_among, versions
from benchmarks.harness.workers import call_apart
from benchmarks.settings import FULL, ONNX, OURS, QUICK, ROWS, SPACY, SPACY_MODEL, Settings
from benchmarks.speed.report import as_text, summarise
from benchmarks.speed.schedule import Schedule
from benchmarks.speed.workload import Workload
from nli_jax.runtime.outputs import json_output
from parser_port.errors import InputError
from parser_port.io.storage import read_json

_DEVICES = {"cpu": "cpu", "gpu": "cuda"}
_MOST_JOBS = 3  # A row's sides.


def _argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.run", description=__doc__)
    add = parser.add_argument
    add("--quick", action="store_true", help="fewer batches and rounds, at the same sizes")
    add("--output", type=Path, metavar="FILE.json", help="also write the results here")
    add("--only", type=names_among(ROWS), metavar="NAME,...", help=", ".join(ROWS))
    add("--dtype", choices=("float32", "bfloat16"), default="float32", help="of training steps")
    add("--batches", type=count, metavar="N", help="sample this many batches for every model")
    add(
        "--jobs",
        type=count,
        metavar="N",
        help="sides that may compile at once, which lengthens their compile times; by default "
        f"1 on a CPU and up to {_MOST_JOBS} on a GPU. Steps are always timed alone",
    )
    add("--no-compile", action="store_true", help="leave out torch.compile")
    add("--compile-mode", metavar="MODE", help="torch.compile's mode; on a CPU, this adds it")
    alone = parser.add_mutually_exclusive_group().add_argument
    alone("--no-peers", action="store_true", help="time only our side")
    alone("--peers-from", type=Path, metavar="FILE.json", help="the same, against an old --output")
    add(
        "--encoder",
        default="google-bert/bert-base-uncased",
        metavar="NAME|FOLDER",
        help="gives BERT's tokenizer and sizes; its weights are not read",
    )
    saved = parser.add_mutually_exclusive_group().add_argument
    saved("--save-workload", type=Path, metavar="FILE", help="write the input to a file, and stop")
    saved("--workload", type=Path, metavar="FILE", help="needs no SciTail, spaCy or network")
    return parser


def _save_workload(encoder: str, path: Path) -> None:
    Workload.from_scitail(encoder).save(path)


def _conditions(workload_path: Path, encoder: str | None) -> dict[str, Any]:
    """What the times depend on. With `encoder`, the workload is made first."""
    import jax

    if encoder:
        _save_workload(encoder, workload_path)
    workload = Workload.load(workload_path)
    device, *others = jax.local_devices()
    if others or device.platform not in _DEVICES:
        raise InputError(
            f"Both sides need one CPU or GPU, and JAX has {jax.local_devices()}. Choose one with "
            "CUDA_VISIBLE_DEVICES or JAX_PLATFORMS."
        )
    return {
        "device": _DEVICES[device.platform],
        "device_kind": device.device_kind,
        "cores": os.cpu_count(),
        "train_pairs": len(workload.train),
        "encoder": workload.encoder,
    }


def _peers(arguments: argparse.Namespace, device: str) -> dict[str, str | None]:
    if arguments.no_peers or arguments.peers_from:
        return {}
    if not importlib.util.find_spec("torch"):
        raise InputError("The peer needs PyTorch: pip install '.[convert]', or pass --no-peers.")
    if arguments.no_compile or (device == "cpu" and not arguments.compile_mode):
        return {"torch": None}
    return {"torch": None, "torch.compile": arguments.compile_mode or "default"}


def _usual_rows(peers: Collection[str]) -> list[str]:
    """Lists all rows but those whose own peer is not installed."""
    has_onnx = peers and all(map(importlib.util.find_spec, ("onnx", ONNX)))
    usable = {ONNX: has_onnx, SPACY: not peers or importlib.util.find_spec(SPACY_MODEL)}
    return [name for name, row in ROWS.items() if usable.get(row.peer, True)]


def _earlier_rows(path: Path, conditions: dict[str, Any]) -> dict[str, Any]:
    earlier = read_json(path)
    if not isinstance(earlier, dict) or earlier.get("conditions") != conditions:
        raise InputError(
            f"{path} is not an --output from this hardware with the same workload, --quick, "
            "--batches and --dtype. Run once without --peers-from."
        )
    return earlier["rows"]


def _benchmark(arguments: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    effort = QUICK if arguments.quick else FULL
    if arguments.batches:
        effort = effort._replace(word_batches=arguments.batches, bert_batches=arguments.batches)
    workload = arguments.workload or scratch / "workload.json.gz"
    encoder = None if arguments.workload else arguments.encoder
    conditions = call_apart(scratch, "benchmarks.run:_conditions", workload, encoder)
    conditions |= {"dtype": arguments.dtype, **effort._asdict()}
    earlier = _earlier_rows(arguments.peers_from, conditions) if arguments.peers_from else {}

    device, spare_cores = conditions["device"], (conditions["cores"] or 1) // 2
    jobs = arguments.jobs or (1 if device == "cpu" else min(_MOST_JOBS, 1 + spare_cores))
    settings = Settings(workload, scratch, effort, device, arguments.dtype)
    context = {"conditions": conditions, "jobs": jobs, "versions": versions()}
    context["peers"] = peers = _peers(arguments, device)
    for measured in Schedule(settings, peers, jobs).run(arguments.only or _usual_rows(peers)):
        for name in measured.keys() & earlier.keys():
            measured[name] |= {side: old for side, old in earlier[name].items() if side != OURS}
        results = summarise(measured) | context
        if arguments.output:  # After every row, so that a run which is cut short leaves its rows.
            json_output(arguments.output, results)
    return results


def main(words: Sequence[str] | None = None) -> None:
    arguments = _argument_parser().parse_args(words)
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")  # The peer has one GPU.
    try:
        if arguments.save_workload:
            _save_workload(arguments.encoder, arguments.save_workload)
            return
        with tempfile.TemporaryDirectory(prefix="nli-jax-benchmark-") as scratch:
            results = _benchmark(arguments, Path(scratch))
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    print("{device_kind}, {cores} cores, {dtype}\n".format(**results["conditions"]))
    print(as_text(results))
    if results["errors"]:
        sys.exit(1)


if __name__ == "__main__":
    main()
