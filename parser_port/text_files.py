"""Reading files line by line, whatever their compression and encoding."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from parser_port.errors import InputError

STANDARD_INPUT = Path("-")
MAX_LINE = 1_000_000
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
# bzip2 reports damage as an OSError, and zip a password or strange method as a RuntimeError.
_DAMAGED = (
    EOFError,
    OSError,
    RuntimeError,
    UnicodeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
)


@contextlib.contextmanager
def open_bytes(path: Path, member: str | None = None) -> Iterator[io.BufferedReader]:
    """Opens a file, or `-`, and undoes gzip, bzip2, xz or zip. `member` picks from a zip."""
    with contextlib.ExitStack() as stack:
        try:
            file: Any = sys.stdin.buffer if path == STANDARD_INPUT else None
            file = file or stack.enter_context(path.open("rb"))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        try:
            start = file.peek(8)
            if start.startswith(b"PK\x03\x04"):
                archive = stack.enter_context(zipfile.ZipFile(file))
                file = stack.enter_context(archive.open(_choose_member(archive, path, member)))
            for magic, decompress in _DECOMPRESSORS.items():
                if re.match(magic, start):
                    file = stack.enter_context(decompress(file))
            yield file if isinstance(file, io.BufferedReader) else io.BufferedReader(file, 2**16)
        except _DAMAGED as error:
            raise InputError(f"{path} is damaged or cut short: {error}") from None


def _choose_member(archive: zipfile.ZipFile, path: Path, member: str | None) -> str:
    names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")]
    if "[Content_Types].xml" in names or "content.xml" in names:
        raise InputError(f"{path} is a workbook or document. Save it as CSV.")
    if member in names:
        return str(member)
    if member is None and len(names) == 1:
        return names[0]
    wanted = f"no {member}" if member else f"{len(names)} files"
    raise InputError(f"{path} is a zip archive with {wanted}. Unpack it and name the file to read.")


def decode(file: io.BufferedReader, path: Path) -> Iterator[str]:
    """Yields lines with their ends, and a line past `MAX_LINE` in several pieces.

    Only LF, CRLF and CR end a line, unlike in `str.splitlines`.
    """
    start = file.peek(2)[:2]
    encoding = "utf-16" if start in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"
    if start.count(0) == 1 and start.strip(b"\0") >= b" ":  # UTF-16 with no byte-order mark.
        encoding = "utf-16-le" if start[0] else "utf-16-be"
    text, number = io.TextIOWrapper(file, encoding, errors="surrogateescape"), 1
    try:
        while piece := text.readline(MAX_LINE + 1):
            if "\0" in piece:
                raise InputError(f"{path}, line {number}: this is not a text file.")
            yield piece if piece.isascii() else _repair_encoding(piece, path, number)
            number += piece.endswith("\n")
    except UnicodeError as error:
        raise InputError(f"{path} is not valid UTF-16: {error}") from None
    finally:
        if not text.closed:
            text.detach()  # Standard input is not ours to close.


def whole_lines(pieces: Iterator[str], path: Path, first: int = 1) -> Iterator[tuple[int, str]]:
    """Numbers the lines, and refuses one that is too long without reading the rest of it."""
    for number, piece in enumerate(pieces, first):
        if len(piece.removesuffix("\n")) > MAX_LINE:
            raise InputError(
                f"{path}, line {number}: a line may have {MAX_LINE:,} characters at most."
            )
        # Joined files have a byte-order mark in the middle, and DOS tools end one with Ctrl-Z.
        yield number, piece.removeprefix("\ufeff").removesuffix("\x1a")


def read_lines(path: Path, member: str | None = None) -> Iterator[str]:
    with open_bytes(path, member) as file:
        yield from (line for _, line in whole_lines(decode(file, path), path))


def _repair_encoding(line: str, path: Path, number: int) -> str:
    """A line that is not UTF-8 is read as Windows-1252, which spreadsheets write."""
    try:
        line.encode()
    except UnicodeEncodeError:
        try:
            return line.encode(errors="surrogateescape").decode("cp1252")
        except UnicodeError:
            raise InputError(
                f"{path}, line {number}: the text is neither UTF-8 nor Windows-1252. "
                "Save the file as UTF-8."
            ) from None
    return line
