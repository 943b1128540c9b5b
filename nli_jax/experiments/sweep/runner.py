"""Carries out a sweep. Each run keeps its own state, so any number of sweeps can share folders."""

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

from nli_jax.evaluation.caveats import announce
from nli_jax.experiments import evaluations, provenance, records
from nli_jax.experiments.identity import all_settings
from nli_jax.experiments.records import Record
from nli_jax.experiments.sweep import search
from nli_jax.experiments.sweep.plan import (
    Request,
    Run,
    distinct,
    plan,
    rows_of_seeds,
    training_words,
)
from nli_jax.experiments.sweep.processes import Exit, Processes
from nli_jax.experiments.sweep.reuse import finished_record, is_trained, record_file
from nli_jax.runtime.workdir_paths import WorkdirPaths
from parser_port.errors import InputError
from parser_port.io.storage import read_json, read_versioned, write_versioned

logger = logging.getLogger(__name__)
_POLL_SECONDS = 0.2
_Outcome = Record | Exception | None


class Options(NamedTuple):
    """How a sweep is run and recorded. Each field is the flag of that name."""

    jobs: int
    together: bool
    dry_run: bool
    runs: Path
    record: Path | None
    note: str
    commit: str | None


def sweep(request: Request, options: Options) -> None:
    if options.jobs > 1 and _would_use_tpu():
        raise InputError(
            "A TPU belongs to one process at a time, so --jobs must be 1. Use --together to "
            "train a row's seeds at once, or JAX_PLATFORMS=cpu to leave the TPU alone."
        )
    runs, seeds = plan(request)
    runner = _Runner(options)
    with runner.processes.passing_signals():
        if request.search is not None:
            distinct([runs[0].changed(seed) for seed in seeds])  # Refuses a bad seed now.
            runs = _chosen_on_dev([run.changed(seeds[0]) for run in runs], runner, request)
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
    """Whether the runs would use a TPU, going by what is installed.

    Asking JAX would take the TPU from this process's children.
    """
    allowed = "tpu" in (os.environ.get("JAX_PLATFORMS") or "tpu")
    return allowed and importlib.util.find_spec("libtpu") is not None


def _chosen_on_dev(runs: Sequence[Run], runner: "_Runner", request: Request) -> list[Run]:
    searches = [search.trials(run, request.search or 0, request.search_seed) for run in runs]
    done = runner.finish(distinct([t for trials in searches for t in trials]))
    chosen = []
    for run, trials in zip(runs, searches, strict=True):
        finished = [trial for trial in trials if trial.name in done]
        if finished and not runner.processes.stop_signal:
            best = max(finished, key=lambda trial: done[trial.name]["dev"]["accuracy"])
            words = shlex.join(training_words(best.source, best.overrides))
            logger.info("Best on dev of %d trial(s): %s", len(finished), words)
            how = {"trials": len(finished), "seed": request.search_seed}
            chosen.append(best.changed({}, evaluate=run.evaluate, trial=False, search=how))
    return chosen


class _Runner:
    def __init__(self, options: Options):
        self.options = options
        self.processes = Processes(parallel=options.jobs > 1)
        self.failed: list[str] = []
        self._filing = threading.Lock()
        self._conditions = {
            "commit": options.commit or provenance.code_version(),
            "host": provenance.host(),
        }

    def finish(self, runs: Sequence[Run]) -> dict[str, Record]:
        """The records of the runs that did finish, by name. Trials show and file no test score."""
        done = {}
        groups = rows_of_seeds(runs) if self.options.together else [[run] for run in runs]
        with futures.ThreadPoolExecutor(self.options.jobs) as pool:
            pending = {pool.submit(self._outcomes, group): group for group in groups}
            try:
                while pending:
                    # With a timeout, since only this thread can handle a signal that another took.
                    ended = futures.wait(pending, _POLL_SECONDS, futures.FIRST_COMPLETED).done
                    for future in [future for future in pending if future in ended]:
                        for run, outcome in zip(pending.pop(future), future.result(), strict=True):
                            if record := self._announce(run, outcome):
                                done[run.name] = record
            finally:
                pool.shutdown(cancel_futures=True)
        return done

    def _outcomes(self, group: Sequence[Run]) -> list[_Outcome]:
        if self.options.dry_run:
            return [_outcome(self._preview, run) for run in group]
        wanted = [run for run in group if len(group) > 1 and not _outcome(self._filed, run)]
        errors = self._train_together(wanted)
        return [errors.get(run.name) or _outcome(self._finish, run) for run in group]

    def _announce(self, run: Run, record: _Outcome) -> Record | None:
        if isinstance(record, Exception):
            if not self.processes.stop_signal:
                logger.warning("%s failed: %s", run.name, record)
                self.failed.append(run.name)
            return None
        if self.options.dry_run:
            words = shlex.join(["python", "main.py", *self._training_words(run)])
            scored = f"  # then {', '.join(run.evaluate)}" if run.evaluate else ""
            print(f"# finished: {words}" if record else words + scored)
        elif record:
            scored_on = {"dev": record["dev"]} if run.trial else record | record["evaluations"]
            line = {key: record[key] for key in ("config", "settings", "seed")}
            for name, scores in scored_on.items():
                if isinstance(scores, dict) and "accuracy" in scores:
                    line[name] = scores["accuracy"]
                    announce(scores, f"{name} of {run.name}")
            print(json.dumps(line | {"workdir": str(self._workdir(run).path)}), flush=True)
        return record

    def _workdir(self, run: Run) -> WorkdirPaths:
        return WorkdirPaths(self.options.runs / run.name)

    def _training_words(self, run: Run) -> list[str]:
        return [*training_words(run.source, run.overrides), f"--workdir={self._workdir(run).path}"]

    def _filed(self, run: Run) -> Record | None:
        """Returns the run's record from `--record`, if it leaves nothing to do."""
        return finished_record(run, self._workdir(run), record_file(run, self.options.record))

    def _preview(self, run: Run) -> Record | None:
        workdir = self._workdir(run)
        return self._filed(run) or finished_record(run, workdir, workdir.record)

    def _finish(self, run: Run) -> Record | None:
        if record := self._filed(run):
            if "all_settings" not in record:  # Its workdir's name shows that they are this run's.
                record["all_settings"] = all_settings(run.config.to_dict())
                self._file(run, record)
            return record
        while not self.processes.stop_signal:
            try:
                with self._lock(run):
                    return self._complete(run, self._workdir(run))
            except filelock.Timeout:  # Another sweep is on this run; its result will serve.
                continue
        return None

    def _lock(self, run: Run) -> filelock.BaseFileLock:
        self._workdir(run).path.mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(self._workdir(run).sweep_lock, timeout=_POLL_SECONDS)

    def _is_trained(self, run: Run) -> bool:
        return is_trained(run, self._workdir(run))

    def _train_together(self, wanted: Sequence[Run]) -> dict[str, _Outcome]:
        """The errors by name. A run that cannot be locked is left for `_finish`."""
        with contextlib.ExitStack() as locks:
            runs = []
            for run in wanted:
                with contextlib.suppress(OSError):
                    locks.enter_context(self._lock(run))
                    runs += [] if self._is_trained(run) else [run]
            if not runs or self.processes.stop_signal:
                return {}
            error = _outcome(self._train, runs)
            return {run.name: error for run in runs if not self._is_trained(run)}

    def _complete(self, run: Run, workdir: WorkdirPaths) -> Record:
        if not self._is_trained(run):
            self._train([run])
        try:
            for source, name in evaluations.evaluation_names(run.evaluate).items():
                if not evaluations.is_scored(workdir, name, source):
                    logger.info("Scoring %s on %s.", run.name, source)
                    evaluations.keep_evaluation(workdir, name, source, self._score(run, source))
        finally:  # A set that cannot be scored must not cost the run its record.
            record = self._write_record(run, workdir)
        return record

    def _score(self, run: Run, source: str) -> Record:
        workdir = self._workdir(run)
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "scores.json")
            words = [f"--model={workdir.path}", f"--data={source}", f"--output={output}"]
            # A config file may register its model.
            words += [
                "--outcomes",
                *[f"--import={run.source}"] * Path(run.source).expanduser().is_file(),
            ]
            _check(self.processes.run(["evaluate", *words], workdir.sweep_log), workdir)
            return read_json(output)

    def _train(self, runs: Sequence[Run]) -> None:
        first, *others = workdirs = list(map(self._workdir, runs))
        words = self._training_words(runs[0])
        for run, workdir in zip(runs, workdirs, strict=True):
            logger.info("Training %s; its log is %s.", run.name, first.sweep_log)
            words += ["--seed_in", str(run.config.seed), str(workdir.path)] if others else []
        for workdir in others:
            with workdir.sweep_log.open("a", encoding="utf-8") as log:
                log.write(
                    f"Trained together with {first.path.name}: see its {first.sweep_log.name}.\n"
                )
        ended = self.processes.run(words, first.sweep_log)
        attempt = self._conditions | ended._asdict() | {"jobs": self.options.jobs * len(runs)}
        for workdir in workdirs:
            if workdir.config.exists():  # Else it never began, and bought nothing.
                with workdir.attempts.open("a", encoding="utf-8") as attempts:
                    attempts.write(json.dumps(attempt) + "\n")
        _check(ended, first)

    def _write_record(self, run: Run, workdir: WorkdirPaths) -> Record:
        own = workdir.record
        record = read_versioned(own, records.FORMAT_VERSION) if own.exists() else {}
        only_a_trial = run.trial and (not record or "trial" in record)
        record.pop("trial", None)
        record |= records.describe_run(workdir, run.source)
        marks = {"note": self.options.note, "search": run.search, "trial": only_a_trial}
        record |= {key: value for key, value in marks.items() if value}
        write_versioned(own, records.FORMAT_VERSION, record)
        self._file(run, record)
        return record

    def _file(self, run: Run, record: Record) -> None:
        with self._filing:  # Or two runs could take the same free name.
            if file := record_file(run, self.options.record):
                write_versioned(file, records.FORMAT_VERSION, record)


def _outcome(work: Callable[..., Record | None], *arguments: object) -> _Outcome:
    try:
        return work(*arguments)
    except (InputError, OSError) as error:
        return error


def _check(ended: Exit, workdir: WorkdirPaths) -> None:
    if ended.status < 0:
        raise InputError(f"it was ended by signal {-ended.status}.")
    if ended.status:
        lines = workdir.sweep_log.read_text(encoding="utf-8", errors="replace").strip().splitlines()
        raise InputError(lines[-1] if lines else f"its exit status was {ended.status}.")
