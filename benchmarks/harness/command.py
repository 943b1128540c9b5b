"""What the benchmark commands share: choosing rows, saving the JSON and printing the table."""

import argparse
import contextlib
import importlib.metadata
import platform
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.harness.workers import NLI_JAX, Measurements
from nli_jax.runtime.document import Table, to_text
from nli_jax.runtime.outputs import json_output
from parser_port.errors import InputError

Results = dict[str, Any]
_PACKAGES = ("jax", "flax", "libtpu", "tokamax", "torch", "transformers", "onnxruntime", "spacy")
_COLUMNS = {  # Each figure's heading, format and unit.
    "pairs_per_second": ("pairs/s", "{:,.0f}", 1),
    "median_seconds": ("median", "{:,.2f} ms", 1e-3),
    "spread": ("spread", "{:.0%}", 1),
    "compile_seconds": ("compile", "{:.1f} s", 1),
    "peak_host_bytes": ("host peak", "{:.2f} GB", 1e9),
    "peak_device_bytes": ("device peak", "{:.2f} GB", 1e9),
    "share_of_product": ("of ceiling", "{:.1%}", 1),
    "share_waiting": ("waiting", "{:.0%}", 1),
    "projected_seconds": ("run", "{:,.0f} s", 1),
    "ratio": ("ratio", "{:.2f}x", 1),
    "kernels": ("kernels", "{:,.0f}", 1),
    "host_waits": ("host waits", "{:g}", 1),
    "float32_share": ("float32", "{:.2%}", 1),
    "bytes_moved": ("moved", "{:,.2f} GB", 1e9),
    "memory_bytes": ("memory", "{:,.2f} GB", 1e9),
}
TIMING_LEGEND = (
    "ratio: the fastest peer's time divided by nli-jax's. median: the time of one training step\n"
    "or one call to predict. spread: the range of the rounds' times divided by their median."
)


def format_table(labels: Sequence[str], lines: Mapping[tuple[str, str], Mapping[str, Any]]) -> str:
    """Returns a text table with two columns of labels, and one for each figure that a line has."""

    def cell(figures: Mapping[str, Any], key: str) -> str:
        _, pattern, unit = _COLUMNS[key]
        return "-" if figures.get(key) is None else pattern.format(figures[key] / unit)

    keys = [key for key in _COLUMNS if any(line.get(key) is not None for line in lines.values())]
    headings = [_COLUMNS[key][0] for key in keys]
    rows = [[*names, *(cell(figures, key) for key in keys)] for names, figures in lines.items()]
    return to_text(Table([*labels, *headings], rows, numeric=headings))


def speedup(sides: Mapping[str, Mapping[str, Any]], key: str = "median_seconds") -> float | None:
    """Returns the fastest peer's time divided by nli-jax's, or None if either is missing."""
    seconds = {side: figures[key] for side, figures in sides.items() if key in figures}
    baseline = seconds.pop(NLI_JAX, None)
    return min(seconds.values()) / baseline if baseline and seconds else None


def failures(measurements: Measurements) -> list[str]:
    """Returns an error message for every side of every row that failed."""
    return [
        f"{name} ({side}) failed: {figures['error']}"
        for name, sides in measurements.items()
        for side, figures in sides.items()
        if "error" in figures
    ]


def versions() -> dict[str, str]:
    """Returns the versions of Python and of the installed packages that affect the timings."""
    installed = {"python": platform.python_version()}
    for name in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            installed[name] = importlib.metadata.version(name)
    return installed


def select_rows(parser: argparse.ArgumentParser, only: str, known: Collection[str]) -> list[str]:
    """Returns the known rows that --only names, and exits with a usage error on any other name."""
    if unknown := set(only.split(",")) - set(known):
        parser.error(f"argument --only: {min(unknown)!r} is not one of {', '.join(known)}")
    return [name for name in known if name in only.split(",")]


def run_and_report(
    benchmark: Callable[[Path], Iterator[Results]],
    report: Callable[[Results], Iterator[str]],
    output: Path | None,
) -> None:
    """Runs a benchmark in a scratch folder, prints its report, and exits with 1 if a row failed.

    The results are saved each time that the benchmark yields, so a stopped run keeps its rows.
    """
    try:
        with tempfile.TemporaryDirectory(prefix="nli-jax-benchmark-") as scratch:
            for results in benchmark(Path(scratch)):
                if output:
                    json_output(output, results)
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    print(*report(results), *results["errors"], sep="\n")
    if output:
        print(f"The figures are in {output}.", file=sys.stderr)
    if results["errors"]:
        sys.exit(1)
