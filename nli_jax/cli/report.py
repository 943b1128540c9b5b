"""Makes tables and learning curves from records or workdirs."""

import functools
from argparse import ArgumentParser, Namespace
from pathlib import Path

from nli_jax.cli import flags

OUTPUTS = {"markdown": ("md",), "html": ("html",), "latex": ("tex",), "csv": ("csv",)}


def add_flags(parser: ArgumentParser) -> None:
    add_path = functools.partial(parser.add_argument, type=flags.path, metavar="FILE")
    sources_help = "records, workdirs, or folders of them; default: results"
    add_path("sources", nargs="*", default=[Path("results")], metavar="PATH", help=sources_help)
    add_path("--markdown", help="text outside the report's markers is kept")
    add_path("--html", help="one self-contained page")
    add_path("--latex", help="the tables, to input in a paper")
    add_path("--csv", help="every figure, unrounded")
    parser.add_argument(
        "--brief", action="store_true", help="omit the conditions and one-seed differences"
    )


def run(arguments: Namespace) -> None:
    from nli_jax.experiments.report.files import report

    files = {form: path for form in OUTPUTS if (path := getattr(arguments, form))}
    report(arguments.sources, files, brief=arguments.brief)
