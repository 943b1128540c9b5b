"""Predicts the label of one pair, or of every pair in a file."""

import argparse
from argparse import ArgumentParser, Namespace
from pathlib import Path

from nli_jax.cli import flags
from nli_jax.data.formats.result_rows import ROW_FORMATS
from nli_jax.runtime.outputs import output_format
from nli_jax.runtime.process_settings import prepare_process
from parser_port.errors import InputError

OUTPUTS = {"output": ROW_FORMATS, "explain": ("png", "svg", "pdf")}
# The suffixes that --output may have under each --format. JSON Lines files are often named .json.
_SUFFIXES = {"jsonl": ("jsonl", "json"), "hans": ("csv",), "mnli": ("csv",), "glue": ("tsv",)}


def _picture_path(text: str) -> Path:
    if Path(text).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise argparse.ArgumentTypeError(f"{text!r} must end in .png, .svg or .pdf")
    return flags.path(text)


def add_flags(parser: ArgumentParser) -> None:
    flags.add_model(parser)
    add = parser.add_argument
    add("--premise", action=flags.Once, metavar="TEXT", help="the premise of a single pair")
    add("--hypothesis", action=flags.Once, metavar="TEXT", help="the hypothesis of that pair")
    text = "draw an explanation of that pair's prediction, as .png, .svg or .pdf"
    add("--explain", type=_picture_path, metavar="FILE", help=text)
    text = "a file of pairs or a named data set; - is standard input"
    add("--input", action=flags.Once, metavar="FILE|NAME[:SPLIT]", help=text)
    flags.add_structure(parser)
    flags.add_row_output(parser)
    text = "a file format, or a benchmark's submission format; default: by the suffix of --output"
    add("--format", choices=(*ROW_FORMATS, "hans", "mnli", "glue"), help=text)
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
        output_format(arguments.output, _SUFFIXES.get(arguments.format, [arguments.format]))
    prepare_process()
    from nli_jax.data.formats.pair_files import pair_from_row
    from nli_jax.data.splits import parse_read_options, read_source
    from nli_jax.inference.prediction_files import write_predictions

    read_options = parse_read_options(arguments.columns, None, arguments.encoding)
    form = arguments.format or output_format(arguments.output, ROW_FORMATS)
    read_options = read_options._replace(keeps_columns=form in ("csv", "tsv"))
    source = arguments.input
    pairs = read_source(source, read_options) if source else [pair_from_row(texts, 0)]
    predictor = flags.load_model(arguments.model, arguments, arguments.structure)
    if arguments.explain:
        predictor.explain(**texts).save(arguments.explain)
    options = form, arguments.structure, read_options.columns
    write_predictions(predictor.stream(pairs), predictor.labels, arguments.output, *options)
