"""give texts any labels, with no training"""

from argparse import ArgumentParser, Namespace

from nli_jax.cli import flags
from nli_jax.data.formats.result_rows import COLUMN_PREFIXES, ROW_FORMATS, write_rows
from nli_jax.runtime.process_settings import prepare_process

OUTPUTS = {"output": ROW_FORMATS}


def add_flags(parser: ArgumentParser) -> None:
    flags.add_model(parser)
    add = parser.add_argument
    add(
        "--labels",
        action="append",
        required=True,
        metavar="a,b,c",
        help='a label with a comma goes in "quotes"',
    )
    either = parser.add_mutually_exclusive_group(required=True).add_argument
    either("--text", action=flags.Once)
    either(
        "--input",
        type=flags.path,
        action=flags.Once,
        metavar="FILE",
        help="a text a line, or a table; - is standard input",
    )
    add("--template", help='the hypothesis; default: "This example is {}."')
    add("--multi_label", action="store_true", help="judge each label alone")
    flags.add_text_file_options(parser, "text")
    flags.add_row_output(parser)
    flags.add_model_options(parser)


def run(arguments: Namespace) -> None:
    prepare_process()
    from nli_jax.applications.zero_shot import TEMPLATE, classify, hypotheses_of
    from nli_jax.data.formats.text_rows import TEXT_NAMES

    template = TEMPLATE if arguments.template is None else arguments.template
    hypotheses = hypotheses_of(",".join(arguments.labels), template)
    if arguments.input:
        texts = flags.texts_in(arguments.input, TEXT_NAMES, arguments)
    else:
        flags.refuse_flags(arguments, "--text", "encoding", "column")
        texts = iter([(0, arguments.text)])
    predictor = flags.load_model(arguments.model, arguments)
    # An empty text has no label, but keeps its row, so that the results line up with the input.
    marked = (((own_id, bool(text)), text) for own_id, text in texts)
    results = classify(predictor, marked, hypotheses, arguments.multi_label)
    nothing: dict = {"label": None, "scores": {}}
    rows = ({"id": own_id, **(vars(said) if real else nothing)} for (own_id, real), said in results)
    by_label = [COLUMN_PREFIXES["scores"] + label for label in hypotheses]
    write_rows(rows, ["id", "label", *by_label], arguments.output)
