"""check claims against a document of any length"""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from nli_jax.cli import flags
from nli_jax.runtime.process_settings import prepare_process
from parser_port.errors import InputError
from parser_port.io.storage import text_output


def add_flags(parser: ArgumentParser) -> None:
    flags.add_model(parser)
    add = parser.add_argument
    add(
        "--document",
        type=Path,
        required=True,
        metavar="FILE",
        help="plain text; - is standard input",
    )
    add("--claims", type=Path, required=True, metavar="FILE", help="a claim a line, or a table")
    flags.add_text_file_options(parser, "claim")
    flags.add_model_options(parser)


def run(arguments: Namespace) -> None:
    flags.refuse_overwriting([arguments.document, arguments.claims], arguments.output)
    if arguments.document == arguments.claims == Path("-"):
        raise InputError("Only one of --document and --claims can be standard input.")
    prepare_process()
    from nli_jax.data.formats.text_rows import CLAIM_NAMES, read_document
    from nli_jax.inference.claims import check

    claims = flags.texts_in(arguments.claims, CLAIM_NAMES, arguments)
    document = read_document(arguments.document.expanduser(), arguments.encoding)
    predictor = flags.load_model(arguments.model, arguments)
    with text_output(arguments.output) as file:
        for verdict in check(predictor, document, (claim for _, claim in claims)):
            file.write(json.dumps(vars(verdict)) + "\n")
