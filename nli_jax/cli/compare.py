"""Compares two models on the same pairs, and lists the pairs that changed."""

import functools
from argparse import ArgumentParser, Namespace
from collections.abc import Collection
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
    text = "the candidate's template, if it differs from --template"
    parser.add_argument("--candidate_template", action=flags.Once, help=text)
    flags.add_structure(parser, "; a model on both sides gets it only as the candidate")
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
    if any(map(_is_file, sources)):
        flags.refuse_flags(arguments, "files of predictions", "template", "candidate_template")
    else:
        flags.refuse_flags(arguments, "models", *flags.FILE_FLAGS)


def run(arguments: Namespace) -> None:
    _check_arguments(arguments)
    prepare_process()
    from nli_jax.evaluation.evaluate import EvaluationSet
    from nli_jax.evaluation.metrics import Predictions
    from nli_jax.evaluation.paired import Paired
    from nli_jax.evaluation.paired_page import paired_page
    from nli_jax.evaluation.tables import Comparison
    from nli_jax.scoring import for_candidate

    baseline, candidate = arguments.baseline, arguments.candidate
    sources = list(dict.fromkeys([*baseline, *candidate]))
    data = flags.evaluation_set(arguments, sources)
    candidate_data = for_candidate(data, arguments.candidate_template)
    read_options = flags.prediction_read_options(arguments)
    from_files = {
        source: data.predictions_in(Path(source).expanduser(), read_options, arguments.match)[0]
        for source in filter(_is_file, sources)
    }
    folders = {}
    if models := [source for source in sources if source not in from_files]:
        from nli_jax.experiments.identity import require_seeds
        from nli_jax.loading import find_folder

        # All are found first, so that a mistyped name costs no prediction.
        folders = {source: find_folder(source).resolve() for source in models}
        for side in (baseline, candidate):
            require_seeds({source: folders[source] for source in side if source in folders})

    @functools.cache
    def predictions_of(folder: Path, structure: bool, read: EvaluationSet) -> Predictions:
        return read.predictions_of(flags.load_model(str(folder), arguments, structure))

    def runs(
        side: list[str], read: EvaluationSet, left_alone: Collection[Path | None]
    ) -> dict[str, Predictions]:
        found = {}
        for source in side:
            if source in from_files:
                found[source] = from_files[source]
            else:
                structure = arguments.structure and folders[source] not in left_alone
                name = f"{source} --structure" if structure else source
                found[name] = predictions_of(folders[source], structure, read)
        return found

    # A model that is compared with itself shows what --structure changes.
    before = runs(baseline, data, list(map(folders.get, candidate)))
    paired = Paired(data, before, runs(candidate, candidate_data, ()))
    scores = paired.scores()
    if arguments.output:
        json_output(arguments.output, scores)
    if arguments.html:
        with text_output(arguments.html) as file:
            file.write(paired_page(paired, scores))
    if Path("-") not in (arguments.output, arguments.html):  # Last, since a pipe may close here.
        print(Comparison(scores))
