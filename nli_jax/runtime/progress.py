"""Shows progress bars on standard error."""

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm

_hidden = False


def hide_progress_bars() -> None:
    global _hidden
    _hidden = True


def progress_bar(description: str, unit: str, **options: Any) -> "tqdm":
    """Returns a tqdm bar that redraws rarely if standard error is a log, which keeps each frame."""
    from tqdm import tqdm

    interval = 0.2 if sys.stderr.isatty() else 30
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
