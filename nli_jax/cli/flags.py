"""The flags that several commands share, and what they stand for."""

import argparse
import functools
import itertools
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from parser_port.errors import InputError

if TYPE_CHECKING:
    from nli_jax.data.formats.pair_files import Reading
    from nli_jax.evaluation.evaluate import TestSet
    from nli_jax.inference.predictor import Predictor

LABEL_NAMES = "a,b,c|FROM=TO,..."
FILE_FLAGS = ("prediction_columns", "prediction_labels", "match")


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
        default="float32",
        help="of the model's products; auto is bfloat16 where the device has it",
    )


def load_model(path: str, arguments: Namespace) -> "Predictor":
    from nli_jax.inference.model_folder import load

    options = {name: getattr(arguments, name) for name in ("batch_size", "dtype", "max_pieces")}
    return load(path, arguments.task, **options)


def add_encoding(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--encoding", default="", help="such as cp1251; default: UTF-8, UTF-16 or Windows-1252"
    )


def add_columns(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--columns",
        metavar="ROLE=NAME,...",
        help="for premise, hypothesis, label, id: a name, or a position from 1",
    )


def add_text_file_options(parser: ArgumentParser, usual: str) -> None:
    """The flags that `texts_in` reads, and `--output`."""
    parser.add_argument("--column", metavar="NAME", help=f"in a table; default: {usual}")
    parser.add_argument("--output", type=Path, metavar="FILE", help="default: standard output")
    add_encoding(parser)


def texts_in(path: Path, usual: Sequence[str], arguments: Namespace) -> Iterator[tuple[Any, str]]:
    """The first is read at once, so that a bad file is refused before a model is fetched."""
    from nli_jax.data.formats.text_rows import read_texts
    from parser_port.io.text_files import check_encoding

    texts = read_texts(
        path.expanduser(), usual, arguments.column, check_encoding(arguments.encoding)
    )
    return itertools.chain(list(itertools.islice(texts, 1)), texts)


def add_scoring(parser: ArgumentParser) -> None:
    """The flags that `test_set` and `file_reading` read, and `--output`."""
    add = parser.add_argument
    add("--data", required=True, metavar="NAME[:SPLIT]|FILE", help="the default split is test")
    add("--by", metavar="COLUMN", help="also score each value of a column, length or overlap")
    add(
        "--output", type=Path, metavar="FILE.json", help="also write the scores; - prints only that"
    )
    add("--labels", metavar=LABEL_NAMES, help="what the labels 0, 1, ..., or any others, mean")
    add_columns(parser)
    add_encoding(parser)
    ways = functools.partial(
        parser.add_mutually_exclusive_group().add_argument, dest="ways", action="store_const"
    )
    ways("--two_way", const=2, help="count neutral and contradiction as one class")
    ways("--three_way", const=3, help="never do, even if the data has no contradiction")
    of_file = parser.add_argument_group("for files of predictions").add_argument
    of_file("--prediction_columns", metavar="ROLE=NAME,...", help="for label and id")
    of_file("--prediction_labels", metavar=LABEL_NAMES, help="default: --labels")
    of_file("--match", choices=("id", "position"), help="default: by id, if it has the data's")


def test_set(arguments: Namespace) -> "TestSet":
    from nli_jax.data.splits import parse_reading
    from nli_jax.evaluation.evaluate import TestSet

    reading = parse_reading(arguments.columns, arguments.labels, arguments.encoding)
    return TestSet(arguments.data, reading, arguments.ways, arguments.by)


def file_reading(arguments: Namespace) -> "Reading":
    """How to read a file of predictions.

    Without --encoding, since `predict` writes UTF-8 whatever it read.
    """
    from nli_jax.data.splits import parse_reading

    return parse_reading(arguments.prediction_columns, arguments.prediction_labels)


def refuse_flags(arguments: Namespace, mode: str, *flags: str) -> None:
    if given := [flag for flag in flags if getattr(arguments, flag)]:
        raise InputError(f"--{given[0]} does not apply with {mode}.")


def refuse_overwriting(
    sources: Iterable[Path | str | None], output: Path | None, flag: str = "--output"
) -> None:
    for source in filter(None, sources):
        read = Path(source).expanduser()
        if output and output.is_file() and read.exists() and output.samefile(read):
            raise InputError(f"{flag} would overwrite the input, {source}. Choose another file.")
