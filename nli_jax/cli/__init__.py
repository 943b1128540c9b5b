"""The command line: which command runs, and how its errors reach the user.

Each command is a module with `add_flags` and `run`, and its docstring is its help. Its `OUTPUTS`
has the flags that name an output, each with the formats that it can write. A command imports what
it needs inside `run`, so that `--help` is instant.
"""

import argparse
import contextlib
import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from typing import NoReturn

from nli_jax import __version__
from nli_jax.cli import (
    augment,
    check,
    classify,
    compare,
    configs,
    convert,
    evaluate,
    export,
    parse,
    predict,
    report,
    sweep,
    train,
)
from nli_jax.cli.output_checks import check_outputs
from nli_jax.runtime.interrupts import insistent_interrupts
from nli_jax.runtime.process_settings import ignore_absent_gpu, keep_to_this_host
from nli_jax.runtime.user_code import import_code
from parser_port.errors import InputError
from parser_port.nn.device_errors import advice_if_out_of_memory

_COMMANDS = {
    "train": train,
    "configs": configs,
    "predict": predict,
    "classify": classify,
    "check": check,
    "evaluate": evaluate,
    "compare": compare,
    "convert": convert,
    "export": export,
    "parse": parse,
    "augment": augment,
    "sweep": sweep,
    "report": report,
}
_OVERRIDE = "--config."
_SMALLER = "Try NLI_JAX_TUNING=cpu, whose batch sizes are smaller, or a smaller model."


def _argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="nli-jax",
        usage="%(prog)s [train] --config=NAME|FILE [--workdir=DIR] [--config.FIELD=VALUE ...]\n"
        "       %(prog)s COMMAND [--help] ...",
        description="Syntax-aware natural language inference. Without a command it trains, and "
        "running the same line again resumes.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    train.add_flags(parser)
    commands = parser.add_subparsers(dest="command", title="commands", prog="nli-jax", metavar="")
    for name, command in _COMMANDS.items():
        summary = command.__doc__
        command.add_flags(
            commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        )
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
    # Training's flags are the program's own, so its name adds nothing.
    arguments = parser.parse_args(others[1:] if others[:1] == ["train"] else others)
    arguments.overrides = overrides
    if mistake := train.misplaced_flags(arguments):
        parser.error(mistake)
    if hasattr(command := _COMMANDS.get(arguments.command, train), "OUTPUTS"):
        check_outputs(arguments, command.OUTPUTS)
    ignore_absent_gpu()
    if arguments.command:
        keep_to_this_host()
    for name in getattr(arguments, "imports", ()):
        import_code(name)
    # Training and prediction name a batch size themselves. This is for the weights and the parser.
    with advice_if_out_of_memory(lambda: _SMALLER):
        command.run(arguments)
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
