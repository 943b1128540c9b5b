"""Reads and writes a workdir's `start.json`, which records the inputs that a run began with."""

from typing import NamedTuple

from nli_jax.runtime.workdir_paths import WorkdirPaths
from parser_port.io.storage import read_versioned, write_versioned

FORMAT_VERSION = 1


class Start(NamedTuple):
    """Holds the hashes of a run's starting weights and code, and its `DataSettings.dev_by_row`."""

    digests: dict[str, str]
    dev_by_row: bool


def read_start(workdir: WorkdirPaths) -> Start:
    """Reads `start.json`. A run from release a9703d9 or earlier has none, and gets no hashes."""
    if not workdir.start.exists():
        return Start({}, dev_by_row=True)
    saved = read_versioned(workdir.start, FORMAT_VERSION)
    return Start(saved["digests"], saved["dev_by_row"])


def write_start(workdir: WorkdirPaths, start: Start) -> None:
    write_versioned(workdir.start, FORMAT_VERSION, start._asdict())
