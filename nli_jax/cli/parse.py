"""Tags and parses sentences, and writes their dependency trees as CoNLL-U."""

from argparse import ArgumentParser, Namespace

from nli_jax.cli import flags
from nli_jax.runtime.outputs import text_output
from nli_jax.runtime.process_settings import prepare_process

OUTPUTS = {"output": ("conllu",)}


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--parser", metavar="DIR", help="a parser folder; default: the bundled parser")
    text = "a file with one sentence on each line, a table, or a CoNLL-U file"
    add("--input", type=flags.path, action=flags.Once, required=True, metavar="FILE", help=text)
    add(
        "--output", type=flags.path, metavar="FILE", help="a CoNLL-U file; default: standard output"
    )
    flags.add_text_file_options(parser, "text")


def run(arguments: Namespace) -> None:
    prepare_process()
    from nli_jax.data.formats.text_rows import TABLE_SUFFIXES, TEXT_NAMES
    from nli_jax.syntax.parsers import open_parser
    from parser_port.annotate import annotate_file, annotate_texts
    from parser_port.io.text_files import check_encoding

    parser = open_parser(arguments.parser or "bundled")
    if arguments.column or TABLE_SUFFIXES & set(map(str.lower, arguments.input.suffixes)):
        texts = flags.texts_in(arguments.input, TEXT_NAMES, arguments)
        blocks = annotate_texts(parser, (text for _, text in texts), arguments.input)
    else:
        blocks = annotate_file(parser, arguments.input, check_encoding(arguments.encoding))
    with text_output(arguments.output) as file:
        file.writelines(blocks)
