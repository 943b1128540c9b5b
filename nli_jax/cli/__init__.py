"""Parses the command line, runs the chosen command, and reports errors without a traceback.

Each command is a module with `add_flags` and `run`, and its docstring is its help. Its `OUTPUTS`
maps each output flag to the formats that it can write. A command imports what it needs inside
`run`, so that `--help` is instant.
"""

import argparse
import contextlib
import importlib
import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from typing import NoReturn

from nli_jax import __version__
from nli_jax.cli import train
from nli_jax.cli.flags import check_outputs
from nli_jax.runtime.interrupts import insistent_interrupts
from nli_jax.runtime.process_settings import ignore_absent_gpu, keep_to_this_host
from nli_jax.runtime.user_code import import_code
from parser_port.errors import InputError
from parser_port.nn.device_errors import advice_if_out_of_memory

_NAMES = (
    *("train", "configs", "predict", "classify", "check", "evaluate", "compare"),
    *("convert", "export", "parse", "augment", "sweep", "report"),
)
_COMMANDS = {name: importlib.import_module(f"{__name__}.{name}") for name in _NAMES}
_OVERRIDE = "--config."
_MEMORY_ADVICE = "Try NLI_JAX_TUNING=cpu, whose batch sizes are smaller, or a smaller model."


def _argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="nli-jax",
        usage="%(prog)s [train] --config=NAME|FILE [--workdir=DIR] [--config.FIELD=VALUE ...]\n"
        "       %(prog)s COMMAND [--help] ...",
        description="Syntax-aware natural language inference. Without a command it trains a model. "
        "Running the same line again resumes the run.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    train.add_flags(parser)
    commands = parser.add_subparsers(dest="command", title="commands", prog="nli-jax", metavar="")
    for name, command in _COMMANDS.items():
        text = command.__doc__
        subparser = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        command.add_flags(subparser)
    return parser


def _split_overrides(words: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Extracts `--config.FIELD=VALUE` and `--config.FIELD VALUE`, which argparse cannot list."""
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
    # The top-level parser has training's flags, so the word `train` is dropped.
    arguments = parser.parse_args(others[1:] if others[:1] == ["train"] else others)
    arguments.overrides = overrides
    if mistake := train.misplaced_flags(arguments):
        parser.error(mistake)
    command = _COMMANDS.get(arguments.command, train)
    check_outputs(arguments, getattr(command, "OUTPUTS", {}))
    ignore_absent_gpu()
    # Transformers would warn that PyTorch is absent, though it only supplies a tokenizer.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    if arguments.command:
        keep_to_this_host()
    for name in getattr(arguments, "imports", ()):
        import_code(name)
    # Training and prediction give advice of their own. This covers loading weights and parsing.
    with advice_if_out_of_memory(lambda: _MEMORY_ADVICE):
        command.run(arguments)
    sys.stdout.flush()


class _ProgressBarSafeHandler(logging.Handler):
    """Writes log messages to standard error without breaking the progress bars."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


@contextlib.contextmanager
def _logging(package: str) -> Iterator[None]:
    logger, handler = logging.getLogger(package), _ProgressBarSafeHandler()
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
    """Runs the command in `words`, or else in `sys.argv`. A failure exits with a short message."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Labels may not fit the locale.
    try:
        with insistent_interrupts(), _logging("nli_jax"), _logging("parser_port"):
            _run(sys.argv[1:] if words is None else words)
    except InputError as error:
        _fail(f"error: {error}")
    except BrokenPipeError:  # The next program in the pipe, such as `head`, has stopped reading.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        _fail(f"error: {error}")
    except MemoryError as error:
        _fail(f"error: out of memory. Lower the batch size or the model's sizes. {error}")
    except KeyboardInterrupt:
        _fail("Interrupted.", 130)
