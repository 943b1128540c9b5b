"""Times nli-jax and a peer on one device, on SciTail, at the papers' sizes.

Each side of a row has a separate process and an empty compilation cache, and their rounds
alternate. Both train on the same few length-grouped batches, sampled from a real epoch, and both
build them within the timed span. On a GPU, torch.compile is a second peer, and a ratio is against
the faster peer. Float32 is never TF32. Prediction is in float32 whatever --dtype says.
"""

import argparse
import copy
import functools
import os
import sys
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks.harness import command
from benchmarks.harness.command import Results
from benchmarks.harness.workers import NLI_JAX, Harness, Measurements, call_in_subprocess
from benchmarks.speed.workload import (
    FULL,
    ONNX,
    QUICK,
    ROWS,
    SPACY,
    SPACY_MODEL,
    Settings,
    Workload,
)
from nli_jax.cli.flags import count
from parser_port.errors import InputError
from parser_port.io.storage import read_json

_CACHE_FILL = "cache_fill"
_TORCH_DEVICES = {"cpu": "cpu", "gpu": "cuda"}
_MAX_JOBS = 3  # A row has at most three sides.
_TRIALS = {  # The trials of nli-jax and of the peer.
    "step": ("benchmarks.speed.trials:Training", "benchmarks.peers.trials:SampledTraining"),
    "run": ("benchmarks.speed.trials:Training", "benchmarks.peers.trials:SampledTraining"),
    "predict": ("benchmarks.speed.trials:Prediction", "benchmarks.peers.trials:Prediction"),
    "parse": ("benchmarks.speed.parsing:Parsing", "benchmarks.speed.parsing:SpacyParsing"),
}


def _argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.run", description=__doc__)
    add = parser.add_argument
    add("--quick", action="store_true", help="fewer batches and rounds, at the same sizes")
    add("--output", type=Path, metavar="FILE.json", help="also write the results here")
    add("--only", metavar="NAME,...", help=", ".join(ROWS))
    add("--dtype", choices=("float32", "bfloat16"), default="float32", help="of training steps")
    add("--batches", type=count, metavar="N", help="sample this many batches for every model")
    jobs_help = (
        "sides that may compile at once, which lengthens their compile times; by default "
        f"1 on a CPU and up to {_MAX_JOBS} on a GPU. Steps are always timed alone"
    )
    add("--jobs", type=count, metavar="N", help=jobs_help)
    add("--no-compile", action="store_true", help="leave out torch.compile")
    add("--compile-mode", metavar="MODE", help="torch.compile's mode; on a CPU, this adds it")
    alone = parser.add_mutually_exclusive_group().add_argument
    alone("--no-peers", action="store_true", help="time only nli-jax")
    alone("--peers-from", type=Path, metavar="FILE.json", help="reuse the peers of an old --output")
    encoder_help = "gives BERT's tokenizer and sizes; its weights are not read"
    add("--encoder", default="google-bert/bert-base-uncased", metavar="NAME|DIR", help=encoder_help)
    saved = parser.add_mutually_exclusive_group().add_argument
    saved("--save-workload", type=Path, metavar="FILE", help="write the input to a file, and stop")
    saved("--workload", type=Path, metavar="FILE", help="needs no SciTail, spaCy or network")
    return parser


def _conditions(workload_path: Path, encoder: str | None) -> dict[str, Any]:
    """Describes the hardware and the workload. Given an `encoder`, it first makes the workload."""
    import jax

    if encoder:
        Workload.from_scitail(encoder).save(workload_path)
    workload = Workload.load(workload_path)
    device, *others = jax.local_devices()
    if others or device.platform not in _TORCH_DEVICES:
        raise InputError(
            f"Both sides need one CPU or GPU, and JAX has {jax.local_devices()}. Choose one with "
            "CUDA_VISIBLE_DEVICES or JAX_PLATFORMS."
        )
    return {
        "device": _TORCH_DEVICES[device.platform],
        "device_kind": device.device_kind,
        "cores": os.cpu_count(),
        "train_pairs": len(workload.train),
        "encoder": workload.encoder,
    }


def _torch_peers(arguments: argparse.Namespace, device: str) -> dict[str, str | None]:
    """Returns each PyTorch peer's name and its `torch.compile` mode, which is None for eager."""
    if arguments.no_peers or arguments.peers_from:
        return {}
    if not find_spec("torch"):
        raise InputError("The peer needs PyTorch: pip install '.[convert]', or pass --no-peers.")
    if arguments.no_compile or (device == "cpu" and not arguments.compile_mode):
        return {"torch": None}
    return {"torch": None, "torch.compile": arguments.compile_mode or "default"}


def _earlier_rows(path: Path, conditions: dict[str, Any]) -> Measurements:
    earlier = read_json(path)
    if not isinstance(earlier, dict) or earlier.get("conditions") != conditions:
        raise InputError(
            f"{path} is not an --output from this hardware with the same workload, --quick, "
            "--batches and --dtype. Run once without --peers-from."
        )
    return earlier["rows"]


def _run_rows(
    harness: Harness, names: Sequence[str], settings: Settings, torch_peers: dict[str, str | None]
) -> Iterator[str]:
    """Runs the rows one by one, and yields each one's name. The cache fill, if needed, is last."""
    for name in names:
        row = ROWS[name]
        trial, peer_trial = _TRIALS[row.work]
        peers = {row.peer: None} if torch_peers and row.peer != "torch" else torch_peers
        sides: dict[str, Any] = {p: (peer_trial, row, settings, mode) for p, mode in peers.items()}
        if settings.effort.quick and (stand_in := row.quick_stand_in) in harness.measurements:
            figures = harness.measurements[stand_in][NLI_JAX]
            timings = {key: value for key, value in figures.items() if "flops" not in key}
            harness.measurements[name] = {NLI_JAX: timings | {"taken_from": stand_in}}
            harness.descriptions[name] = harness.descriptions[stand_in]
        else:
            sides[NLI_JAX] = (trial, row, settings)
        yield from harness.run({name: sides})
    if any(ROWS[name].work == "run" for name in names):
        fill = ("benchmarks.speed.trials:CacheFill", settings)
        yield from harness.run({_CACHE_FILL: {NLI_JAX: fill}})


def _benchmark(arguments: argparse.Namespace, scratch: Path) -> Iterator[Results]:
    """Runs the benchmark, and yields the results so far after each row."""
    effort = QUICK if arguments.quick else FULL
    if arguments.batches:
        effort = effort._replace(word_batches=arguments.batches, bert_batches=arguments.batches)
    workload = arguments.workload or scratch / "workload.json.gz"
    encoder = None if arguments.workload else arguments.encoder
    conditions = call_in_subprocess(scratch, "benchmarks.run:_conditions", workload, encoder)
    conditions |= {"dtype": arguments.dtype, **effort._asdict()}
    earlier = _earlier_rows(arguments.peers_from, conditions) if arguments.peers_from else {}

    device, spare_cores = conditions["device"], (conditions["cores"] or 1) // 2
    jobs = arguments.jobs or (1 if device == "cpu" else min(_MAX_JOBS, 1 + spare_cores))
    peers = _torch_peers(arguments, device)
    has_onnx = peers and find_spec("onnx") and find_spec(ONNX)
    usable = {"torch": True, ONNX: has_onnx, SPACY: not peers or find_spec(SPACY_MODEL)}
    names = arguments.only or [name for name, row in ROWS.items() if usable[row.peer]]
    context = {"conditions": conditions, "jobs": jobs, "peers": peers}
    harness = Harness(scratch, effort.rounds, effort.seconds, jobs)
    settings = Settings(workload, scratch, effort, device, arguments.dtype)
    for name in _run_rows(harness, names, settings, peers):
        old_sides = earlier.get(name, {})
        harness.measurements[name] |= {s: old_sides[s] for s in old_sides if s != NLI_JAX}
        yield summarise(harness.measurements) | context | {"versions": command.versions()}


def _project_run(sides: dict[str, dict[str, Any]], fill_seconds: float) -> None:
    """Adds each side's time for a whole run, without dev evaluation or checkpoints.

    A peer compiles once. nli-jax compiles every shape, at the mean cost of the shapes that were
    timed, and also fills the syntax cache.
    """
    run = sides[NLI_JAX]
    for side, figures in sides.items():
        if "error" not in figures:
            startup = figures["compile_seconds"]
            if side == NLI_JAX:
                startup = startup * run["run_shapes"] / run["timed_shapes"] + fill_seconds
            figures["projected_seconds"] = startup + run["run_steps"] * figures["median_seconds"]


def summarise(measurements: Measurements) -> Results:
    """Returns the rows' figures with their ratios to the peers and their shares of the ceiling."""
    fill = measurements.get(_CACHE_FILL, {}).get(NLI_JAX, {})
    rows = copy.deepcopy({name: sides for name, sides in measurements.items() if name in ROWS})
    ratios, shares = {}, {}
    for name, sides in rows.items():
        figures, is_run = sides[NLI_JAX], ROWS[name].work == "run"
        if is_run and "error" not in figures and "seconds" in fill:
            _project_run(sides, fill["seconds"])
        if ratio := command.speedup(sides, "projected_seconds" if is_run else "median_seconds"):
            ratios[name] = ratio
        if flops := figures.get("useful_flops_a_step"):
            shares[name] = flops / figures["median_seconds"] / figures["product_flops_per_second"]
    results = {"ratios": ratios, "flops_shares": shares, "rows": rows, _CACHE_FILL: fill}
    return results | {"errors": command.failures(measurements)}


def report(results: Results) -> Iterator[str]:
    """Yields the text that the command prints: a table of timings, and notes on its rows."""
    rows, fill = results["rows"], results[_CACHE_FILL]
    lines = {(name, side): dict(rows[name][side]) for name in rows for side in rows[name]}
    for name, ratio in results["ratios"].items():
        lines[name, NLI_JAX]["ratio"] = ratio
    yield "{device_kind}, {cores} cores, {dtype}\n".format(**results["conditions"])
    yield f"{command.format_table(('row', 'side'), lines)}\n\n{command.TIMING_LEGEND}"
    if "seconds" in fill:
        how = "projected from a sample" if fill["projected"] else "measured"
        yield (
            "run: projected from the timed steps. For nli-jax it includes compiling every shape, "
            f"and {fill['seconds']:.0f} s ({how}) to fill the syntax cache."
        )
    for (name, side), figures in lines.items():
        if source := figures.get("taken_from"):
            yield f"{name}: nli-jax's timings are copied from {source}, to keep --quick short."
        if rate := figures.get("tokens_per_second"):
            yield f"{name} ({side}): {rate:,.0f} tokens a second on one core."
    for name, share in results["flops_shares"].items():
        ceiling = rows[name][NLI_JAX]["product_flops_per_second"] / 1e9
        useful = f"{share * ceiling:,.0f} useful GFLOP/s"
        yield f"{name}: {useful}, {share:.0%} of a large matmul's {ceiling:,.0f}."


def main(argv: Sequence[str] | None = None) -> None:
    parser = _argument_parser()
    arguments = parser.parse_args(argv)
    if arguments.only is not None:
        arguments.only = command.select_rows(parser, arguments.only, ROWS)
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")  # The peer uses only one GPU.
    if not arguments.save_workload:
        command.run_and_report(functools.partial(_benchmark, arguments), report, arguments.output)
        return
    try:
        Workload.from_scitail(arguments.encoder).save(arguments.save_workload)
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
