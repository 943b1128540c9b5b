"""Reads text files line by line, detecting their compression and encoding."""

import bz2
import codecs
import contextlib
import gzip
import io
import itertools
import logging
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from parser_port.errors import InputError

logger = logging.getLogger(__name__)
STANDARD_INPUT = Path("-")
MAX_LINE = 1_000_000
ZIP_START = b"PK\x03\x04"
_BLOCK_BYTES = 2**16
# Matches a UTF-8 character, or a word of only accented letters, as a non-Latin script would give.
_UNLIKE_WINDOWS_1252 = re.compile(
    rb"[\xc2-\xc5\xce-\xd1][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}"
    rb"|(?<![A-Za-z\xc0-\xff])[\xc0-\xff]{2,}(?![A-Za-z\xc0-\xff])"
)
_NAME_ENCODING = "name its encoding with --encoding (in training, data.encoding)"
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
# bzip2 reports damage as an OSError, and zip a password or unknown method as a RuntimeError.
_DAMAGED = (EOFError, OSError, RuntimeError, UnicodeError, zlib.error, lzma.LZMAError, BadZipFile)


@contextlib.contextmanager
def open_bytes(path: Path, member: str | None = None) -> Iterator[io.BufferedReader]:
    """Opens a file, or standard input for `-`, and decompresses gzip, bzip2, xz or zip.

    `member` names the file to read from a zip. An Excel workbook, also a zip, is not unpacked.
    """
    with contextlib.ExitStack() as stack:
        try:
            is_stdin = path == STANDARD_INPUT
            file: Any = sys.stdin.buffer if is_stdin else stack.enter_context(path.open("rb"))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        try:
            start = file.peek(8)
            if start.startswith(ZIP_START):
                archive = stack.enter_context(ZipFile(file))
                if "xl/workbook.xml" not in archive.namelist():
                    file = stack.enter_context(archive.open(_choose_member(archive, path, member)))
                file.seek(0)
            for magic, decompress in _DECOMPRESSORS.items():
                if re.match(magic, start):
                    file = stack.enter_context(decompress(file))
            yield file if isinstance(file, io.BufferedReader) else io.BufferedReader(file, 2**16)
        except _DAMAGED as error:
            raise InputError(f"{path} is damaged or cut short: {error}") from None


def _choose_member(archive: ZipFile, path: Path, member: str | None) -> str:
    names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")]
    if "[Content_Types].xml" in names or "content.xml" in names:
        raise InputError(f"{path} is an unsupported office document. Save it as CSV or .xlsx.")
    if member in names:
        return str(member)
    if member is None and len(names) == 1:
        return names[0]
    wanted = f"no {member}" if member else f"{len(names)} files"
    raise InputError(f"{path} is a zip archive with {wanted}. Unpack it and name the file to read.")


def _decoded_blocks(file: io.BufferedReader, path: Path, encoding: str) -> Iterator[str]:
    """Yields decoded blocks. With no `encoding` given, detects it from the first non-ASCII text."""
    blocks = iter(lambda: file.read(_BLOCK_BYTES), b"")
    for block in () if encoding else blocks:
        if not block.isascii() or b"\0" in block:
            import chardet

            block += file.read(_BLOCK_BYTES)
            non_ascii = (line for line in block.splitlines(keepends=True) if not line.isascii())
            sample = block if b"\0" in block else b"".join(non_ascii)
            encoding = chardet.detect(sample)["encoding"] or "utf-8"
            first = _checked(block, encoding, path)
            blocks = itertools.chain([first], (_checked(later, encoding, path) for later in blocks))
            if not encoding.lower().startswith("utf-8"):
                logger.warning("Read %s as %s. If not so, %s.", path, encoding, _NAME_ENCODING)
            break
        yield block.decode()
    yield from codecs.iterdecode(blocks, encoding or "ascii")


def _checked(block: bytes, encoding: str, path: Path) -> bytes:
    """Returns the block, or raises InputError if the detected `encoding` cannot be trusted.

    Only Unicode, Windows-1252 and non-Latin scripts are trusted: chardet cannot tell the Latin code
    pages apart on little text, and takes UTF-8 with one stray byte for one of them.
    """
    if re.match("utf-(8|16|32)", encoding, re.IGNORECASE) or block.isascii():
        return block
    text = block.decode(encoding, "replace")
    if text == block.decode("cp1252", "replace"):
        is_certain = not _UNLIKE_WINDOWS_1252.search(block)
    else:
        not_utf8 = block.decode("utf-8", "replace").count("\ufffd") / sum(b > 127 for b in block)
        is_certain = not_utf8 > 0.25 and bool(re.search(r"[^\W\x00-\u036f\u1e00-\u1eff]{2}", text))
    if not is_certain:
        words = [word[:30] for word in text.split() if not word.isascii()]
        raise InputError(
            f"The encoding of {path} is not certain: as {encoding}, it has "
            f"{' '.join(words[:3])!r}. Save the file as UTF-8, or {_NAME_ENCODING}."
        )
    return block


def decode(file: io.BufferedReader, path: Path, encoding: str = "") -> Iterator[str]:
    """Yields a file's lines with their newlines. A line over `MAX_LINE` comes in several parts.

    Only LF, CRLF and CR end a line, unlike in `str.splitlines`.
    """
    newlines, rest, number = io.IncrementalNewlineDecoder(None, translate=True), "", 1
    try:
        for text in _decoded_blocks(file, path, encoding):
            if "\0" in text:
                raise InputError(
                    f"{path} holds a NUL, so it is not a text file. If it is, {_NAME_ENCODING}."
                )
            *lines, rest = (rest + newlines.decode(text)).split("\n")
            # Concatenated files can have a byte-order mark at the start of any line.
            yield from (line.removeprefix("\ufeff") + "\n" for line in lines)
            number += len(lines)
            if len(rest) > MAX_LINE:
                yield rest
                rest = ""
    except UnicodeError as error:
        number += getattr(error, "object", b"")[: getattr(error, "start", 0)].count(b"\n")
        raise InputError(
            f"{path}, line {number}: the text is not in one known encoding ({error}). "
            f"Save the file as UTF-8, or {_NAME_ENCODING}."
        ) from None
    if last := rest.removeprefix("\ufeff") + newlines.decode("", final=True):
        yield last


def check_encoding(name: str) -> str:
    """Returns `name` if it is empty or a known text encoding, and otherwise raises InputError."""
    try:
        b"    ".decode(name or "ascii", errors="ignore")
    except (LookupError, ValueError):
        raise InputError(f"There is no encoding {name!r}. Try utf-8, cp1251 or cp1252.") from None
    return name


def numbered_lines(
    parts: Iterator[str], path: Path, first: int = 1, limit: int | None = None
) -> Iterator[tuple[int, str]]:
    """Yields (number, line) pairs. Raises InputError at a line over `limit`, or `MAX_LINE`."""
    limit = limit or MAX_LINE
    for number, line in enumerate(parts, first):
        while line[-1] != "\n" and len(line) <= limit and (more := next(parts, "")):
            line += more
        if len(line.removesuffix("\n")) > limit:
            raise InputError(
                f"{path}, line {number}: a line may have {limit:,} characters at most."
            )
        yield number, line.removesuffix("\x1a")  # DOS tools end a file with Ctrl-Z.


def read_lines(path: Path, member: str | None = None, encoding: str = "") -> Iterator[str]:
    with open_bytes(path, member) as file:
        yield from (line for _, line in numbered_lines(decode(file, path, encoding), path))
