"""tables and learning curves from records or workdirs"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from nli_jax.cli import flags

OUTPUTS = {"markdown": ("md",), "html": ("html",), "latex": ("tex",), "csv": ("csv",)}


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        type=flags.path,
        nargs="*",
        default=[Path("results")],
        metavar="PATH",
        help="records, workdirs, or folders of them; default: results",
    )
    parser.add_argument(
        "--markdown",
        type=flags.path,
        metavar="FILE",
        help="text outside the report's markers is kept",
    )
    parser.add_argument("--html", type=flags.path, metavar="FILE", help="one self-contained page")
    parser.add_argument(
        "--latex", type=flags.path, metavar="FILE", help="the tables, to input in a paper"
    )
    parser.add_argument("--csv", type=flags.path, metavar="FILE", help="every figure, unrounded")


def run(arguments: Namespace) -> None:
    from nli_jax.experiments.report.files import report

    given = {form: getattr(arguments, form) for form in OUTPUTS}
    report(arguments.sources, {form: path for form, path in given.items() if path})
