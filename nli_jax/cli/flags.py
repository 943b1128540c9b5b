"""The flags that several commands share, and what they stand for."""

import argparse
import functools
import itertools
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from parser_port.errors import InputError

if TYPE_CHECKING:
    from nli_jax.data.formats.pair_files import ReadOptions
    from nli_jax.data.formats.text_rows import TextNames
    from nli_jax.evaluation.evaluate import EvaluationSet
    from nli_jax.predictor import Predictor

LABEL_NAMES = "a,b,c|FROM=TO,..."
FILE_FLAGS = ("prediction_columns", "prediction_labels", "match")
MODEL_FLAGS = ("max_pieces", "task", "batch_size", "dtype", "imports")


class Once(argparse.Action):
    """Stores a flag's value, and refuses a second one, which would silently replace the first."""

    def __call__(self, _: Any, arguments: Namespace, value: Any, flag: str | None = None) -> None:
        if getattr(arguments, self.dest) not in (None, value):
            raise InputError(f"{flag} is given twice, and takes one value.")
        setattr(arguments, self.dest, value)


def path(text: str) -> Path:
    """Reads a path. The shell does not expand the `~` in `--output=~/x`."""
    return Path(os.path.expanduser(text))  # noqa: PTH111  (Path raises for an unknown ~name.)


def names(text: str) -> list[str]:
    found = [name.strip() for name in text.split(",")]
    if not all(found):
        raise argparse.ArgumentTypeError("give names with commas between")
    return found


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"give a whole number from 1, not {text!r}")
    return int(text)


def add_model(parser: ArgumentParser, required: bool = True) -> None:
    parser.add_argument(
        "--model",
        required=required,
        metavar="DIR|HUB_NAME[@REVISION]",
        help="a workdir, a model folder, or a classifier on the Hugging Face hub",
    )


def add_model_options(parser: ArgumentParser) -> None:
    """The flags that `load_model` reads."""
    add = parser.add_argument_group("how a model runs").add_argument
    add(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="FILE|MODULE",
        help="your code that registers the model",
    )
    add("--max_pieces", type=count, metavar="N", help="cut pairs here; default: the model's")
    add("--task", metavar="NAME", help="the head of a multi-task model")
    add("--batch_size", type=count, metavar="N", help="most pairs at once; default: by device")
    add(
        "--dtype",
        choices=("float32", "bfloat16", "auto"),
        help="of the model's products; default: float32; auto is bfloat16 where the device has it",
    )


def load_model(source: str, arguments: Namespace) -> "Predictor":
    from nli_jax.loading import load

    options = {name: getattr(arguments, name) for name in ("batch_size", "max_pieces")}
    return load(source, arguments.task, dtype=arguments.dtype or "float32", **options)


def add_encoding(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--encoding", default="", help="such as cp1251; default: detected, where that is certain"
    )


def add_columns(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--columns",
        action=Once,
        metavar="ROLE=NAME,...",
        help="for premise, hypothesis, label, id: a name, or a position from 1; also "
        "header=yes|no and sheet=NAME",
    )


def add_text_file_options(parser: ArgumentParser, usual: str) -> None:
    """The flags that `texts_in` reads."""
    parser.add_argument(
        "--column",
        metavar="NAME",
        action=Once,
        help=f"in a table: a name, or a position from 1; default: {usual}",
    )
    add_encoding(parser)


def texts_in(file: Path, usual: "TextNames", arguments: Namespace) -> Iterator[tuple[Any, str]]:
    """The first is read at once, so that a bad file is refused before a model is fetched."""
    from nli_jax.data.formats.text_rows import read_texts
    from parser_port.io.text_files import check_encoding

    texts = read_texts(file, usual, arguments.column, check_encoding(arguments.encoding))
    return itertools.chain(list(itertools.islice(texts, 1)), texts)


def add_row_output(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        type=path,
        metavar="FILE",
        help="as .jsonl, .json, .csv or .tsv; default: JSON Lines on standard output",
    )


def add_scoring(parser: ArgumentParser) -> None:
    """The flags that `evaluation_set` and `prediction_read_options` read, and `--output`."""
    add = parser.add_argument
    add(
        "--data",
        action=Once,
        required=True,
        metavar="NAME[:SPLIT]|FILE",
        help="the default split is test",
    )
    add("--by", metavar="COLUMN", help="also score each value of a column, length or overlap")
    add(
        "--output", type=path, metavar="FILE.json", help="also write the scores; - prints only that"
    )
    add(
        "--labels",
        action=Once,
        metavar=LABEL_NAMES,
        help="what the labels 0, 1, ..., or any others, mean",
    )
    add_columns(parser)
    add_encoding(parser)
    ways = functools.partial(
        parser.add_mutually_exclusive_group().add_argument, dest="ways", action="store_const"
    )
    ways("--two_way", const=2, help="count neutral and contradiction as one class")
    ways("--three_way", const=3, help="keep them apart, though the data has no contradiction")
    of_file = parser.add_argument_group("for files of predictions").add_argument
    of_file("--prediction_columns", action=Once, metavar="ROLE=NAME,...", help="for label and id")
    of_file("--prediction_labels", action=Once, metavar=LABEL_NAMES, help="default: --labels")
    of_file("--match", choices=("id", "position"), help="default: by id, if it has the data's")


def evaluation_set(arguments: Namespace) -> "EvaluationSet":
    from nli_jax.data.splits import parse_read_options
    from nli_jax.evaluation.evaluate import EvaluationSet

    read_options = parse_read_options(arguments.columns, arguments.labels, arguments.encoding)
    return EvaluationSet(arguments.data, read_options, arguments.ways, arguments.by)


def prediction_read_options(arguments: Namespace) -> "ReadOptions":
    """How to read a file of predictions.

    Without --encoding, since `predict` writes UTF-8 whatever it read.
    """
    from nli_jax.data.splits import parse_read_options

    return parse_read_options(arguments.prediction_columns, arguments.prediction_labels)


def refuse_flags(arguments: Namespace, mode: str, *flags: str) -> None:
    """Refuses any of `flags` that was given, since it would have no effect in this mode."""
    if given := [flag for flag in flags if getattr(arguments, flag)]:
        raise InputError(f"--{given[0].replace('imports', 'import')} does not apply with {mode}.")
