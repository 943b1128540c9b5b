"""The command line: its arguments, and how errors reach the user."""

import argparse
import contextlib
import functools
import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn

from nli_jax.experiments.arguments import add_commands, count
from nli_jax.runtime.interrupts import insistent_interrupts
from parser_port.errors import InputError

_OVERRIDE = "--config."


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _picture(text: str) -> Path:
    if Path(text).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise argparse.ArgumentTypeError(f"{text!r} must end in .png, .svg or .pdf")
    return Path(text)


def _argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="nli-jax",
        usage="%(prog)s --config=NAME|FILE [--workdir=DIR] [--config.FIELD=VALUE ...]\n"
        "       %(prog)s COMMAND [--help] ...",
        description="Syntax-aware natural language inference. Without a command it trains, and "
        "running the same line again resumes.",
        allow_abbrev=False,
    )
    parser.add_argument("--config", metavar="NAME|FILE", help="such as da_sa or configs/bert_lf.py")
    parser.add_argument("--workdir", metavar="DIR|URL", help="default: runs/CONFIG-HASH")
    # How a sweep asks for several seeds in one process.
    parser.add_argument("--seed_in", nargs=2, action="append", default=[], help=argparse.SUPPRESS)
    before = parser.add_argument_group("in place of training")
    either = before.add_mutually_exclusive_group().add_argument
    either(
        "--dry-run",
        dest="plan_only",
        action="store_true",
        help="check the config, data and workdir; print steps, shapes and memory",
    )
    either("--prepare", action="store_true", help="download, and fill the vector and syntax caches")
    before.add_argument(
        "--devices", type=count, metavar="N", help="plan --dry-run for so many GPUs or TPU cores"
    )
    hosts = parser.add_argument_group("training on several hosts (the same line on each)")
    hosts.add_argument("--distributed", action="store_true", help="detect a TPU pod or Slurm job")
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="or name process 0's address")
    hosts.add_argument("--num_processes", type=int, metavar="N")
    hosts.add_argument("--process_id", type=int, metavar="I", help="from 0")
    commands = parser.add_subparsers(dest="command", title="commands", prog="nli-jax", metavar="")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    def add_model(to: argparse.ArgumentParser, required: bool = True) -> None:
        to.add_argument(
            "--model", required=required, metavar="DIR", help="a workdir or model folder"
        )

    predict = command("predict", "label one pair or a file of pairs")
    add_model(predict)
    predict.add_argument("--premise", metavar="TEXT")
    predict.add_argument("--hypothesis", metavar="TEXT")
    predict.add_argument(
        "--explain", type=_picture, metavar="FILE", help="draw that pair, as .png, .svg or .pdf"
    )
    predict.add_argument("--input", metavar="FILE|NAME[:SPLIT]", help="- is standard input")
    predict.add_argument("--output", type=Path, metavar="FILE", help="default: standard output")
    predict.add_argument(
        "--format",
        choices=("jsonl", "csv", "tsv", "hans", "mnli", "glue"),
        help="default: csv or tsv if --output ends so, else jsonl",
    )

    evaluate = command("evaluate", "score a model, or a file of predictions, on labelled pairs")
    add_model(evaluate, required=False)
    evaluate.add_argument("--predictions", type=Path, metavar="FILE", help="in place of --model")
    evaluate.add_argument(
        "--data", required=True, metavar="NAME[:SPLIT]|FILE", help="the default split is test"
    )
    evaluate.add_argument(
        "--labels",
        metavar="a,b,c|FROM=TO,...",
        help="what the labels 0, 1, ..., or any others, mean",
    )
    ways = functools.partial(
        evaluate.add_mutually_exclusive_group().add_argument, dest="ways", action="store_const"
    )
    ways("--two_way", const=2, help="count neutral and contradiction as one class")
    ways("--three_way", const=3, help="never do, even if the data has no contradiction")
    of_file = evaluate.add_argument_group("for --predictions").add_argument
    of_file("--prediction_columns", metavar="ROLE=NAME,...", help="for label and id")
    of_file("--prediction_labels", metavar="a,b,c|FROM=TO,...", help="default: --labels")
    of_file("--match", choices=("id", "position"), help="default: by id, if it has the data's")
    evaluate.add_argument("--output", type=Path, metavar="FILE.json", help="also write the scores")

    for reader in (predict, evaluate):
        reader.add_argument(
            "--columns",
            metavar="ROLE=NAME,...",
            help="for premise, hypothesis, label, id: a name, or a position from 1",
        )
        reader.add_argument(
            "--max_pieces", type=count, metavar="N", help="cut pairs here; default: the model's"
        )
        reader.add_argument("--task", metavar="NAME", help="the head of a multi-task model")
        reader.add_argument(
            "--batch_size",
            type=count,
            metavar="N",
            help="pairs a call; default: by device and length",
        )
        reader.add_argument(
            "--dtype",
            choices=("float32", "bfloat16", "auto"),
            default="float32",
            help="of the model's products; auto is bfloat16 where the device has it",
        )

    convert = command("convert", "turn an AllenNLP, Hugging Face or MT-DNN checkpoint into ours")
    convert.add_argument("--source", required=True, metavar="FILE|FOLDER|HUB_NAME")
    convert.add_argument("--output", type=Path, required=True, metavar="DIR")
    convert.add_argument("--labels", type=_names, metavar="a,b,c", help="the classes, in order")
    convert.add_argument(
        "--tokenizer",
        metavar="FOLDER|HUB_NAME",
        help="for a BERT without one; default: BERT-base's",
    )

    export = command("export", "write a BERT or RoBERTa classifier as a folder for Transformers")
    add_model(export)
    export.add_argument("--output", type=Path, required=True, metavar="DIR")

    parse = command("parse", "tag and parse sentences, as CoNLL-U")
    parse.add_argument("--parser", metavar="DIR", help="default: the bundled parser")
    parse.add_argument(
        "--input", type=Path, required=True, metavar="FILE", help="a sentence a line, or CoNLL-U"
    )
    parse.add_argument("--output", type=Path, metavar="FILE", help="default: standard output")

    for reader in (predict, evaluate, parse):
        reader.add_argument(
            "--encoding", default="", help="such as cp1251; default: UTF-8, UTF-16 or Windows-1252"
        )

    add_commands(command)
    return parser


def _split_overrides(words: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Takes out `--config.FIELD=VALUE` and `--config.FIELD VALUE`, which argparse cannot list."""
    others, overrides = [], {}
    remaining = iter(words)
    for word in remaining:
        if not word.startswith(_OVERRIDE):
            others.append(word)
            continue
        field, equals, attached = word.removeprefix(_OVERRIDE).partition("=")
        value = attached if equals else next(remaining, None)
        if value is None or (not equals and value.startswith("--")):
            raise InputError(f"{word} needs a value: {word}=VALUE.")
        overrides[field] = value
    return others, overrides


def _run(words: Sequence[str]) -> None:
    others, overrides = _split_overrides(words)
    parser = _argument_parser()
    arguments = parser.parse_args(others)
    if arguments.command is None and arguments.config is None:
        parser.error("give --config to train, or a command; --help lists them")
    stray_overrides = overrides and arguments.command != "sweep"
    if arguments.command and (stray_overrides or arguments.config or arguments.workdir):
        parser.error(f"--config and --workdir are for training, not for {arguments.command}")
    if arguments.command and (arguments.distributed or arguments.coordinator):
        parser.error(f"several hosts are for training, not for {arguments.command}")
    if arguments.command and (arguments.plan_only or arguments.prepare):
        parser.error(f"--dry-run and --prepare before {arguments.command} are for training")
    if arguments.devices and not arguments.plan_only:
        parser.error("--devices is for --dry-run. Training uses all devices that it can see")
    arguments.overrides = overrides

    from nli_jax import commands
    from nli_jax.runtime import process_settings

    if arguments.plan_only or arguments.prepare:  # The line that will train also works here.
        arguments.distributed = False
        arguments.coordinator = arguments.num_processes = arguments.process_id = None
    if not (arguments.distributed or arguments.coordinator):
        process_settings.keep_to_this_host()
    if arguments.command in (None, "predict", "evaluate", "parse"):
        process_settings.tune_for_installed_devices()
        process_settings.keep_compiled_programs()
    getattr(commands, arguments.command or "train")(arguments)
    sys.stdout.flush()


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


@contextlib.contextmanager
def _logging(package: str) -> Iterator[None]:
    logger, handler = logging.getLogger(package), _AboveProgressBars()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    propagate, logger.propagate = logger.propagate, False  # absl gives the root logger a handler.
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = propagate


def _fail(message: str, status: int = 1) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)


def main(words: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Labels may not fit the locale.
    try:
        with insistent_interrupts(), _logging("nli_jax"), _logging("parser_port"):
            _run(sys.argv[1:] if words is None else words)
    except InputError as error:
        _fail(f"error: {error}")
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        _fail(f"error: {error}")
    except MemoryError as error:
        _fail(f"error: out of memory. Lower the batch size or the model's sizes. {error}")
    except KeyboardInterrupt:
        _fail("Interrupted.", 130)
