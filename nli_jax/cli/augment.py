"""Makes new training pairs whose labels depend only on sentence structure."""

import argparse
from argparse import ArgumentParser, Namespace

from nli_jax.cli import flags
from nli_jax.data.formats.result_rows import ROW_FORMATS, write_rows
from nli_jax.data.settings import MAX_MADE_PAIRS
from nli_jax.runtime.process_settings import prepare_process

OUTPUTS = {"output": ROW_FORMATS}


def _share(text: str) -> float:
    if not 0 < (number := float(text)) <= MAX_MADE_PAIRS:
        raise argparse.ArgumentTypeError(f"give a share above 0 and up to {MAX_MADE_PAIRS}")
    return number


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    flags.add_data(parser, "train")
    flags.add_row_output(parser)
    add("--share", type=_share, default=1.0, help="new pairs for each input pair; default: 1")
    add("--seed", type=int, default=0, help="the random seed; default: 0, as in training")
    add("--parser", metavar="DIR", help="a parser folder; default: the bundled parser")
    flags.add_columns(parser)
    flags.add_encoding(parser)


def run(arguments: Namespace) -> None:
    prepare_process()
    from nli_jax.data.splits import parse_read_options, read_source
    from nli_jax.syntax.made.making import MadePair, make_pairs
    from nli_jax.syntax.parsers import open_parser

    read_options = parse_read_options(arguments.columns, None, arguments.encoding)
    pairs = list(read_source(arguments.data, read_options, usual_split="train"))
    parser = open_parser(arguments.parser or "bundled")
    made = make_pairs(pairs, parser, arguments.share, arguments.seed)
    write_rows(map(MadePair._asdict, made), MadePair._fields, arguments.output)
