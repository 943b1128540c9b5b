"""Runs a sweep. All state is in the runs' workdirs, so several sweeps can share folders."""

import contextlib
import importlib.util
import json
import logging
import os
import shlex
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent import futures
from pathlib import Path
from typing import NamedTuple

import filelock

from nli_jax.evaluation.caveats import warn_about_caveats
from nli_jax.experiments import evaluations, provenance, records
from nli_jax.experiments.identity import all_settings
from nli_jax.experiments.records import Record
from nli_jax.experiments.sweep import search
from nli_jax.experiments.sweep.plan import (
    Request,
    Run,
    distinct,
    group_seeds,
    plan,
    training_arguments,
)
from nli_jax.experiments.sweep.processes import Exit, Processes
from nli_jax.experiments.sweep.reuse import finished_record, is_trained, record_file
from nli_jax.runtime.workdir_paths import WorkdirPaths
from parser_port.errors import InputError
from parser_port.io.storage import read_json, write_versioned

logger = logging.getLogger(__name__)
_POLL_SECONDS = 0.2
_Result = Record | Exception | None


class Options(NamedTuple):
    """Holds how a sweep is run and recorded. Each field is the flag of the same name."""

    jobs: int
    together: bool
    dry_run: bool
    runs: Path
    record: Path | None
    note: str
    commit: str | None


def sweep(request: Request, options: Options) -> None:
    """Trains, scores and records every requested run. Raises InputError if any run failed."""
    if options.jobs > 1 and _would_use_tpu():
        raise InputError(
            "A TPU belongs to one process at a time, so --jobs must be 1. Use --together to "
            "train a run's seeds at once, or JAX_PLATFORMS=cpu to leave the TPU alone."
        )
    runs, seeds = plan(request)
    runner = _Runner(options)
    with runner.processes.forwarding_signals():
        if request.search is not None:
            distinct([runs[0].changed(seed) for seed in seeds])  # Refuses a bad seed now.
            runs = _search([run.changed(seeds[0]) for run in runs], runner, request)
        # Seed by seed, so that an unfinished sweep has every row.
        runner.finish(distinct([run.changed(seed) for seed in seeds for run in runs]))
    if number := runner.processes.stop_signal:
        logger.info("Stopped. The same command resumes.")
        sys.exit(128 + number)
    if runner.failed:
        logs = [f"  {WorkdirPaths(options.runs / name).sweep_log}" for name in runner.failed]
        heading = f"{len(logs)} run(s) failed; the same command tries them again. Their logs:"
        raise InputError("\n".join([heading, *logs]))


def _would_use_tpu() -> bool:
    """Guesses from the installed packages whether the runs would use a TPU.

    Asking JAX would take the TPU away from this process's children.
    """
    allowed = "tpu" in (os.environ.get("JAX_PLATFORMS") or "tpu")
    return allowed and importlib.util.find_spec("libtpu") is not None


def _search(runs: Sequence[Run], runner: "_Runner", request: Request) -> list[Run]:
    """Runs a random search for each run, and returns the settings that did best on dev."""
    searches = [search.trials(run, request.search or 0, request.search_seed) for run in runs]
    done = runner.finish(distinct([t for trials in searches for t in trials]))
    chosen = []
    for run, trials in zip(runs, searches, strict=True):
        finished = [trial for trial in trials if trial.name in done]
        if finished and not runner.processes.stop_signal:
            best = max(finished, key=lambda trial: done[trial.name]["dev"]["accuracy"])
            arguments = shlex.join(training_arguments(best.source, best.overrides))
            logger.info("Best on dev of %d trial(s): %s", len(finished), arguments)
            how = {"trials": len(finished), "seed": request.search_seed}
            chosen.append(best.changed({}, evaluate=run.evaluate, trial=False, search=how))
    return chosen


class _Runner:
    """Trains runs in child processes, then scores them and writes their records."""

    def __init__(self, options: Options):
        self.options = options
        self.processes = Processes(parallel=options.jobs > 1)
        self.failed: list[str] = []
        self._record_lock = threading.Lock()
        self._conditions = {
            "commit": options.commit or provenance.code_version(),
            "host": provenance.host(),
        }

    def finish(self, runs: Sequence[Run]) -> dict[str, Record]:
        """Completes the runs, and returns the records of those that succeeded, by run name."""
        done = {}
        groups = group_seeds(runs) if self.options.together else [[run] for run in runs]
        with futures.ThreadPoolExecutor(self.options.jobs) as pool:
            pending = {pool.submit(self._run_group, group): group for group in groups}
            try:
                while pending:
                    # With a timeout, since only this thread can handle a signal that another took.
                    ended = futures.wait(pending, _POLL_SECONDS, futures.FIRST_COMPLETED).done
                    for future in [future for future in pending if future in ended]:
                        for run, result in zip(pending.pop(future), future.result(), strict=True):
                            if record := self._print_result(run, result):
                                done[run.name] = record
            finally:
                pool.shutdown(cancel_futures=True)
        return done

    def _run_group(self, group: Sequence[Run]) -> list[_Result]:
        if self.options.dry_run:
            return [_result_or_error(self._preview, run) for run in group]
        wanted = [
            run for run in group if len(group) > 1 and not _result_or_error(self._saved_record, run)
        ]
        errors = self._train_together(wanted)
        return [errors.get(run.name) or _result_or_error(self._finish, run) for run in group]

    def _print_result(self, run: Run, record: _Result) -> Record | None:
        """Prints a run's accuracies, or its failure. A search trial shows only its dev score."""
        if isinstance(record, Exception):
            if not self.processes.stop_signal:
                logger.warning("%s failed: %s", run.name, record)
                self.failed.append(run.name)
            return None
        if self.options.dry_run:
            arguments = shlex.join(["python", "main.py", *self._training_arguments(run)])
            scored = f"  # then {', '.join(run.evaluate)}" if run.evaluate else ""
            print(f"# finished: {arguments}" if record else arguments + scored)
        elif record:
            scored_on = {"dev": record["dev"]} if run.trial else record | record["evaluations"]
            line = {key: record[key] for key in ("config", "settings", "seed")}
            for name, scores in scored_on.items():
                if isinstance(scores, dict) and "accuracy" in scores:
                    line[name] = scores["accuracy"]
                    warn_about_caveats(scores, f"{name} of {run.name}")
            print(json.dumps(line | {"workdir": str(self._workdir(run).path)}), flush=True)
        return record

    def _workdir(self, run: Run) -> WorkdirPaths:
        return WorkdirPaths(self.options.runs / run.name)

    def _training_arguments(self, run: Run) -> list[str]:
        return [
            *training_arguments(run.source, run.overrides),
            f"--workdir={self._workdir(run).path}",
        ]

    def _saved_record(self, run: Run) -> Record | None:
        """Returns the run's record from the `--record` folder, if nothing is left to do."""
        return finished_record(run, self._workdir(run), record_file(run, self.options.record))

    def _preview(self, run: Run) -> Record | None:
        workdir = self._workdir(run)
        return self._saved_record(run) or finished_record(run, workdir, workdir.record)

    def _finish(self, run: Run) -> Record | None:
        """Returns a run's record, after any training that it needs, or None after a stop signal."""
        if record := self._saved_record(run):
            if "all_settings" not in record:  # Its workdir's name shows that they are this run's.
                record["all_settings"] = all_settings(run.config.to_dict())
                self._save_record(run, record)
            return record
        while not self.processes.stop_signal:
            try:
                with self._lock(run):
                    return self._complete(run, self._workdir(run))
            except filelock.Timeout:  # Another sweep is on this run; wait for its result.
                continue
        return None

    def _lock(self, run: Run) -> filelock.BaseFileLock:
        self._workdir(run).path.mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(self._workdir(run).sweep_lock, timeout=_POLL_SECONDS)

    def _train_together(self, wanted: Sequence[Run]) -> dict[str, _Result]:
        """Trains the seeds in one process, and returns the error of each that failed, by name.

        A run that another sweep has locked is left for `_finish`.
        """
        with contextlib.ExitStack() as locks:
            runs = []
            for run in wanted:
                with contextlib.suppress(OSError):
                    locks.enter_context(self._lock(run))
                    if not is_trained(run, self._workdir(run)):
                        runs.append(run)
            if not runs or self.processes.stop_signal:
                return {}
            error = _result_or_error(self._train, runs)
            return {run.name: error for run in runs if not is_trained(run, self._workdir(run))}

    def _complete(self, run: Run, workdir: WorkdirPaths) -> Record:
        if not is_trained(run, workdir):
            self._train([run])
        try:
            for source, name in evaluations.evaluation_names(run.evaluate).items():
                if not evaluations.is_scored(workdir, name, source):
                    logger.info("Scoring %s on %s.", run.name, source)
                    evaluations.save_evaluation(workdir, name, source, self._score(run, source))
        finally:  # A set that cannot be scored must not cost the run its record.
            record = self._write_record(run, workdir)
        return record

    def _score(self, run: Run, source: str) -> Record:
        """Runs `evaluate` on the run's model in a child process, and returns the scores."""
        workdir = self._workdir(run)
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "scores.json")
            arguments = [f"--model={workdir.path}", f"--data={source}", f"--output={output}"]
            if Path(run.source).expanduser().is_file():  # A config file may register a model.
                arguments.append(f"--import={run.source}")
            _require_success(
                self.processes.run(["evaluate", "--packed", *arguments], workdir.sweep_log), workdir
            )
            return read_json(output)

    def _train(self, runs: Sequence[Run]) -> None:
        first, *others = workdirs = list(map(self._workdir, runs))
        arguments = self._training_arguments(runs[0])
        for run, workdir in zip(runs, workdirs, strict=True):
            logger.info("Training %s; its log is %s.", run.name, first.sweep_log)
            arguments += ["--seed_in", str(run.config.seed), str(workdir.path)] if others else []
        for workdir in others:
            with workdir.sweep_log.open("a", encoding="utf-8") as log:
                log.write(
                    f"Trained together with {first.path.name}: see its {first.sweep_log.name}.\n"
                )
        ended = self.processes.run(arguments, first.sweep_log)
        attempt = self._conditions | ended._asdict() | {"jobs": self.options.jobs * len(runs)}
        for workdir in workdirs:
            if workdir.config.exists():  # Otherwise training never started.
                with workdir.attempts.open("a", encoding="utf-8") as attempts:
                    attempts.write(json.dumps(attempt) + "\n")
        _require_success(ended, first)

    def _write_record(self, run: Run, workdir: WorkdirPaths) -> Record:
        record = records.read_record(workdir.record) if workdir.record.exists() else {}
        only_a_trial = run.trial and (not record or "trial" in record)
        record.pop("trial", None)
        record |= records.describe_run(workdir, run.source)
        marks = {"note": self.options.note, "search": run.search, "trial": only_a_trial}
        record |= {key: value for key, value in marks.items() if value}
        write_versioned(workdir.record, records.FORMAT_VERSION, record)
        self._save_record(run, record)
        return record

    def _save_record(self, run: Run, record: Record) -> None:
        with self._record_lock:  # Or two runs could take the same free name.
            if file := record_file(run, self.options.record):
                write_versioned(file, records.FORMAT_VERSION, record)


def _result_or_error(work: Callable[..., Record | None], *arguments: object) -> _Result:
    try:
        return work(*arguments)
    except (InputError, OSError) as error:
        return error


def _require_success(ended: Exit, workdir: WorkdirPaths) -> None:
    """Raises InputError with the last line of the run's log if its process failed."""
    if ended.status < 0:
        raise InputError(f"it was ended by signal {-ended.status}.")
    if ended.status:
        lines = workdir.sweep_log.read_text(encoding="utf-8", errors="replace").strip().splitlines()
        raise InputError(lines[-1] if lines else f"its exit status was {ended.status}.")
