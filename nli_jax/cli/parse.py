"""tag and parse sentences, as CoNLL-U"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from nli_jax.cli import flags
from nli_jax.runtime.process_settings import prepare_process
from parser_port.io.storage import text_output


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--parser", metavar="DIR", help="default: the bundled parser")
    add("--input", type=Path, required=True, metavar="FILE", help="a sentence a line, or CoNLL-U")
    add("--output", type=Path, metavar="FILE", help="default: standard output")
    flags.add_encoding(parser)


def run(arguments: Namespace) -> None:
    flags.refuse_overwriting([arguments.input], arguments.output)
    prepare_process()
    from nli_jax.syntax.source import open_parser
    from parser_port.annotate import annotate_file
    from parser_port.io.text_files import check_encoding

    parser = open_parser(arguments.parser or "bundled")
    with text_output(arguments.output) as file:
        file.writelines(annotate_file(parser, arguments.input, check_encoding(arguments.encoding)))
