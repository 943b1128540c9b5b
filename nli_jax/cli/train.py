"""train a config; the same line again resumes"""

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
    parser.add_argument("--config", metavar="NAME|FILE", help="such as da_sa or configs/bert_lf.py")
    parser.add_argument("--workdir", metavar="DIR|URL", help="default: runs/CONFIG-HASH")
    # How a sweep asks for several seeds in one process.
    parser.add_argument("--seed_in", nargs=2, action="append", default=[], help=argparse.SUPPRESS)
    before = parser.add_argument_group("in place of training")
    either = before.add_mutually_exclusive_group().add_argument
    either(
        "--dry-run",
        dest="plan_only",
        action="store_true",
        help="check the config, data and workdir; print steps, shapes and memory",
    )
    either("--prepare", action="store_true", help="download, and fill the vector and syntax caches")
    before.add_argument(
        "--devices", type=flags.count, metavar="N", help="plan --dry-run for N GPUs or TPU cores"
    )
    before.add_argument(
        "--card", choices=cards.CARDS, help="compile --dry-run's step for this GPU; needs none"
    )
    hosts = parser.add_argument_group("training on several hosts (the same line on each)")
    hosts.add_argument("--distributed", action="store_true", help="detect a TPU pod or Slurm job")
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="or name process 0's address")
    hosts.add_argument("--num_processes", type=int, metavar="N")
    hosts.add_argument("--process_id", type=int, metavar="I", help="from 0")


def misplaced_flags(arguments: Namespace) -> str | None:
    """Why the training flags do not go with each other or with the command, if they do not."""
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
    # The line that will train on several hosts can be planned and prepared on one.
    trains = not (arguments.plan_only or arguments.prepare)
    if not (trains and (arguments.distributed or arguments.coordinator)):
        keep_to_this_host()
    # What is compiled for an absent card has no tuned kernels, so it stays out of the cache.
    (cards.prepare_compiler if arguments.card else prepare_process)()
    from nli_jax.config import get_config, override

    config = get_config(arguments.config)
    for field, text in arguments.overrides.items():
        override(config, field, text)
    if trains:
        _join_hosts(arguments)
    from nli_jax.runtime import hosts
    from nli_jax.training.dry_run import dry_run
    from nli_jax.training.run import fill_caches, train_and_evaluate

    workdir = arguments.workdir or _own_workdir(Path(arguments.config).stem, config)
    if arguments.seed_in:
        return _train_seeds(config, arguments.seed_in)
    if arguments.plan_only:
        results = dry_run(config, workdir, arguments.devices, arguments.card)
    else:
        results = (fill_caches if arguments.prepare else train_and_evaluate)(config, workdir)
    if hosts.is_process_zero():
        print(json.dumps({**results, "workdir": str(workdir)}))


def _own_workdir(name: str, config: "ConfigDict") -> Path:
    """The quickstart as shipped has the name that the docs use, unless it began under another."""
    from nli_jax.config import get_config
    from nli_jax.training.workdir.folder import default_workdir

    workdir = default_workdir(name, config)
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


def _train_seeds(config: "ConfigDict", places: list[tuple[str, str]]) -> None:
    from nli_jax.config import override
    from nli_jax.training.run import train_together

    wanted = [(copy.deepcopy(config), workdir) for _, workdir in places]
    for (own, _), (seed, _) in zip(wanted, places, strict=True):
        override(own, "seed", seed)
    outcomes = zip(places, train_together(wanted), strict=True)
    if errors := [f"Seed {seed}: {e}" for (seed, _), e in outcomes if isinstance(e, InputError)]:
        raise InputError(" ".join(errors))
