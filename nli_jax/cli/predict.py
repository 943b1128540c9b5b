"""label one pair or a file of pairs"""

import argparse
from argparse import ArgumentParser, Namespace
from pathlib import Path

from nli_jax.cli import flags
from nli_jax.data.formats.result_rows import ROW_FORMATS
from nli_jax.runtime.outputs import output_format
from nli_jax.runtime.process_settings import prepare_process
from parser_port.errors import InputError

OUTPUTS = {"output": ROW_FORMATS, "explain": ("png", "svg", "pdf")}
# What a name may say of a file in each format. Many name their JSON Lines .json.
_NAMED_AS = {"jsonl": ("jsonl", "json"), "hans": ("csv",), "mnli": ("csv",), "glue": ("tsv",)}


def _picture(text: str) -> Path:
    if Path(text).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise argparse.ArgumentTypeError(f"{text!r} must end in .png, .svg or .pdf")
    return flags.path(text)


def add_flags(parser: ArgumentParser) -> None:
    flags.add_model(parser)
    add = parser.add_argument
    add("--premise", action=flags.Once, metavar="TEXT")
    add("--hypothesis", action=flags.Once, metavar="TEXT")
    add("--explain", type=_picture, metavar="FILE", help="draw that pair, as .png, .svg or .pdf")
    add("--input", action=flags.Once, metavar="FILE|NAME[:SPLIT]", help="- is standard input")
    flags.add_row_output(parser)
    add(
        "--format",
        choices=(*ROW_FORMATS, "hans", "mnli", "glue"),
        help="default: what the name of --output says, else jsonl",
    )
    flags.add_columns(parser)
    flags.add_encoding(parser)
    flags.add_model_options(parser)


def run(arguments: Namespace) -> None:
    texts = {"premise": arguments.premise, "hypothesis": arguments.hypothesis}
    if sum(text is not None for text in texts.values()) != (0 if arguments.input else 2):
        raise InputError("Give either --premise and --hypothesis, or --input.")
    if arguments.explain and arguments.input:
        raise InputError("--explain draws one pair: give --premise and --hypothesis, not --input.")
    if not arguments.input:
        flags.refuse_flags(arguments, "--premise", "encoding", "columns")
    if arguments.format:
        output_format(arguments.output, _NAMED_AS.get(arguments.format, [arguments.format]))
    prepare_process()
    from nli_jax.data.formats.pair_files import pair_from_row
    from nli_jax.data.splits import parse_read_options, read_source
    from nli_jax.inference.prediction_files import write_predictions

    read_options = parse_read_options(arguments.columns, None, arguments.encoding)
    pairs = (
        read_source(arguments.input, read_options) if arguments.input else [pair_from_row(texts, 0)]
    )
    predictor = flags.load_model(arguments.model, arguments)
    if arguments.explain:
        from nli_jax.evaluation.explain.explanation import explain
        from nli_jax.evaluation.explain.picture import save_picture

        save_picture(explain(predictor, pair_from_row(texts, 0)), arguments.explain)
    write_predictions(predictor.stream(pairs), predictor.labels, arguments.output, arguments.format)
