"""Reading files line by line, whatever their compression and encoding."""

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
# A character in UTF-8, or a word of accented letters alone, as another script would give.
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
# bzip2 reports damage as an OSError, and zip a password or strange method as a RuntimeError.
_DAMAGED = (EOFError, OSError, RuntimeError, UnicodeError, zlib.error, lzma.LZMAError, BadZipFile)


@contextlib.contextmanager
def open_bytes(path: Path, member: str | None = None) -> Iterator[io.BufferedReader]:
    """Opens a file, or `-`, and undoes gzip, bzip2, xz or zip. `member` picks from a zip.

    An Excel workbook is a zip too, and is left whole.
    """
    with contextlib.ExitStack() as stack:
        try:
            file: Any = sys.stdin.buffer if path == STANDARD_INPUT else None
            file = file or stack.enter_context(path.open("rb"))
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
        raise InputError(f"{path} is a kind of document that is not read. Save it as CSV or .xlsx.")
    if member in names:
        return str(member)
    if member is None and len(names) == 1:
        return names[0]
    wanted = f"no {member}" if member else f"{len(names)} files"
    raise InputError(f"{path} is a zip archive with {wanted}. Unpack it and name the file to read.")


def _texts(file: io.BufferedReader, path: Path, encoding: str) -> Iterator[str]:
    """The file in blocks. ASCII says nothing of the encoding, so the first other lines decide."""
    blocks = iter(lambda: file.read(_BLOCK_BYTES), b"")
    for block in () if encoding else blocks:
        if not block.isascii() or b"\0" in block:
            import chardet

            block += file.read(_BLOCK_BYTES)
            telling = (line for line in block.splitlines(keepends=True) if not line.isascii())
            sample = block if b"\0" in block else b"".join(telling)
            encoding = chardet.detect(sample)["encoding"] or "utf-8"
            first = _accepted(block, encoding, path)
            blocks = itertools.chain([first], (_accepted(own, encoding, path) for own in blocks))
            if not encoding.lower().startswith("utf-8"):
                logger.warning("Read %s as %s. If not so, %s.", path, encoding, _NAME_ENCODING)
            break
        yield block.decode()
    yield from codecs.iterdecode(blocks, encoding or "ascii")


def _accepted(block: bytes, encoding: str, path: Path) -> bytes:
    """Returns the block if `encoding` makes it Unicode, Windows-1252 or words of another script.

    chardet cannot tell the Latin code pages apart on little text, and takes UTF-8 with one stray
    byte for one of them.
    """
    if re.match("utf-(8|16|32)", encoding, re.IGNORECASE) or block.isascii():
        return block
    text = block.decode(encoding, "replace")
    if text == block.decode("cp1252", "replace"):
        sound = not _UNLIKE_WINDOWS_1252.search(block)
    else:
        not_utf8 = block.decode("utf-8", "replace").count("\ufffd") / sum(b > 127 for b in block)
        sound = not_utf8 > 0.25 and bool(re.search(r"[^\W\x00-\u036f\u1e00-\u1eff]{2}", text))
    if not sound:
        words = [word[:30] for word in text.split() if not word.isascii()]
        raise InputError(
            f"The encoding of {path} is not certain: as {encoding}, it has "
            f"{' '.join(words[:3])!r}. Save the file as UTF-8, or {_NAME_ENCODING}."
        )
    return block


def decode(file: io.BufferedReader, path: Path, encoding: str = "") -> Iterator[str]:
    """Yields lines with their ends, and a line past `MAX_LINE` in several pieces.

    Only LF, CRLF and CR end a line, unlike in `str.splitlines`.
    """
    newlines, rest, number = io.IncrementalNewlineDecoder(None, translate=True), "", 1
    try:
        for text in _texts(file, path, encoding):
            if "\0" in text:
                raise InputError(
                    f"{path} holds a NUL, so it is not a text file. If it is, {_NAME_ENCODING}."
                )
            *lines, rest = (rest + newlines.decode(text)).split("\n")
            # Each line, since joined files have a byte-order mark in the middle.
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
    try:
        b"    ".decode(name or "ascii", errors="ignore")
    except (LookupError, ValueError):
        raise InputError(f"There is no encoding {name!r}. Try utf-8, cp1251 or cp1252.") from None
    return name


def whole_lines(pieces: Iterator[str], path: Path, first: int = 1) -> Iterator[tuple[int, str]]:
    """Numbers the lines, and refuses one that is too long without reading the rest of it."""
    for number, piece in enumerate(pieces, first):
        if len(piece.removesuffix("\n")) > MAX_LINE:
            raise InputError(
                f"{path}, line {number}: a line may have {MAX_LINE:,} characters at most."
            )
        yield number, piece.removesuffix("\x1a")  # DOS tools end a file with Ctrl-Z.


def read_lines(path: Path, member: str | None = None, encoding: str = "") -> Iterator[str]:
    with open_bytes(path, member) as file:
        yield from (line for _, line in whole_lines(decode(file, path, encoding), path))
