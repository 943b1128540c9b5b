"""make pairs that only a sentence's structure decides, as JSON Lines"""

import argparse
import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from nli_jax.cli import flags
from nli_jax.data.settings import MOST_MADE_PAIRS
from nli_jax.runtime.process_settings import prepare_process
from parser_port.io.storage import text_output


def share(text: str) -> float:
    if not 0 < (number := float(text)) <= MOST_MADE_PAIRS:
        raise argparse.ArgumentTypeError(f"give a share above 0 and up to {MOST_MADE_PAIRS}")
    return number


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", required=True, metavar="NAME[:SPLIT]|FILE", help="the default split is train")
    add("--output", type=Path, metavar="FILE.jsonl", help="default: standard output")
    add("--share", type=share, default=1.0, help="pairs to make for each one read; default: 1")
    add("--seed", type=int, default=0, help="default: 0, as in training")
    add("--parser", metavar="DIR", help="default: the bundled parser")
    flags.add_columns(parser)
    flags.add_encoding(parser)


def run(arguments: Namespace) -> None:
    flags.refuse_overwriting([arguments.data], arguments.output)
    prepare_process()
    from nli_jax.data.splits import parse_reading, read_source
    from nli_jax.syntax.made.making import make_pairs
    from nli_jax.syntax.source import open_parser

    reading = parse_reading(arguments.columns, None, arguments.encoding)
    pairs = list(read_source(arguments.data, reading, usual_split="train"))
    parser = open_parser(arguments.parser or "bundled")
    with text_output(arguments.output) as file:
        for made in make_pairs(pairs, parser, arguments.share, arguments.seed):
            print(json.dumps(made._asdict(), ensure_ascii=False), file=file)
