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


def run(arguments: Namespace) -> None:
    from nli_jax.experiments.report.content import report

    report(arguments.sources, arguments.markdown, arguments.html)
