"""Checks and times nli-jax on this machine's TPU, GPUs or CPU, and ends within 8 minutes.

It needs no data and no download. PyTorch is a peer where it is installed and has the same single
device. Send us the JSON: most hardware has never been tried.

With --card it runs nothing. It compiles for that GPU, on any machine, and counts what the programs
would do.
"""

import argparse
import contextlib
import dataclasses
import importlib.util
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.accelerator import report as accelerator_report
from benchmarks.harness.arguments import count, names_among, versions
from benchmarks.harness.recipes import RECIPES
from benchmarks.harness.workers import Worker, alternate, call_apart
from benchmarks.settings import CHECK, COMPILED_ROWS, OURS, Plan
from nli_jax.runtime import cards
from nli_jax.runtime.outputs import json_output
from parser_port.errors import InputError

PARSER = "parser"
_ROWS = (*RECIPES, PARSER)
_SECONDS, _QUICK_SECONDS = 465, 285
_TIMING_SECONDS, _QUICK_TIMING_SECONDS = 22, 3  # For a row's rounds.
_CORES_A_ROW, _BYTES_A_ROW = 2.5, 8e9


def _argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.accelerator", description=__doc__)
    add = parser.add_argument
    add("--quick", action="store_true", help="for a CPU: two batches of one shape, a small BERT")
    add("--output", type=Path, default=Path("runs/accelerator.json"), metavar="FILE.json")
    add("--card", choices=cards.CARDS, help="compile for this GPU and count, in place of timing")
    add("--length", type=count, metavar="N", help="with --card: give every pair this length")
    rows = f"{', '.join(_ROWS)}; with --card: {', '.join(COMPILED_ROWS)}"
    add("--only", metavar="NAME,...", help=rows)
    add("--no-peers", action="store_true", help="time only our side")
    add("--no-check", action="store_true", help="leave out the comparison with the CPU")
    add("--pallas", action="store_true", help="time the Pallas kernel too, as on a TPU")
    add("--steps_per_call", type=count, default=0, metavar="N", help="default: as training chooses")
    return parser


def _peers(found: dict[str, Any], name: str) -> dict[str, str | None]:
    """Each peer's mode of `torch.compile`, or None for the eager one."""
    needed = ["torch", "transformers"] if RECIPES[name].is_bert else ["torch"]
    comparable = found["platform"] != "tpu" and found["devices"].startswith("1 x")
    if not comparable or not all(map(importlib.util.find_spec, needed)):
        return {}
    return {"torch": None} | ({"torch.compile": "default"} if found["platform"] == "gpu" else {})


def _rows_at_once(found: dict[str, Any]) -> int:
    """Processes can share a GPU, so with cores to spare several rows compile side by side."""
    if found["platform"] != "gpu":
        return 1
    by_cores = (os.cpu_count() or 1) / _CORES_A_ROW
    return max(1, int(min(by_cores, found["memory_bytes"] / _BYTES_A_ROW)))


class _Benchmark:
    def __init__(self, arguments: argparse.Namespace, scratch: Path):
        self._arguments, self._scratch = arguments, scratch
        self._began = time.monotonic()
        self._deadline = self._began + (_QUICK_SECONDS if arguments.quick else _SECONDS)
        self._timing_seconds = _QUICK_TIMING_SECONDS if arguments.quick else _TIMING_SECONDS
        self._found = found = call_apart(scratch, "benchmarks.accelerator.trials:conditions")
        self._plan = Plan(
            found["platform"],
            found["dtype"],
            pallas=arguments.pallas or found["platform"] == "tpu",
            steps_per_call=arguments.steps_per_call,
        )
        if arguments.quick:
            self._plan = self._plan._replace(quick=True, lengths=("scitail",), steps=2, seeds=2)
        self._at_once = _rows_at_once(found)
        self._rows: dict[str, dict[str, Any]] = {}

    def run(self) -> Iterator[dict[str, Any]]:
        """Yields the results so far, after each row."""
        names = self._arguments.only
        for start in range(0, len(names), self._at_once):
            with contextlib.ExitStack() as running:
                group = {n: self._start(n, running) for n in names[start : start + self._at_once]}
                ready_by = self._deadline - self._timing_seconds * len(group)
                for name, workers in group.items():
                    self._warm_up(name, workers, ready_by, running)
                for worker in (w for workers in group.values() for w in workers.values()):
                    worker.wait(ready_by)
                for name, workers in group.items():
                    print(f"Timing {name}.", file=sys.stderr)
                    sides = [worker for side, worker in workers.items() if side != CHECK]
                    alternate(sides, 3, self._timing_seconds, self._deadline)
                    self._finish(name, workers)
                    yield self._results()

    def _start(self, name: str, running: contextlib.ExitStack) -> dict[str, Worker]:
        print(f"Compiling {name}.", file=sys.stderr)
        workers = {}
        if name != PARSER and not self._arguments.no_check:
            workers[CHECK] = check = running.enter_context(Worker(self._scratch))
            check.build("benchmarks.accelerator.agreement:Agreement", name, self._plan)
            check.call("warm_up")
            if self._plan.platform == "tpu":  # A TPU belongs to one process at a time.
                self._finish(name, {CHECK: workers.pop(CHECK)})
        workers[OURS] = ours = running.enter_context(Worker(self._scratch))
        if name == PARSER:
            ours.build("benchmarks.accelerator.trials:Parsing", self._plan)
        else:
            ours.build("benchmarks.accelerator.trials:Model", name, self._plan)
        return workers

    def _warm_up(
        self, name: str, workers: dict[str, Worker], ready_by: float, running: contextlib.ExitStack
    ) -> None:
        wanted = name != PARSER and not self._arguments.no_peers
        ours = workers[OURS].wait(ready_by)
        workers[OURS].call("warm_up")
        for side, mode in _peers(self._found, name).items() if wanted and ours else ():
            if self._at_once == 1:  # The cores are few, so at most two sides compile at once.
                for earlier in workers.keys() - {OURS}:
                    workers[earlier].wait(ready_by)
            workers[side] = peer = running.enter_context(Worker(self._scratch))
            peer.build("benchmarks.peers.prepared:Training", name, self._plan, mode, ours)
            peer.call("warm_up")

    def _finish(self, name: str, workers: dict[str, Worker]) -> None:
        for side, worker in workers.items():
            self._rows.setdefault(name, {})[side] = worker.finish(self._deadline)

    def _results(self) -> dict[str, Any]:
        conditions = self._found | {"cores": os.cpu_count(), "rows_compiled_at_once": self._at_once}
        conditions |= self._plan._asdict() | {"xla_flags": os.environ.get("XLA_FLAGS", "")}
        return accelerator_report.summarise(self._rows) | {
            "conditions": conditions,
            "versions": versions(),
            "seconds": round(time.monotonic() - self._began),
        }


def _timed(arguments: argparse.Namespace) -> tuple[dict[str, Any], str]:
    with tempfile.TemporaryDirectory(prefix="nli-jax-benchmark-") as scratch:
        for results in _Benchmark(arguments, Path(scratch)).run():
            json_output(arguments.output, results)
    return results, accelerator_report.as_text(results)


def _counted(arguments: argparse.Namespace) -> tuple[dict[str, Any], str]:
    cards.prepare_compiler()
    from benchmarks.accelerator import compiled

    card, rows = cards.CARDS[arguments.card].name, dict[str, Any]()
    results = {"card": card, "compiled": rows, "versions": versions(), "errors": []}
    for name in arguments.only:
        print(f"Compiling {name}.", file=sys.stderr)
        row = COMPILED_ROWS[name]
        row = dataclasses.replace(row, length=arguments.length or row.length)
        rows[name] = compiled.compile_row(row, arguments.card).counts()
        json_output(arguments.output, results)
    return results, f"{card}\n\n{compiled.as_text(rows)}"


def main(words: Sequence[str] | None = None) -> None:
    parser = _argument_parser()
    arguments = parser.parse_args(words)
    if arguments.length and not arguments.card:
        parser.error("--length is for --card")
    known = COMPILED_ROWS if arguments.card else _ROWS
    try:
        arguments.only = names_among(known)(arguments.only or ",".join(known))
        results, text = (_counted if arguments.card else _timed)(arguments)
    except argparse.ArgumentTypeError as error:
        parser.error(f"argument --only: {error}")
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    print(text)
    print(f"The figures are in {arguments.output}.", file=sys.stderr)
    if results["errors"]:
        sys.exit(1)


if __name__ == "__main__":
    main()
