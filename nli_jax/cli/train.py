"""Trains and evaluates the model of a config. Running the same line again resumes the run."""

import argparse
import copy
import json
import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from nli_jax.cli import flags
from nli_jax.runtime import cards
from nli_jax.runtime.process_settings import keep_to_this_host, prepare_process
from parser_port.errors import InputError

if TYPE_CHECKING:
    from ml_collections import ConfigDict

_QUICKSTART = "quickstart"


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", metavar="NAME|FILE", help="what to train, such as da_sa or configs/bert_lf.py")
    add("--workdir", metavar="DIR|URL", help="where the run is saved; default: runs/CONFIG-HASH")
    # A sweep passes `--seed_in SEED WORKDIR` several times, to train seeds in one process.
    add("--seed_in", nargs=2, action="append", default=[], help=argparse.SUPPRESS)
    group = parser.add_argument_group("checking and preparing a run, without training")
    either, add = group.add_mutually_exclusive_group().add_argument, group.add_argument
    text = "check the config, data and workdir, and print the steps, shapes and memory needed"
    either("--dry-run", dest="plan_only", action="store_true", help=text)
    text = "download what the run needs, and fill the word vector and syntax caches"
    either("--prepare", action="store_true", help=text)
    add("--devices", type=flags.count, metavar="N", help="plan --dry-run for N GPUs or TPU cores")
    text = "compile the step of --dry-run for this GPU model, which need not be present"
    add("--card", choices=cards.CARDS, help=text)
    add = parser.add_argument_group("training on several hosts (run this on each)").add_argument
    add("--distributed", action="store_true", help="detect the hosts of a TPU pod or a Slurm job")
    add("--coordinator", metavar="HOST:PORT", help="process 0's address, to join hosts by hand")
    add("--num_processes", type=int, metavar="N", help="the number of processes on all hosts")
    add("--process_id", type=int, metavar="I", help="this process's index, from 0")


def misplaced_flags(arguments: Namespace) -> str | None:
    """Returns an error message if training flags conflict with each other or with the command."""
    command = arguments.command
    if command is None and arguments.config is None:
        return "give --config to train, or a command; --help lists them"
    if command == "train":
        return "train must be the first word"
    stray_overrides = arguments.overrides and command != "sweep"
    if command and (stray_overrides or arguments.config or arguments.workdir):
        return f"--config and --workdir are for training, not for {command}"
    if command and (arguments.distributed or arguments.coordinator):
        return f"several hosts are for training, not for {command}"
    if command and (arguments.plan_only or arguments.prepare):
        return f"--dry-run and --prepare before {command} are for training"
    if arguments.devices and not arguments.plan_only:
        return "--devices is for --dry-run. Training uses all devices that it can see"
    if arguments.card and not arguments.plan_only:
        return "--card is for --dry-run. Training compiles for the devices that it can see"
    return None


def run(arguments: Namespace) -> None:
    # --dry-run and --prepare stay on this host, even beside the flags for several hosts.
    trains = not (arguments.plan_only or arguments.prepare)
    if not (trains and (arguments.distributed or arguments.coordinator)):
        keep_to_this_host()
    if arguments.card:  # Programs for an absent GPU are not autotuned, so they must not be cached.
        cards.prepare_compiler()
    else:
        prepare_process()
    from nli_jax.config import get_config, override

    config = get_config(arguments.config)
    for field, text in arguments.overrides.items():
        override(config, field, text)
    if trains:
        _join_hosts(arguments)
    from nli_jax.runtime import hosts
    from nli_jax.training.dry_run import dry_run
    from nli_jax.training.run import fill_caches, train_and_evaluate

    workdir = arguments.workdir or _default_workdir(Path(arguments.config).stem, config)
    if arguments.seed_in:
        return _train_seeds(config, arguments.seed_in)
    if arguments.plan_only:
        results = dry_run(config, workdir, arguments.devices, arguments.card)
    elif arguments.prepare:
        results = fill_caches(config, workdir)
    else:
        results = train_and_evaluate(config, workdir)
    if hosts.is_process_zero():
        print(json.dumps({**results, "workdir": str(workdir)}))


def _default_workdir(name: str, config: "ConfigDict") -> Path:
    """Returns `runs/CONFIG-HASH`, or `runs/quickstart` for the unchanged quickstart config.

    A quickstart run that already exists under its hashed name keeps that name.
    """
    from nli_jax.config import get_config
    from nli_jax.training.workdir.folder import default_workdir, workdir_to_resume

    workdir = workdir_to_resume(name, config)
    is_quickstart = workdir == default_workdir(_QUICKSTART, get_config(_QUICKSTART))
    return workdir.with_name(_QUICKSTART) if is_quickstart and not workdir.exists() else workdir


def _join_hosts(arguments: Namespace) -> None:
    from nli_jax.runtime import hosts
    from nli_jax.runtime.progress import hide_progress_bars

    hosts.join(
        arguments.distributed, arguments.coordinator, arguments.num_processes, arguments.process_id
    )
    if not hosts.is_process_zero():
        logging.getLogger("nli_jax").setLevel(logging.ERROR)
        hide_progress_bars()


def _train_seeds(config: "ConfigDict", seeds_and_workdirs: list[tuple[str, str]]) -> None:
    from nli_jax.config import override
    from nli_jax.training.run import train_together

    runs = []
    for seed, workdir in seeds_and_workdirs:
        seeded = copy.deepcopy(config)
        override(seeded, "seed", seed)
        runs.append((seeded, workdir))
    outcomes = zip(seeds_and_workdirs, train_together(runs), strict=True)
    if errors := [f"Seed {seed}: {e}" for (seed, _), e in outcomes if isinstance(e, InputError)]:
        raise InputError(" ".join(errors))
