"""What the benchmarks' printed reports share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def shown(value: float | None, pattern: str, unit: float = 1) -> str:
    return "-" if value is None else pattern.format(value / unit)


def aligned(lines: Iterable[Sequence[str]]) -> list[str]:
    """Two columns of names, and then figures."""
    cells = list(lines)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    ways = [str.ljust] * 2 + [str.rjust] * (len(widths) - 2)
    return [
        "  ".join(way(c, w) for way, c, w in zip(ways, line, widths, strict=True)).rstrip()
        for line in cells
    ]


def failures(rows: Mapping[str, Mapping[str, Any]]) -> list[str]:
    return [
        f"{name} ({side}) failed: {values['error']}"
        for name, sides in rows.items()
        for side, values in sides.items()
        if "error" in values
    ]
