"""From the measurements of `benchmarks.accelerator` to ratios and a table."""

from collections.abc import Iterator
from typing import Any

from benchmarks.harness.report import aligned, failures, shown
from benchmarks.settings import CHECK, OURS

_HEADINGS = ("row", "side", "pairs/s", "step", "compile", "peak", "of product", "waiting", "ratio")
_NOTES = (
    "ratio: the fastest peer's time over ours. of product: useful arithmetic, without padding, as",
    "a share of a large matrix product's rate. waiting: the share of time that is saved when all",
    "batches are on the device beforehand.",
)


def _timed(side: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {task: own for task, own in side.items() if isinstance(own, dict) and "spread" in own}


def summarise(rows: dict[str, dict[str, Any]]) -> dict[str, Any]:
    ratios: dict[str, dict[str, float]] = {}
    for name, sides in rows.items():
        for task, ours in _timed(sides.get(OURS, {})).items():
            peers = [own[task] for side, own in sides.items() if side != OURS and task in own]
            if peers:
                fastest = min(peer["median_seconds"] for peer in peers)
                ratios.setdefault(name, {})[task] = fastest / ours["median_seconds"]
    wrong = [
        f"{name} does not agree with float32 on the CPU."
        for name, sides in rows.items()
        if not sides.get(CHECK, {}).get("passed", True)
    ]
    return {"ratios": ratios, "rows": rows, "errors": wrong + failures(rows)}


def _cells(results: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    yield _HEADINGS
    for name, sides in results["rows"].items():
        for task in _timed(sides.get(OURS, {})):
            for side, whole in ((side, own) for side, own in sides.items() if task in own):
                own, is_ours = whole[task], side == OURS
                trains = task in results["conditions"]["lengths"]
                peak = (whole["peak_device_bytes"] or whole["peak_host_bytes"]) if trains else None
                yield (
                    f"{name} {task}" if is_ours else "",
                    side,
                    shown(own["pairs_per_second"], "{:,.0f}"),
                    shown(own["median_seconds"], "{:,.2f} ms", 1e-3),
                    shown(own["compile_seconds"], "{:.0f} s"),
                    shown(peak, "{:.2f} GB", 1e9),
                    shown(own.get("share_of_product"), "{:.1%}"),
                    shown(own.get("share_waiting"), "{:.0%}"),
                    shown(results["ratios"].get(name, {}).get(task), "{:.2f}x") if is_ours else "",
                )


def _remarks(results: dict[str, Any]) -> Iterator[str]:
    yield from _NOTES
    for name, sides in results["rows"].items():
        errors = [
            f"{own['loss_error']:.0e} and {own['gradient_error']:.0e} in {dtype}"
            for dtype, own in sides.get(CHECK, {}).items()
            if isinstance(own, dict)
        ]
        if errors:
            yield f"{name}: loss and gradients differ from the CPU's by {', '.join(errors)}."
        if (error := sides.get(CHECK, {}).get("logit_error")) is not None:
            yield f"{name}: predicted logits differ from the CPU's by {error:.0e}."
        if together := sides.get(OURS, {}).get("together"):
            yield "{}: {seeds} seeds take {times_one_seed:.2f} times one.".format(name, **together)
    yield from results["errors"]


def as_text(results: dict[str, Any]) -> str:
    heading = "{devices}, {cores} cores, {dtype}\n".format(**results["conditions"])
    return "\n".join([heading, *aligned(_cells(results)), "", *_remarks(results)])
