"""Trains every combination of configs, settings and seeds; run it again to resume."""

import functools
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from nli_jax.cli import flags
from nli_jax.experiments.papers import TABLES


def add_flags(parser: ArgumentParser) -> None:
    what = parser.add_argument_group(
        "what to run", "--config.FIELD=VALUE sets a field in every config that has it"
    )
    add_list = functools.partial(what.add_argument, type=flags.names, action="extend", default=[])
    add_list("--configs", metavar="NAME|FILE,...")
    what.add_argument(
        "--table", choices=TABLES, help="a paper's table; --configs and --data choose its rows"
    )
    add_list("--data", metavar="NAME,...", help="named sets")
    add_list("--seeds", metavar="0,1,2", help="default: the config's")
    what.add_argument(
        "--grid",
        action="append",
        default=[],
        metavar="FIELD=A,B,...",
        help="every value of a field; may be repeated. Lists go in brackets: [300,200],[100]",
    )
    what.add_argument(
        "--search",
        type=flags.count,
        nargs="?",
        const=0,
        metavar="TRIALS",
        help="Pang et al.'s random search, chosen on dev; default: 30 for DA, 10 for ESIM",
    )
    what.add_argument("--search_seed", type=int, default=0, metavar="N")
    what.add_argument("--mtdnn_encoder", metavar="DIR", help="the encoder of the MT-DNN configs")
    add_list(
        "--evaluate", metavar="NAME[:SPLIT]|FILE,...", help="also score each finished run on these"
    )
    how = parser.add_argument_group("how to run it")
    how.add_argument("--jobs", type=flags.count, default=1, metavar="N", help="runs at a time")
    how.add_argument(
        "--together", action="store_true", help="train a run's seeds in one process, to fill a GPU"
    )
    how.add_argument("--dry-run", action="store_true", help="print the commands, and run none")
    how.add_argument(
        "--runs", type=flags.path, default=Path("runs"), metavar="DIR", help="where the workdirs go"
    )
    how.add_argument(
        "--record", type=flags.path, metavar="DIR", help="write a record of each run here"
    )
    how.add_argument("--note", default="", metavar="TEXT", help="a remark to save in each record")
    how.add_argument(
        "--commit",
        default=os.environ.get("NLI_JAX_COMMIT"),
        metavar="HASH",
        help="the code's version; default: NLI_JAX_COMMIT, else from git",
    )


def run(arguments: Namespace) -> None:
    from nli_jax.experiments.sweep.plan import Request
    from nli_jax.experiments.sweep.runner import Options, sweep

    given = vars(arguments)
    request = Request(**{name: given[name] for name in Request._fields})
    sweep(request, Options(**{name: given[name] for name in Options._fields}))
