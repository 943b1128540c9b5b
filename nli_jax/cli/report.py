"""tables and learning curves from records or workdirs"""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        type=Path,
        nargs="*",
        default=[Path("results")],
        metavar="PATH",
        help="records, workdirs, or folders of them; default: results",
    )
    parser.add_argument(
        "--markdown", type=Path, metavar="FILE", help="text outside the report's markers is kept"
    )
    parser.add_argument("--html", type=Path, metavar="FILE", help="one self-contained page")
    parser.add_argument(
        "--latex", type=Path, metavar="FILE", help="the tables, to input in a paper"
    )
    parser.add_argument("--csv", type=Path, metavar="FILE", help="every figure, unrounded")


def run(arguments: Namespace) -> None:
    from nli_jax.experiments.report.files import report

    given = {form: getattr(arguments, form) for form in ("markdown", "html", "latex", "csv")}
    report(arguments.sources, {form: path for form, path in given.items() if path})
