"""Classifies texts zero-shot, with any labels that you name."""

from argparse import ArgumentParser, Namespace

from nli_jax.cli import flags
from nli_jax.data.formats.result_rows import COLUMN_PREFIXES, ROW_FORMATS, write_rows
from nli_jax.runtime.process_settings import prepare_process

OUTPUTS = {"output": ROW_FORMATS}


def add_flags(parser: ArgumentParser) -> None:
    flags.add_model(parser)
    add = parser.add_argument
    text = 'the candidate labels; put a label that has a comma in "quotes"'
    add("--labels", action="append", required=True, metavar="a,b,c", help=text)
    either = parser.add_mutually_exclusive_group(required=True).add_argument
    either("--text", action=flags.Once, help="one text to classify")
    text = "a file with one text on each line, or a table; - is standard input"
    either("--input", type=flags.path, action=flags.Once, metavar="FILE", help=text)
    add("--template", help='the hypothesis, with {} for the label; default: "This example is {}."')
    add("--multi_label", action="store_true", help="score each label independently")
    flags.add_text_file_options(parser, "text")
    flags.add_row_output(parser)
    flags.add_model_options(parser)


def run(arguments: Namespace) -> None:
    prepare_process()
    from nli_jax.applications.zero_shot import TEMPLATE, classify, make_hypotheses
    from nli_jax.data.formats.text_rows import TEXT_NAMES

    template = TEMPLATE if arguments.template is None else arguments.template
    hypotheses = make_hypotheses(",".join(arguments.labels), template)
    if arguments.input:
        texts = flags.texts_in(arguments.input, TEXT_NAMES, arguments)
    else:
        flags.refuse_flags(arguments, "--text", "encoding", "column")
        texts = iter([(0, arguments.text)])
    model = flags.load_model(arguments.model, arguments)
    # An empty text has no label, but keeps its row, so that the results line up with the input.
    keyed = (((text_id, bool(text)), text) for text_id, text in texts)
    empty: dict = {"label": None, "scores": {}}
    rows = (
        {"id": text_id, **(vars(result) if has_text else empty)}
        for (text_id, has_text), result in classify(model, keyed, hypotheses, arguments.multi_label)
    )
    by_label = [COLUMN_PREFIXES["scores"] + label for label in hypotheses]
    write_rows(rows, ["id", "label", *by_label], arguments.output)
