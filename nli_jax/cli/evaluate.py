"""score a model, or a file of predictions, on labelled pairs"""

import functools
from argparse import ArgumentParser, Namespace
from pathlib import Path

from nli_jax.cli import flags
from nli_jax.runtime.process_settings import prepare_process
from parser_port.errors import InputError
from parser_port.io.storage import write_json


def add_flags(parser: ArgumentParser) -> None:
    flags.add_model(parser, required=False)
    add = parser.add_argument
    add("--predictions", type=Path, metavar="FILE", help="in place of --model")
    add("--data", required=True, metavar="NAME[:SPLIT]|FILE", help="the default split is test")
    add(
        "--labels", metavar=flags.LABEL_NAMES, help="what the labels 0, 1, ..., or any others, mean"
    )
    ways = functools.partial(
        parser.add_mutually_exclusive_group().add_argument, dest="ways", action="store_const"
    )
    ways("--two_way", const=2, help="count neutral and contradiction as one class")
    ways("--three_way", const=3, help="never do, even if the data has no contradiction")
    of_file = parser.add_argument_group("for files of predictions").add_argument
    of_file("--prediction_columns", metavar="ROLE=NAME,...", help="for label and id")
    of_file("--prediction_labels", metavar=flags.LABEL_NAMES, help="default: --labels")
    of_file("--match", choices=("id", "position"), help="default: by id, if it has the data's")
    add("--output", type=Path, metavar="FILE.json", help="also write the scores")
    flags.add_columns(parser)
    flags.add_encoding(parser)
    flags.add_model_options(parser)


def run(arguments: Namespace) -> None:
    if (arguments.model is None) == (arguments.predictions is None):
        raise InputError("Give either --model or --predictions.")
    flags.refuse_overwriting([arguments.data, arguments.predictions], arguments.output)
    prepare_process()
    from nli_jax.data.splits import parse_reading, read_source
    from nli_jax.evaluation.evaluate import evaluate_file, evaluate_model
    from nli_jax.evaluation.scores import format_scores

    source, ways = arguments.data, arguments.ways
    reading = parse_reading(arguments.columns, arguments.labels, arguments.encoding)
    rows = read_source(source, reading)
    if arguments.model:
        flags.refuse_flags(arguments, "--model", "prediction_columns", "prediction_labels", "match")
        predictor = flags.load_model(arguments.model, arguments)
        scores = evaluate_model(predictor, list(rows), source, ways)
    else:
        flags.refuse_flags(arguments, "--predictions", "max_pieces")
        # Not --encoding, since `predict` writes UTF-8 whatever it read.
        own = parse_reading(arguments.prediction_columns, arguments.prediction_labels)
        scores = evaluate_file(
            arguments.predictions, own, list(rows), source, ways, arguments.match, reading.labels
        )
    if arguments.output != Path("-"):
        print(format_scores(scores))
    if arguments.output:
        write_json(arguments.output, scores)
