"""Defines, checks and interprets the flags that several commands share."""

import argparse
import functools
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nli_jax.data.sets.named import NAMED_SETS
from nli_jax.runtime.outputs import output_format
from nli_jax.runtime.protected_files import require_replaceable
from parser_port.errors import InputError
from parser_port.io.chunks import started

if TYPE_CHECKING:
    from nli_jax.data.formats.pair_files import ReadOptions
    from nli_jax.data.formats.text_rows import TextNames, TextRow
    from nli_jax.evaluation.evaluate import EvaluationSet
    from nli_jax.predictor import Predictor

_LABELS_METAVAR = "a,b,c|FROM=TO,..."
FILE_FLAGS = ("prediction_columns", "prediction_labels", "match")
MODEL_FLAGS = ("max_pieces", "task", "batch_size", "dtype", "imports", "structure")
# Every flag of any command that can name a file to read.
_INPUT_FLAGS = (
    *("input", "data", "predictions", "document", "claims", "baseline", "candidate"),
    *("source", "sources", "parser", "imports"),
)


class Once(argparse.Action):
    """Stores a flag's value, and refuses a second value, which would silently replace the first."""

    def __call__(self, _: Any, arguments: Namespace, value: Any, flag: str | None = None) -> None:
        if getattr(arguments, self.dest) not in (None, value):
            raise InputError(f"{flag} is given twice, and takes one value.")
        setattr(arguments, self.dest, value)


def path(text: str) -> Path:
    """Parses a path and expands `~`, which the shell does not do in `--output=~/x`."""
    return Path(os.path.expanduser(text))  # noqa: PTH111  (Path raises for an unknown ~name.)


def names(text: str) -> list[str]:
    listed = [name.strip() for name in text.split(",")]
    if not all(listed):
        raise argparse.ArgumentTypeError("give names separated by commas")
    return listed


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"give a whole number from 1, not {text!r}")
    return int(text)


def add_model(parser: ArgumentParser, required: bool = True) -> None:
    text = "a workdir, a model folder, or a Transformers classifier's folder or name on the hub"
    parser.add_argument("--model", required=required, metavar="DIR|HUB_NAME[@REVISION]", help=text)


def add_model_options(parser: ArgumentParser) -> None:
    """Adds the flags that say how a model is loaded and run."""
    add = parser.add_argument_group("model options").add_argument
    text = "Python code that registers your own model"
    add("--import", dest="imports", action="append", default=[], metavar="FILE|MODULE", help=text)
    text = "truncate each pair to N subword tokens; default: the model's limit"
    add("--max_pieces", type=count, metavar="N", help=text)
    add("--task", metavar="NAME", help="which head of a multi-task model to use")
    add("--batch_size", type=count, metavar="N", help="most pairs in a batch; default: by device")
    text = "the precision of matmuls; default: float32; auto is bfloat16 where the device has it"
    add("--dtype", choices=("float32", "bfloat16", "auto"), help=text)


def add_structure(parser: ArgumentParser, more: str = "") -> None:
    text = "let parse trees correct the model on English text, with a reason for each change"
    parser.add_argument("--structure", action="store_true", help=text + more)


def load_model(source: str, arguments: Namespace, structure: bool = False) -> "Predictor":
    from nli_jax.loading import load

    options = {name: getattr(arguments, name) for name in ("batch_size", "max_pieces")}
    dtype = arguments.dtype or "float32"
    return load(source, arguments.task, dtype=dtype, structure=structure, **options)


def add_encoding(parser: ArgumentParser) -> None:
    text = "the input's text encoding, such as cp1251; default: detected, where that is certain"
    parser.add_argument("--encoding", default="", help=text)


def add_columns(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--columns",
        action=Once,
        metavar="ROLE=NAME,...",
        help="which columns hold the premise, hypothesis (or text), label and id, each by name "
        "or by position from 1; also takes header=yes|no and sheet=NAME",
    )


def add_text_file_options(parser: ArgumentParser, default_column: str) -> None:
    """Adds `--column` and `--encoding`, which `texts_in` reads."""
    text = f"the table column to read, by name or by position from 1; default: {default_column}"
    parser.add_argument("--column", metavar="NAME", action=Once, help=text)
    add_encoding(parser)


def text_rows_in(file: Path, columns: "TextNames", arguments: Namespace) -> Iterator["TextRow"]:
    """Streams a file's rows. The first is read now, to fail before a model is loaded."""
    from nli_jax.data.formats.text_rows import read_text_rows
    from parser_port.io.text_files import check_encoding

    return started(
        read_text_rows(file, columns, arguments.column, check_encoding(arguments.encoding))
    )


def texts_in(file: Path, columns: "TextNames", arguments: Namespace) -> Iterator[tuple[Any, str]]:
    """Streams the (id, text) of each row that `text_rows_in` finds."""
    return ((row.id, row.text) for row in text_rows_in(file, columns, arguments))


def add_row_output(parser: ArgumentParser) -> None:
    text = "a .jsonl, .json, .csv or .tsv file; default: JSON Lines on standard output"
    parser.add_argument("--output", type=path, metavar="FILE", help=text)


def add_data(parser: ArgumentParser, default_split: str) -> None:
    text = f"a named data set or a file of pairs; the default split is {default_split}"
    add = parser.add_argument
    add("--data", action=Once, required=True, metavar="NAME[:SPLIT]|FILE", help=text)


def add_evaluation_options(parser: ArgumentParser) -> None:
    """Adds the flags that `evaluate` and `compare` share: the data, its labels and the output."""
    add = parser.add_argument
    add_data(parser, "test")
    add("--by", metavar="COLUMN", help="break the scores down by a column, length or overlap")
    text = "also write the scores as JSON; - prints the JSON in place of the tables"
    add("--output", type=path, metavar="FILE.json", help=text)
    text = "what the data's labels mean: names for 0, 1, ..., or a mapping such as yes=entailment"
    add("--labels", action=Once, metavar=_LABELS_METAVAR, help=text)
    text = "score texts and labels as classify does, by this hypothesis with {} for the label"
    add("--template", action=Once, help=text)
    add_columns(parser)
    add_encoding(parser)
    group = parser.add_mutually_exclusive_group()
    add = functools.partial(group.add_argument, dest="ways", action="store_const")
    add("--two_way", const=2, help="count neutral and contradiction as one class")
    add("--three_way", const=3, help="keep three classes, even if the data has no contradiction")
    files = parser.add_argument_group("options for files of predictions")
    add = functools.partial(files.add_argument, action=Once)
    add("--prediction_columns", metavar="ROLE=NAME,...", help="which columns hold the label and id")
    add("--prediction_labels", metavar=_LABELS_METAVAR, help="default: the same as --labels")
    text = "how to match predictions to pairs; default: by id, if the file has the data's ids"
    files.add_argument("--match", choices=("id", "position"), help=text)


def evaluation_set(arguments: Namespace, models: Sequence[str] = ()) -> "EvaluationSet":
    """Returns the labelled data that the flags of `add_evaluation_options` describe."""
    from nli_jax.scoring import labelled_set

    names = ("template", "columns", "labels", "ways", "by", "encoding")
    return labelled_set(
        arguments.data, models, **{name: getattr(arguments, name) for name in names}
    )


def prediction_read_options(arguments: Namespace) -> "ReadOptions":
    """Returns how to read predictions. `--encoding` is not used, since `predict` writes UTF-8."""
    from nli_jax.data.splits import parse_read_options

    return parse_read_options(arguments.prediction_columns, arguments.prediction_labels)


def refuse_flags(arguments: Namespace, mode: str, *flags: str) -> None:
    """Raises InputError if any of `flags` was given, since they have no effect with `mode`."""
    if given := [flag for flag in flags if getattr(arguments, flag)]:
        raise InputError(f"--{given[0].replace('imports', 'import')} does not apply with {mode}.")


def check_outputs(arguments: Namespace, formats: Mapping[str, Sequence[str]]) -> None:
    """Raises InputError if an output would overwrite a protected file or has a wrong suffix.

    `formats` maps the command's output flags to the formats that each can write.
    """
    outputs = {flag: path for flag in formats if (path := getattr(arguments, flag))}
    for flag, path in outputs.items():
        require_replaceable(path, _input_files(arguments))
        output_format(path, formats[flag])
    if len({path.resolve() for path in outputs.values()}) < len(outputs):
        raise InputError(
            f"Two of --{', --'.join(outputs)} name the same file. Give different paths."
        )


def _input_files(arguments: Namespace) -> Iterator[Path]:
    """Yields the files that the command reads. A named data set stands for all of its splits."""
    for flag in _INPUT_FLAGS:
        given = getattr(arguments, flag, None) or []
        for source in given if isinstance(given, list) else [given]:
            yield Path(source).expanduser()
            if named := NAMED_SETS.get(str(source).partition(":")[0]):
                yield from (file.path for file in map(named.local_file, named.counts) if file)
