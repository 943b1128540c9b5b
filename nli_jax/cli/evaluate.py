"""Scores a model, or a file of predictions, on labelled pairs."""

import argparse
from argparse import ArgumentParser, Namespace
from pathlib import Path

from nli_jax.cli import flags
from nli_jax.runtime.outputs import json_output
from nli_jax.runtime.process_settings import prepare_process
from parser_port.errors import InputError

OUTPUTS = {"output": ("json",)}


def add_flags(parser: ArgumentParser) -> None:
    flags.add_model(parser, required=False)
    parser.add_argument(
        "--predictions",
        type=flags.path,
        action=flags.Once,
        metavar="FILE",
        help="in place of --model",
    )
    # A sweep asks for the packed predictions, from which a report computes paired intervals.
    parser.add_argument("--packed", action="store_true", help=argparse.SUPPRESS)
    flags.add_structure(parser)
    flags.add_evaluation_options(parser)
    flags.add_model_options(parser)


def run(arguments: Namespace) -> None:
    if (arguments.model is None) == (arguments.predictions is None):
        raise InputError("Give either --model or --predictions.")
    prepare_process()
    from nli_jax.evaluation.packed import pack_evaluation
    from nli_jax.evaluation.tables import Scores

    if arguments.model:
        flags.refuse_flags(arguments, "--model", *flags.FILE_FLAGS)
        data = flags.evaluation_set(arguments, [arguments.model])
        predictor = flags.load_model(arguments.model, arguments, arguments.structure)
        predictions = data.predictions_of(predictor)
        scores = data.scores(predictions)
    else:
        flags.refuse_flags(arguments, "--predictions", "template", *flags.MODEL_FLAGS)
        data, options = flags.evaluation_set(arguments), flags.prediction_read_options(arguments)
        predictions, match = data.predictions_in(arguments.predictions, options, arguments.match)
        scores = data.scores(predictions) | {"matched_by": match}
    if arguments.packed:
        scores |= pack_evaluation(predictions, data.pairs, data.common_labels(predictions.classes))
    if arguments.output:
        json_output(arguments.output, scores)
    if arguments.output != Path("-"):
        print(Scores(scores))
