"""From each side's measurements to ratios, shares and a table."""

from collections.abc import Iterator
from typing import Any

from benchmarks.harness.report import aligned, failures, shown
from benchmarks.settings import OURS, ROWS
from benchmarks.speed.schedule import CACHE_FILL, Measured

_HEADINGS = ("row", "side", "median", "spread", "compile", "host", "device", "run", "ratio")
_NOTES = (
    "ratio: the fastest peer's time over ours. median: of a step, or of a call to predict.",
    "spread: the rounds' range over their median. host, device: peak memory.",
)


def _run_seconds(side: dict[str, Any], ours: dict[str, Any], fill: float) -> float:
    """Projected from the timed steps. Neither side scores dev or saves checkpoints.

    We compile every shape of the run, at the timed shapes' mean cost. A peer compiles only once.
    """
    steps = ours["run_steps"] * side["median_seconds"]
    if side is not ours:
        return steps + side["compile_seconds"]
    return steps + ours["compile_seconds"] * ours["run_shapes"] / ours["timed_shapes"] + fill


def summarise(measured: Measured) -> dict[str, Any]:
    fill = measured.get(CACHE_FILL, {}).get(OURS, {})
    rows = {n: {s: dict(v) for s, v in measured[n].items()} for n in ROWS if n in measured}
    ratios, shares = {}, {}
    for name, sides in rows.items():
        timed = {side: values for side, values in sides.items() if "error" not in values}
        is_run = ROWS[name].kind == "run"
        if not (ours := timed.get(OURS)) or (is_run and "seconds" not in fill):
            continue
        if is_run:
            for values in timed.values():
                values["projected_seconds"] = _run_seconds(values, ours, fill["seconds"])
        compared = "projected_seconds" if is_run else "median_seconds"
        if peers := [values[compared] for side, values in timed.items() if side != OURS]:
            ratios[name] = min(peers) / ours[compared]
        if flops := ours.get("useful_flops_a_step"):
            shares[name] = flops / ours["median_seconds"] / ours["product_flops_per_second"]
    return {
        "ratios": ratios,
        "flops_shares": shares,
        "rows": rows,
        CACHE_FILL: fill,
        "errors": failures(measured),
    }


def _cells(summary: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    yield _HEADINGS
    for name, sides in summary["rows"].items():
        for side, values in sides.items():
            yield (
                name if side == OURS else "",
                side,
                shown(values.get("median_seconds"), "{:,.1f} ms", 1e-3),
                shown(values.get("spread"), "{:.0%}"),
                shown(values.get("compile_seconds"), "{:.1f} s"),
                shown(values.get("peak_host_bytes"), "{:.2f} GB", 1e9),
                shown(values.get("peak_device_bytes"), "{:.2f} GB", 1e9),
                shown(values.get("projected_seconds"), "{:,.0f} s"),
                shown(summary["ratios"].get(name), "{:.2f}x") if side == OURS else "",
            )


def _remarks(summary: dict[str, Any]) -> Iterator[str]:
    yield from _NOTES
    if "seconds" in (fill := summary[CACHE_FILL]):
        how = "projected from a sample" if fill["projected"] else "measured"
        yield (
            "run: projected from the timed steps. Ours includes compiling every shape, and "
            f"{fill['seconds']:.0f} s ({how}) to fill the syntax cache."
        )
    for name, sides in summary["rows"].items():
        if source := sides.get(OURS, {}).get("taken_from"):
            yield f"{name}: our step is that of {source}, to save a quick run's time."
    for side, values in summary["rows"].get("parse", {}).items():
        if rate := values.get("tokens_per_second"):
            yield f"parse ({side}): {rate:,.0f} tokens a second on one core."
    for name, share in summary["flops_shares"].items():
        ceiling = summary["rows"][name][OURS]["product_flops_per_second"] / 1e9
        yield (
            f"{name}: {share * ceiling:,.0f} useful GFLOP/s, {share:.0%} of a large matrix "
            f"product's {ceiling:,.0f}."
        )
    yield from summary["errors"]


def as_text(summary: dict[str, Any]) -> str:
    return "\n".join([*aligned(_cells(summary)), "", *_remarks(summary)])
