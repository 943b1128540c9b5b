"""What each command does. Imports are local, so that a command loads only what it uses."""

import json
from argparse import Namespace
from pathlib import Path

from parser_port.errors import InputError
from parser_port.storage import text_output, write_json


def train(arguments: Namespace) -> None:
    from nli_jax.config import get_config, override

    config = get_config(arguments.config)
    for field, text in arguments.overrides.items():
        override(config, field, text)

    from nli_jax.training.run import train_and_evaluate
    from nli_jax.training.workdir import default_workdir

    workdir = arguments.workdir or default_workdir(Path(arguments.config).stem, config)
    results = train_and_evaluate(config, workdir)
    print(json.dumps({**results, "workdir": str(workdir)}))


def _refuse_overwriting(source: Path | str | None, output: Path | None) -> None:
    if source and output and output.is_file() and Path(source).exists() and output.samefile(source):
        raise InputError(f"--output would overwrite the input, {source}. Choose another file.")


def predict(arguments: Namespace) -> None:
    texts = {"premise": arguments.premise, "hypothesis": arguments.hypothesis}
    if sum(text is not None for text in texts.values()) != (0 if arguments.input else 2):
        raise InputError("Give either --premise and --hypothesis, or --input.")
    _refuse_overwriting(arguments.input, arguments.output)

    from nli_jax.data.pair_files import pair_from_row, read_pairs
    from nli_jax.evaluation.evaluate import write_predictions
    from nli_jax.model_folder import load

    pairs = read_pairs(arguments.input) if arguments.input else [pair_from_row(texts, 0)]
    write_predictions(load(arguments.model, arguments.task).stream(pairs), arguments.output)


def evaluate(arguments: Namespace) -> None:
    _refuse_overwriting(arguments.data, arguments.output)

    from nli_jax.data.splits import labelled, read_source
    from nli_jax.evaluation.evaluate import evaluate, name_labels
    from nli_jax.model_folder import load

    pairs = labelled(read_source(arguments.data), arguments.data)
    if arguments.labels:
        pairs = name_labels(pairs, arguments.labels)
    scores = evaluate(load(arguments.model, arguments.task), pairs)
    print(json.dumps(scores))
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

    parser = open_parser(arguments.parser or "bundled")
    with text_output(arguments.output) as file:
        file.writelines(annotate_file(parser, arguments.input))
