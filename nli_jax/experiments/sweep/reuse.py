"""Decides whether a record or a finished workdir stands for a run that a sweep asks for."""

from pathlib import Path

from nli_jax.config import config_names
from nli_jax.data.digests import is_current, split_digests
from nli_jax.experiments import evaluations, records
from nli_jax.experiments.identity import all_settings, differences, identity
from nli_jax.experiments.records import Record
from nli_jax.experiments.sweep.plan import Run
from nli_jax.runtime.workdir_paths import WorkdirPaths
from nli_jax.training.start_digests import changed_fields
from nli_jax.training.workdir.start import read_start
from parser_port.io.storage import read_json, read_versioned


def record_file(run: Run, folder: Path | None) -> Path | None:
    """Returns the file in `folder` that has the run's record, or else a free one.

    A search's trial is not recorded.
    """
    if folder is None or run.trial:
        return None
    files = (folder / name for name in records.record_names(run.source, run.config.to_dict()))
    return next(file for file in files if not file.exists() or _is_of(run, _read(file)))


def _read(file: Path) -> Record:
    return read_versioned(file, records.FORMAT_VERSION)


def _is_of(run: Run, record: Record) -> bool:
    """Says whether a record has the run's settings, data and starting weights, if it says."""
    same_workdir = record.get("workdir") == run.name
    if "all_settings" not in record and run.config_name not in config_names() and not same_workdir:
        return False
    digests = split_digests(run.data)
    wanted = {
        "all_settings": all_settings(run.config.to_dict()),
        "start_digests": run.start_digests() if record.get("start_digests") else {},
        # A run whose test file has changed is scored again, and stays the same run.
        "data_digests": {s: own for s, own in digests.items() if s != "test" or not same_workdir},
    }
    return not differences(identity(wanted), identity(record))


def finished_record(run: Run, workdir: WorkdirPaths, file: Path | None) -> Record | None:
    """Returns the record in `file`, if it is this run's, is up to date, and has every score."""
    if not file or not file.exists():
        return None
    record, names = _read(file), evaluations.evaluation_names(run.evaluate)
    for source, name in names.items():
        scores = record["evaluations"].get(name)
        if scores is None or not evaluations.is_of(scores, source):
            return None
        if workdir.results.exists() and "outcomes" not in scores:  # They cost little to add.
            return None
    is_stale = records.is_outdated(record, workdir) or not is_current(
        record, split_digests(run.data)
    )
    return (
        record
        if record.get("workdir") == run.name and _is_of(run, record) and not is_stale
        else None
    )


def is_trained(run: Run, workdir: WorkdirPaths) -> bool:
    """Says whether the workdir has results from the run's present data, weights and code."""
    if not workdir.results.exists():
        return False
    began_from = read_start(workdir).digests
    changed = began_from and changed_fields(began_from, run.start_digests())
    return not changed and is_current(read_json(workdir.results), split_digests(run.data))
