"""Shows progress bars on standard error."""

import contextlib
import contextvars
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm

_hidden = False
_tracked: contextvars.ContextVar["tqdm | None"] = contextvars.ContextVar("tracked", default=None)
_DELAY_SECONDS = 2


def _is_watched() -> bool:
    """Says whether standard error is a terminal or a notebook's cell, and not a log."""
    return sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")


def hide_progress_bars() -> None:
    global _hidden
    _hidden = True


def progress_bar(description: str, unit: str, **options: Any) -> "tqdm":
    """Returns a tqdm bar that redraws rarely if standard error is a log, which keeps each frame."""
    from tqdm import tqdm

    interval = 0.2 if _is_watched() else 30
    return tqdm(
        desc=description,
        unit=unit,
        mininterval=interval,
        maxinterval=2 * interval,
        miniters=1,
        smoothing=0.02,
        dynamic_ncols=True,
        disable=_hidden,
        **options,
    )


@contextlib.contextmanager
def tracking(total: int | None, unit: str = "pair") -> Iterator[None]:
    """Shows a bar that `advance` moves, if the block takes long and someone is watching."""
    if not _is_watched():
        yield
        return
    with progress_bar("predict", unit, total=total, delay=_DELAY_SECONDS, leave=False) as bar:
        token = _tracked.set(bar)
        try:
            yield
        finally:
            _tracked.reset(token)


def advance(count: int, unit: str = "pair") -> None:
    """Moves the bar of the enclosing `tracking` block, if there is one and it counts `unit`."""
    if (bar := _tracked.get()) is not None and bar.unit == unit:
        bar.update(min(count, bar.total - bar.n) if bar.total else count)
