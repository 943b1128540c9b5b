"""Decides whether a sweep can reuse a record or a finished workdir instead of training."""

from pathlib import Path

from nli_jax.config import config_names
from nli_jax.data.digests import is_current, split_digests
from nli_jax.experiments import evaluations, records
from nli_jax.experiments.identity import all_settings, differences, identity
from nli_jax.experiments.records import Record, read_record
from nli_jax.experiments.sweep.plan import Run
from nli_jax.runtime.workdir_paths import WorkdirPaths
from nli_jax.training.start_digests import changed_fields
from nli_jax.training.workdir.start import read_start
from parser_port.io.storage import read_json


def record_file(run: Run, folder: Path | None) -> Path | None:
    """Returns the file in `folder` with the run's record, or a free name. Trials get None."""
    if folder is None or run.trial:
        return None
    files = (folder / name for name in records.record_names(run.source, run.config.to_dict()))
    return next(file for file in files if not file.exists() or _describes(run, read_record(file)))


def _describes(run: Run, record: Record) -> bool:
    """Returns whether the settings, data and starting weights that a record lists are the run's."""
    same_workdir = record.get("workdir") == run.name
    if "all_settings" not in record and run.config_name not in config_names() and not same_workdir:
        return False
    digests = split_digests(run.data)
    wanted = {
        "all_settings": all_settings(run.config.to_dict()),
        "start_digests": run.start_digests() if record.get("start_digests") else {},
        # A run whose test file has changed is scored again, and stays the same run.
        "data_digests": {s: d for s, d in digests.items() if s != "test" or not same_workdir},
    }
    return not differences(identity(wanted), identity(record))


def finished_record(run: Run, workdir: WorkdirPaths, file: Path | None) -> Record | None:
    """Returns the record in `file` if it is this run's, is up to date, and has every score."""
    if not file or not file.exists():
        return None
    record, names = read_record(file), evaluations.evaluation_names(run.evaluate)
    for source, name in names.items():
        scores = record["evaluations"].get(name)
        if scores is None or not evaluations.matches_source(scores, source):
            return None
        if workdir.results.exists() and "predictions" not in scores:  # They are cheap to add.
            return None
    if records.is_outdated(record, workdir) or not is_current(record, split_digests(run.data)):
        return None
    return record if record.get("workdir") == run.name and _describes(run, record) else None


def is_trained(run: Run, workdir: WorkdirPaths) -> bool:
    """Returns whether the workdir has results from the run's current data, weights and code."""
    if not workdir.results.exists():
        return False
    saved = read_start(workdir).digests
    changed = saved and changed_fields(saved, run.start_digests())
    return not changed and is_current(read_json(workdir.results), split_digests(run.data))
