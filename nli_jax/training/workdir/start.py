"""A workdir's `start.json`, which holds what its run started from beyond its config."""

from typing import NamedTuple

from nli_jax.runtime.workdir_paths import WorkdirPaths
from parser_port.io.storage import read_versioned, write_versioned

FORMAT_VERSION = 1


class Start(NamedTuple):
    """The hashes that `start_digests` gave, and `DataSettings.dev_by_row`."""

    digests: dict[str, str]
    dev_by_row: bool


def read_start(workdir: WorkdirPaths) -> Start:
    """Reads how a begun run started. One that a9703d9 or an earlier release began has no file."""
    if not workdir.start.exists():
        return Start({}, dev_by_row=True)
    saved = read_versioned(workdir.start, FORMAT_VERSION)
    return Start(saved["digests"], saved["dev_by_row"])


def write_start(workdir: WorkdirPaths, start: Start) -> None:
    write_versioned(workdir.start, FORMAT_VERSION, start._asdict())
