"""give texts any labels, with no training"""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from nli_jax.cli import flags
from nli_jax.runtime.process_settings import prepare_process
from parser_port.io.storage import text_output


def add_flags(parser: ArgumentParser) -> None:
    flags.add_model(parser)
    add = parser.add_argument
    add("--labels", required=True, metavar="a,b,c")
    either = parser.add_mutually_exclusive_group(required=True).add_argument
    either("--text")
    either(
        "--input", type=Path, metavar="FILE", help="a text a line, or a table; - is standard input"
    )
    add("--template", help='the hypothesis; default: "This example is {}."')
    add("--multi_label", action="store_true", help="judge each label alone")
    flags.add_text_file_options(parser, "text")
    flags.add_model_options(parser)


def run(arguments: Namespace) -> None:
    flags.refuse_overwriting([arguments.input], arguments.output)
    prepare_process()
    from nli_jax.data.formats.text_rows import TEXT_NAMES
    from nli_jax.inference.zero_shot import TEMPLATE, classify, hypotheses_of

    template = TEMPLATE if arguments.template is None else arguments.template
    hypotheses = hypotheses_of(arguments.labels, template)
    if arguments.input:
        texts = flags.texts_in(arguments.input, TEXT_NAMES, arguments)
    else:
        flags.refuse_flags(arguments, "--text", "encoding", "column")
        texts = iter([(0, arguments.text)])
    predictor = flags.load_model(arguments.model, arguments)
    with text_output(arguments.output) as file:
        for own_id, said in classify(predictor, texts, hypotheses, arguments.multi_label):
            file.write(json.dumps({"id": own_id, **vars(said)}, default=str) + "\n")
