"""A finished run's `results.json` and predictions. A file that we did not write is never lost."""

import filecmp
import itertools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nli_jax.runtime.file_digests import file_digest
from nli_jax.training.workdir.folder import Workdir
from parser_port.io.storage import atomic_folder, move_files, read_json, write_json

logger = logging.getLogger(__name__)
WRITTEN = "prediction_digests"


def discard_results(workdir: Workdir) -> None:
    """Removes the results, and those of their predictions that are still as written."""
    if not workdir.results.exists():
        return
    written = read_json(workdir.results).get(WRITTEN, {})
    workdir.results.unlink()
    for path in workdir.predictions.glob("*"):
        if path.name in written and written[path.name] == file_digest(path):
            path.unlink()


def write_results(workdir: Workdir, score: Callable[[Path], dict[str, Any]]) -> None:
    """Writes `results.json` and the predictions.

    `score` gives the results, and writes predictions into the folder that it is given.
    """
    with atomic_folder(scratch := workdir.scratch(workdir.predictions)) as folder:
        results = score(folder)
    written = {path.name: file_digest(path) for path in sorted(scratch.iterdir())}
    for name in written:
        there = workdir.predictions / name
        if there.exists() and not filecmp.cmp(there, scratch / name, shallow=False):
            free = (there.with_name(f"{name}.{number}") for number in itertools.count(1))
            kept = there.rename(next(path for path in free if not path.exists()))
            logger.warning("%s may be yours, so it is kept as %s.", there, kept.name)
    move_files(scratch, workdir.predictions)
    write_json(workdir.results, results | {WRITTEN: written})
