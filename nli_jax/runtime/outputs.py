"""Writes the files and folders that a user asks for. Every command's output goes through here."""

import bz2
import contextlib
import functools
import glob
import gzip
import io
import itertools
import lzma
import os
import re
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, TextIO

from parser_port.errors import InputError
from parser_port.io.storage import atomic_file, atomic_folder, json_text, partial_path

STANDARD_OUTPUT = Path("-")
FOLDER = "folder"
_COMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SYNONYMS = {"ndjson": "jsonl", "htm": "html", "markdown": "md", "conll": "conllu", "tab": "tsv"}
# The suffixes that promise a format. Any other, such as `.txt` or `.out`, promises none.
_FORMATS = re.compile(
    "jsonl?|[ct]sv|xls[xm]?|ods|parquet|arrow|feather|xml|ya?ml|toml|html|md|tex|docx?|conllu"
    "|pdf|png|svg|jpe?g|zip|tar|tgz|zst|7z|db|sqlite|pkl|pickle|np[yz]|h5|onnx|pth?|bin|ckpt"
    "|safetensors|gguf|tflite"
)
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def output_format(path: Path | None, formats: Sequence[str]) -> str:
    """Returns the format that the suffix of `path` names, by default the first of `formats`.

    Raises InputError if the suffix names a known format that is not among `formats`.
    """
    name = Path((path or STANDARD_OUTPUT).name.lower())
    if name.suffix in _COMPRESSORS:
        name = Path(name.name + ".zip" if FOLDER in formats else name.stem)
    named = _SYNONYMS.get(name.suffix[1:], name.suffix[1:])
    if not _FORMATS.fullmatch(named):
        return formats[0]
    if named not in formats:
        written = " or ".join("a folder" if each == FOLDER else f".{each}" for each in formats)
        raise InputError(
            f"This output is {written}, which is not what the name {path} says. Change the name."
        )
    return named


def _open_descriptor(path: Path) -> int | None:
    """Returns the file descriptor that `path` stands for, if the shell has opened it for us."""
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", str(path))
    return int(numbered[1]) if numbered else None


def is_stream(path: Path) -> bool:
    """Returns whether `path` is a pipe, device or open descriptor, which cannot be replaced."""
    is_device = path.exists() and not path.is_file() and not path.is_dir()
    return path == STANDARD_OUTPUT or is_device or _open_descriptor(path) is not None


@contextlib.contextmanager
def binary_output(path: Path) -> Iterator[IO[bytes]]:
    """Opens `path` for writing, compressed by suffix: a file atomically, a stream by appending."""
    with contextlib.ExitStack() as stack:
        if is_stream(path):
            sys.stdout.flush()
            descriptor = _open_descriptor(path)
            file = stack.enter_context(open(descriptor or path, "ab", closefd=not descriptor))
        else:
            stack.enter_context(_leaving_nothing_behind(path.resolve()))
            file = stack.enter_context(stack.enter_context(atomic_file(path)).open("wb"))
        if compress := _COMPRESSORS.get(path.suffix.lower()):
            file = stack.enter_context(compress(file, "wb"))
        yield file


@contextlib.contextmanager
def text_output(path: Path | None) -> Iterator[TextIO]:
    """Opens an output for UTF-8 text. With no path, or with `-`, it is standard output."""
    if path is None or path == STANDARD_OUTPUT:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        yield sys.stdout
        return
    with binary_output(path) as file, io.TextIOWrapper(file, "utf-8", newline="") as text:
        yield text


def json_output(path: Path, content: Any) -> None:
    """Writes a JSON value to an output file or stream."""
    with text_output(path) as file:
        file.write(json_text(content))


@contextlib.contextmanager
def folder_output(path: Path) -> Iterator[Path]:
    """Yields a scratch folder, whose files become the new or empty folder `path` at the end."""
    path = path.expanduser()
    with _leaving_nothing_behind(path.resolve()), atomic_folder(path) as partial:
        yield partial


@contextlib.contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """Yields a scratch folder next to the output `path`, from which files can move atomically."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file to write.")
    with _leaving_nothing_behind(path.absolute()):
        (scratch := partial_path(path.absolute().parent, path.name)).mkdir()
        yield scratch


@contextlib.contextmanager
def _leaving_nothing_behind(path: Path) -> Iterator[None]:
    """Locks `path` for writing, and removes the write's scratch files however the write ends.

    The next write removes any scratch files that `kill -9` left. Holding the lock proves that they
    do not belong to a command that is still running.
    """
    import filelock

    place = path if path.is_dir() else path.parent
    new_folders = list(itertools.takewhile(lambda each: not each.exists(), path.parents))
    lock = place / f".{path.name}.lock.partial"

    def remove_scratch() -> None:
        for scratch in place.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.partial"):
            shutil.rmtree(scratch, ignore_errors=True) if scratch.is_dir() else scratch.unlink()

    def clean_up() -> None:
        remove_scratch()
        lock.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # They are not empty if the write succeeded.
            for folder in new_folders:
                folder.rmdir()

    try:
        place.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(lock, blocking=False), _finally_even_on_signals(clean_up):
            remove_scratch()
            yield
    except filelock.Timeout:
        raise InputError(f"Another command is writing {path}.") from None
    except OSError as error:
        if error.filename and not str(error.filename).startswith(str(place)):
            raise  # It concerns a file that the command reads.
        raise InputError(f"{path} could not be written: {error.strerror or error}.") from None


@contextlib.contextmanager
def _finally_even_on_signals(clean_up: Callable[[], None]) -> Iterator[None]:
    """Runs `clean_up` after the block, and also before SIGTERM or SIGHUP ends the process."""

    def stop(number: int, *_: object) -> None:
        clean_up()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (n for n in _STOP_SIGNALS if signal.getsignal(n) == signal.SIG_DFL):
                stack.callback(functools.partial(signal.signal, number, signal.SIG_DFL))
                signal.signal(number, stop)
        stack.callback(clean_up)
        yield
