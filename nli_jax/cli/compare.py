"""Compares two models on the same pairs, and lists the pairs that changed."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from nli_jax.cli import flags
from nli_jax.runtime.outputs import json_output, text_output
from nli_jax.runtime.process_settings import prepare_process
from parser_port.errors import InputError

OUTPUTS = {"output": ("json",), "html": ("html",)}


def _sources(text: str) -> list[str]:
    return [text] if flags.path(text).exists() else flags.names(text)  # A name may hold a comma.


def add_flags(parser: ArgumentParser) -> None:
    for side in ("--baseline", "--candidate"):
        parser.add_argument(
            side,
            type=_sources,
            action="extend",
            required=True,
            metavar="A[,A2,...]",
            help="models, workdirs or files of predictions, one for each seed",
        )
    parser.add_argument(
        "--html", type=flags.path, metavar="FILE", help="a page of the pairs that changed"
    )
    flags.add_evaluation_options(parser)
    flags.add_model_options(parser)


def _is_file(source: str) -> bool:
    return (path := Path(source).expanduser()).exists() and not path.is_dir()


def _check_arguments(arguments: Namespace) -> None:
    """Raises InputError for a run that is named twice, or a flag that applies to no source."""
    sources = [*arguments.baseline, *arguments.candidate]
    for side in (arguments.baseline, arguments.candidate):
        if len({Path(source).expanduser().resolve() for source in side}) < len(side):
            raise InputError(
                f"{','.join(side)} names one run twice, which would pass for two seeds."
            )
    if all(map(_is_file, sources)):
        flags.refuse_flags(arguments, "files of predictions", *flags.MODEL_FLAGS)
    if not any(map(_is_file, sources)):
        flags.refuse_flags(arguments, "models", *flags.FILE_FLAGS)


def run(arguments: Namespace) -> None:
    _check_arguments(arguments)
    prepare_process()
    from nli_jax.evaluation.metrics import Predictions
    from nli_jax.evaluation.paired import Paired
    from nli_jax.evaluation.paired_page import paired_page
    from nli_jax.evaluation.tables import format_difference

    data, read_options = flags.evaluation_set(arguments), flags.prediction_read_options(arguments)
    sources = dict.fromkeys([*arguments.baseline, *arguments.candidate])
    predictions: dict[str, Predictions] = {}
    for source in filter(_is_file, sources):
        predictions[source], _ = data.predictions_in(
            Path(source).expanduser(), read_options, arguments.match
        )
    if models := [source for source in sources if source not in predictions]:
        from nli_jax.experiments.identity import require_seeds
        from nli_jax.loading import find_folder

        # All are found first, so that a mistyped name costs no prediction.
        folders = {source: find_folder(source) for source in models}
        for side in (arguments.baseline, arguments.candidate):
            require_seeds({source: folders[source] for source in side if source in folders})
        for source, folder in folders.items():
            predictions[source] = data.predictions_of(flags.load_model(str(folder), arguments))
    sides = (
        {name: predictions[name] for name in s} for s in (arguments.baseline, arguments.candidate)
    )
    paired = Paired(data, *sides)
    scores = paired.scores()
    if arguments.output:
        json_output(arguments.output, scores)
    if arguments.html:
        with text_output(arguments.html) as file:
            file.write(paired_page(paired, scores))
    if Path("-") not in (arguments.output, arguments.html):  # Last, since a pipe may close here.
        print(format_difference(scores))
