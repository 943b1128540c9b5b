"""check claims against a document of any length"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from nli_jax.cli import flags
from nli_jax.data.formats.result_rows import COLUMN_PREFIXES, ROW_FORMATS, write_rows
from nli_jax.runtime.process_settings import prepare_process
from parser_port.errors import InputError

OUTPUTS = {"output": ROW_FORMATS}


def add_flags(parser: ArgumentParser) -> None:
    flags.add_model(parser)
    add = parser.add_argument
    add(
        "--document",
        type=flags.path,
        action=flags.Once,
        required=True,
        metavar="FILE",
        help="plain text; - is standard input",
    )
    add(
        "--claims",
        type=flags.path,
        action=flags.Once,
        required=True,
        metavar="FILE",
        help="a claim a line, or a table",
    )
    flags.add_text_file_options(parser, "claim")
    flags.add_row_output(parser)
    flags.add_model_options(parser)


def run(arguments: Namespace) -> None:
    if arguments.document == arguments.claims == Path("-"):
        raise InputError("Only one of --document and --claims can be standard input.")
    prepare_process()
    from nli_jax.applications.claims import check
    from nli_jax.data.formats.text_rows import CLAIM_NAMES, read_document

    claims = flags.texts_in(arguments.claims, CLAIM_NAMES, arguments)
    document = read_document(arguments.document, arguments.encoding)
    predictor = flags.load_model(arguments.model, arguments)
    verdicts = check(predictor, document, (claim for _, claim in claims))
    by_label = [COLUMN_PREFIXES["probabilities"] + label for label in predictor.labels]
    write_rows(map(vars, verdicts), ["claim", "label", *by_label, "evidence"], arguments.output)
