"""Checks and times nli-jax on this machine's TPU, GPUs or CPU, and ends within 8 minutes.

It needs no data and no download. If PyTorch is installed and there is a single CPU or GPU, the same
models are also timed in PyTorch. Send us the JSON: most hardware has never been tried.

With --card it times nothing. It compiles for that GPU model, on any machine, and counts what the
programs would do.
"""

import argparse
import functools
import os
import sys
import time
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks.accelerator.plan import COMPILED_ROWS, CONFIGS, Plan
from benchmarks.harness import command
from benchmarks.harness.command import Results
from benchmarks.harness.workers import CHECK, NLI_JAX, Harness, Measurements, call_in_subprocess
from nli_jax.cli.flags import count
from nli_jax.runtime import cards

_ROWS = (*CONFIGS, "parser")
_TOTAL_SECONDS, _QUICK_TOTAL_SECONDS = 465, 285
_ROUNDS, _ROW_SECONDS, _QUICK_ROW_SECONDS = 3, 22, 3
_CORES_PER_ROW, _BYTES_PER_ROW = 2.5, 8e9
_LEGEND = (
    "of ceiling: useful FLOP/s, without padding, as a share of a large matmul's. waiting: the\n"
    "share of time that is saved when all batches are on the device beforehand."
)


def _argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.accelerator", description=__doc__)
    add = parser.add_argument
    add("--quick", action="store_true", help="for a CPU: two batches of one shape, a small BERT")
    add("--output", type=Path, default=Path("runs/accelerator.json"), metavar="FILE.json")
    add("--card", choices=cards.CARDS, help="compile for this GPU and count, in place of timing")
    add("--length", type=count, metavar="N", help="with --card: give every pair this length")
    rows = f"{', '.join(_ROWS)}; with --card: {', '.join(COMPILED_ROWS)}"
    add("--only", metavar="NAME,...", help=rows)
    add("--no-peers", action="store_true", help="time only nli-jax")
    add("--no-check", action="store_true", help="leave out the comparison with the CPU")
    add("--pallas", action="store_true", help="time the Pallas kernel too, as on a TPU")
    add("--steps_per_call", type=count, default=0, metavar="N", help="default: as training chooses")
    return parser


def _sides(name: str, plan: Plan, check: bool, peers: bool) -> dict[str, tuple]:
    """Returns the trials of one row: nli-jax's, the numerical check, and the PyTorch peers."""
    if name == "parser":
        return {NLI_JAX: ("benchmarks.accelerator.trials:Parsing", plan)}
    sides: dict[str, tuple] = {NLI_JAX: ("benchmarks.accelerator.trials:Model", name, plan)}
    if check:
        sides[CHECK] = ("benchmarks.accelerator.agreement:Agreement", name, plan)
    if peers and find_spec("torch") and (find_spec("transformers") or "bert" not in name):
        peer = ("benchmarks.peers.trials:PreparedTraining", name, plan)
        sides["torch"] = (*peer, None)
        if plan.platform == "gpu":
            sides["torch.compile"] = (*peer, "default")
    return sides


def _time_rows(arguments: argparse.Namespace, scratch: Path) -> Iterator[Results]:
    """Checks and times the chosen rows, and yields the results so far after each row."""
    start, cores = time.monotonic(), os.cpu_count() or 1
    conditions = call_in_subprocess(scratch, "benchmarks.accelerator.trials:conditions")
    platform, on_tpu = conditions["platform"], conditions["platform"] == "tpu"
    plan = Plan(platform, conditions["dtype"], pallas=arguments.pallas or on_tpu)
    plan = plan._replace(steps_per_call=arguments.steps_per_call)
    row_seconds, total_seconds = _ROW_SECONDS, _TOTAL_SECONDS
    if arguments.quick:
        plan = plan._replace(quick=True, lengths=("scitail",), steps=2, seeds=2)
        row_seconds, total_seconds = _QUICK_ROW_SECONDS, _QUICK_TOTAL_SECONDS
    at_once = 1
    if platform == "gpu":  # Processes can share a GPU, so spare cores compile several rows at once.
        affordable = min(cores / _CORES_PER_ROW, conditions["memory_bytes"] / _BYTES_PER_ROW)
        at_once = max(1, int(affordable))
    jobs = 2 if at_once == 1 else sys.maxsize
    harness = Harness(scratch, _ROUNDS, row_seconds, jobs, deadline=start + total_seconds)
    conditions |= {"cores": cores, "rows_compiled_at_once": at_once, **plan._asdict()}
    conditions["xla_flags"] = os.environ.get("XLA_FLAGS", "")
    context = {"conditions": conditions, "versions": command.versions()}

    peers = not arguments.no_peers and not on_tpu and conditions["devices"].startswith("1 x")
    for first in range(0, len(arguments.only), at_once):
        names = arguments.only[first : first + at_once]
        rows = {name: _sides(name, plan, not arguments.no_check, peers) for name in names}
        for name, sides in rows.items():
            if on_tpu and CHECK in sides:  # A TPU belongs to one process at a time.
                list(harness.run({name: {CHECK: sides.pop(CHECK)}}))
        for _ in harness.run(rows):
            seconds = round(time.monotonic() - start)
            yield summarise(harness.measurements) | context | {"seconds": seconds}


def _by_task(sides: dict[str, dict[str, Any]]) -> dict[str, dict[str, dict[str, Any]]]:
    """Regroups a row's timings by what was timed, such as `predict`, and then by side."""
    return {
        task: {side: figures[task] for side, figures in sides.items() if task in figures}
        for task, timings in sides.get(NLI_JAX, {}).items()
        if isinstance(timings, dict)
    }


def summarise(rows: Measurements) -> Results:
    """Returns the rows' figures with their ratios to the peers, and a list of all errors."""
    ratios: dict[str, dict[str, float]] = {}
    errors = []
    for name, sides in rows.items():
        for task, timings in _by_task(sides).items():
            if ratio := command.speedup(timings):
                ratios.setdefault(name, {})[task] = ratio
        if not sides.get(CHECK, {}).get("passed", True):
            errors.append(f"{name} does not agree with float32 on the CPU.")
    return {"ratios": ratios, "rows": rows, "errors": errors + command.failures(rows)}


def _report_timings(results: Results) -> Iterator[str]:
    """Yields the text that a timed run prints: a table of timings, and the checks' results."""
    lines = {}
    for name, sides in results["rows"].items():
        for task, timings in _by_task(sides).items():
            is_training = task in results["conditions"]["lengths"]
            for side, figures in timings.items():  # A side's peak memory is measured in training.
                lines[f"{name} {task}", side] = figures | (sides[side] if is_training else {})
            lines[f"{name} {task}", NLI_JAX]["ratio"] = results["ratios"].get(name, {}).get(task)
    yield "{devices}, {cores} cores, {dtype}\n".format(**results["conditions"])
    yield f"{command.format_table(('row', 'side'), lines)}\n\n{command.TIMING_LEGEND}\n{_LEGEND}"
    for name, sides in results["rows"].items():
        for key, error in sides.get(CHECK, {}).items():
            if isinstance(error, dict):
                both = "{loss_error:.0e} and {gradient_error:.0e}".format(**error)
                yield f"{name}: loss and gradients differ from the CPU's by {both} in {key}."
            elif key == "logit_error":
                yield f"{name}: predicted logits differ from the CPU's by {error:.0e}."
        if together := sides.get(NLI_JAX, {}).get("together"):
            cost = together["times_one_seed"]
            yield f"{name}: {together['seeds']} seeds take {cost:.2f} times as long as one."


def _compile_rows(arguments: argparse.Namespace, _: Path) -> Iterator[Results]:
    """Compiles the chosen rows for --card, and yields the counts so far after each row."""
    cards.prepare_compiler()
    from benchmarks.accelerator.compiled import compile_row

    gpu, counts = cards.CARDS[arguments.card].name, {}
    for name in arguments.only:
        print(f"Compiling {name}.", file=sys.stderr)
        row = COMPILED_ROWS[name]
        row = row._replace(length=arguments.length or row.length)
        counts[name] = compile_row(row, arguments.card).counts()
        yield {"card": gpu, "compiled": counts, "versions": command.versions(), "errors": []}


def _report_counts(results: Results) -> Iterator[str]:
    rows = results["compiled"].items()
    lines = {(name, " x ".join(map(str, counts["shape"]))): counts for name, counts in rows}
    yield f"{results['card']}\n\n{command.format_table(('row', 'shape'), lines)}\n"
    yield "These are counts in compiled programs, for one step or one batch. Nothing was timed."


def main(argv: Sequence[str] | None = None) -> None:
    parser = _argument_parser()
    arguments = parser.parse_args(argv)
    if arguments.length and not arguments.card:
        parser.error("--length is for --card")
    known = COMPILED_ROWS if arguments.card else _ROWS
    arguments.only = command.select_rows(parser, arguments.only or ",".join(known), known)
    benchmark = functools.partial(_compile_rows if arguments.card else _time_rows, arguments)
    report = _report_counts if arguments.card else _report_timings
    command.run_and_report(benchmark, report, arguments.output)


if __name__ == "__main__":
    main()
