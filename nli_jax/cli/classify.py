"""Classifies texts zero-shot, with any labels that you name."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from nli_jax.cli import flags
from nli_jax.data.formats.result_rows import COLUMN_PREFIXES, ROW_FORMATS, Row, write_with_inputs
from nli_jax.runtime.outputs import output_format
from nli_jax.runtime.process_settings import prepare_process

OUTPUTS = {"output": ROW_FORMATS}


def add_flags(parser: ArgumentParser) -> None:
    flags.add_model(parser)
    add = parser.add_argument
    text = "the candidate labels; default: those that the model was trained on"
    add("--labels", action="append", metavar="a,b,c", help=text)
    either = parser.add_mutually_exclusive_group(required=True).add_argument
    either("--text", action=flags.Once, help="one text to classify")
    text = "a file with one text on each line, or a table; - is standard input"
    either("--input", type=flags.path, action=flags.Once, metavar="FILE", help=text)
    text = 'the hypothesis, with {} for the label; default: the model\'s, or "This example is {}."'
    add("--template", help=text)
    add("--multi_label", action="store_true", help="score each label independently")
    flags.add_text_file_options(parser, "text")
    flags.add_row_output(parser)
    flags.add_model_options(parser)


def run(arguments: Namespace) -> None:
    prepare_process()
    from nli_jax.applications import zero_shot
    from nli_jax.data.formats.columns import ID_NAMES, named
    from nli_jax.data.formats.text_rows import TEXT_NAMES, TextRow

    labels, template = arguments.labels and ",".join(arguments.labels), arguments.template
    # A mistake in these should not wait for the model to load.
    zero_shot.make_hypotheses(
        "a" if labels is None else labels, "{}" if template is None else template
    )
    if arguments.input:
        rows = flags.text_rows_in(arguments.input, TEXT_NAMES, arguments)
    else:
        flags.refuse_flags(arguments, "--text", "encoding", "column")
        rows = iter([TextRow(0, arguments.text, {"text": arguments.text})])
    model = flags.load_model(arguments.model, arguments)
    hypotheses = zero_shot.hypotheses_for(model, labels, template)

    def results() -> Iterator[tuple[Row, Row]]:
        for row, result in zero_shot.classify_rows(model, rows, hypotheses, arguments.multi_label):
            id_column = named(row.cells, ID_NAMES)[:1]
            others = {name: value for name, value in row.cells.items() if name not in id_column}
            yield {"id": row.id, **vars(result)}, others

    columns = ["id", "label", *(COLUMN_PREFIXES["scores"] + label for label in hypotheses)]
    form = output_format(arguments.output, ROW_FORMATS)
    write_with_inputs(results(), columns, arguments.output, form)
