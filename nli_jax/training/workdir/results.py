"""Writes a finished run's `results.json` and predictions, without losing a user's files."""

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
PREDICTION_DIGESTS = (
    "prediction_digests"  # The key in results.json for the prediction files' hashes.
)


def discard_results(workdir: Workdir) -> None:
    """Deletes `results.json`, and the prediction files that nobody has edited since."""
    if not workdir.results.exists():
        return
    written = read_json(workdir.results).get(PREDICTION_DIGESTS, {})
    workdir.results.unlink()
    for path in workdir.predictions.glob("*"):
        if path.name in written and written[path.name] == file_digest(path):
            path.unlink()


def write_results(workdir: Workdir, score: Callable[[Path], dict[str, Any]]) -> None:
    """Writes `results.json` and the predictions. A different file in the way is renamed.

    `score(folder)` must write prediction files into `folder` and return the results.
    """
    with atomic_folder(scratch := workdir.scratch(workdir.predictions)) as folder:
        results = score(folder)
    written = {path.name: file_digest(path) for path in sorted(scratch.iterdir())}
    for name in written:
        target = workdir.predictions / name
        if target.exists() and not filecmp.cmp(target, scratch / name, shallow=False):
            free = (target.with_name(f"{name}.{number}") for number in itertools.count(1))
            kept = target.rename(next(path for path in free if not path.exists()))
            logger.warning("%s may be yours, so it is kept as %s.", target, kept.name)
    move_files(scratch, workdir.predictions)
    write_json(workdir.results, results | {PREDICTION_DIGESTS: written})
