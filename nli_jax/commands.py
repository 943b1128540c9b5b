"""What each command does. Imports are local, so that a command loads only what it uses."""

import copy
import json
import logging
from argparse import Namespace
from pathlib import Path
from typing import Any

from parser_port.errors import InputError
from parser_port.io.storage import text_output, write_json


def train(arguments: Namespace) -> None:
    from nli_jax.config import get_config, override

    config = get_config(arguments.config)
    for field, text in arguments.overrides.items():
        override(config, field, text)

    from nli_jax.runtime import hosts
    from nli_jax.runtime.progress import hide_progress_bars

    hosts.join(
        arguments.distributed, arguments.coordinator, arguments.num_processes, arguments.process_id
    )
    if not hosts.is_leader():
        logging.getLogger("nli_jax").setLevel(logging.ERROR)
        hide_progress_bars()

    from nli_jax.training.preparation import dry_run, fill_caches
    from nli_jax.training.run import train_and_evaluate
    from nli_jax.training.workdir.folder import default_workdir

    workdir = arguments.workdir or default_workdir(Path(arguments.config).stem, config)
    if arguments.seed_in:
        return _train_seeds(config, arguments.seed_in)
    if arguments.plan_only:
        results = dry_run(config, workdir, arguments.devices)
    else:
        results = (fill_caches if arguments.prepare else train_and_evaluate)(config, workdir)
    if hosts.is_leader():
        print(json.dumps({**results, "workdir": str(workdir)}))


def _train_seeds(config: Any, places: list[tuple[str, str]]) -> None:
    from nli_jax.config import override
    from nli_jax.training.run import train_together

    wanted = [(copy.deepcopy(config), workdir) for _, workdir in places]
    for (own, _), (seed, _) in zip(wanted, places, strict=True):
        override(own, "seed", seed)
    outcomes = zip(places, train_together(wanted), strict=True)
    if errors := [f"Seed {seed}: {e}" for (seed, _), e in outcomes if isinstance(e, InputError)]:
        raise InputError(" ".join(errors))


def _refuse_overwriting(source: Path | str | None, output: Path | None) -> None:
    if source and output and output.is_file() and Path(source).exists() and output.samefile(source):
        raise InputError(f"--output would overwrite the input, {source}. Choose another file.")


def _load(arguments: Namespace) -> Any:
    from nli_jax.inference.model_folder import load

    options = {name: getattr(arguments, name) for name in ("batch_size", "dtype", "max_pieces")}
    return load(arguments.model, arguments.task, **options)


def _refuse_flags(arguments: Namespace, mode: str, *flags: str) -> None:
    if given := [flag for flag in flags if getattr(arguments, flag)]:
        raise InputError(f"--{given[0]} does not apply with {mode}.")


def predict(arguments: Namespace) -> None:
    texts = {"premise": arguments.premise, "hypothesis": arguments.hypothesis}
    if sum(text is not None for text in texts.values()) != (0 if arguments.input else 2):
        raise InputError("Give either --premise and --hypothesis, or --input.")
    if arguments.explain and arguments.input:
        raise InputError("--explain draws one pair: give --premise and --hypothesis, not --input.")
    if not arguments.input:
        _refuse_flags(arguments, "--premise", "encoding")
    _refuse_overwriting(arguments.input, arguments.output)

    from nli_jax.data.formats.pair_files import pair_from_row
    from nli_jax.data.splits import parse_reading, read_source
    from nli_jax.inference.prediction_files import write_predictions

    reading = parse_reading(arguments.columns, None, arguments.encoding)
    pairs = read_source(arguments.input, reading) if arguments.input else [pair_from_row(texts, 0)]
    predictor = _load(arguments)
    if arguments.explain:
        from nli_jax.evaluation.explain.explanation import explain
        from nli_jax.evaluation.explain.picture import save_picture

        save_picture(explain(predictor, pair_from_row(texts, 0)), arguments.explain)
    write_predictions(predictor.stream(pairs), predictor.labels, arguments.output, arguments.format)


def evaluate(arguments: Namespace) -> None:
    if (arguments.model is None) == (arguments.predictions is None):
        raise InputError("Give either --model or --predictions.")
    for source in (arguments.data, arguments.predictions):
        _refuse_overwriting(source, arguments.output)

    from nli_jax.data.splits import parse_reading, read_source
    from nli_jax.evaluation.evaluate import evaluate_file, evaluate_model
    from nli_jax.evaluation.scores import format_scores

    source, ways = arguments.data, arguments.ways
    reading = parse_reading(arguments.columns, arguments.labels, arguments.encoding)
    rows = read_source(source, reading)
    if arguments.model:
        _refuse_flags(arguments, "--model", "prediction_columns", "prediction_labels", "match")
        scores = evaluate_model(_load(arguments), list(rows), source, ways)
    else:
        _refuse_flags(arguments, "--predictions", "max_pieces")
        # Not --encoding, since `predict` writes UTF-8 whatever it read.
        own = parse_reading(arguments.prediction_columns, arguments.prediction_labels)
        scores = evaluate_file(
            arguments.predictions, own, list(rows), source, ways, arguments.match, reading.labels
        )
    if arguments.output != Path("-"):
        print(format_scores(scores))
    if arguments.output:
        write_json(arguments.output, scores)


def convert(arguments: Namespace) -> None:
    from nli_jax.convert.any_source import convert
    from nli_jax.convert.converted import BERT_TOKENIZER, Options

    options = Options(arguments.labels, arguments.tokenizer or BERT_TOKENIZER)
    print(convert(arguments.source, arguments.output, options))


def export(arguments: Namespace) -> None:
    from nli_jax.convert.classifier import export_classifier

    export_classifier(arguments.model, arguments.output)
    print(f"Wrote {arguments.output}, which Transformers loads as a sequence classifier.")


def parse(arguments: Namespace) -> None:
    _refuse_overwriting(arguments.input, arguments.output)

    from nli_jax.syntax.source import open_parser
    from parser_port.annotate import annotate_file
    from parser_port.io.text_files import check_encoding

    parser = open_parser(arguments.parser or "bundled")
    with text_output(arguments.output) as file:
        file.writelines(annotate_file(parser, arguments.input, check_encoding(arguments.encoding)))


def sweep(arguments: Namespace) -> None:
    from nli_jax.experiments.sweep.runner import sweep

    sweep(arguments)


def report(arguments: Namespace) -> None:
    from nli_jax.experiments.report.content import report

    report(arguments.sources, arguments.markdown, arguments.html)
