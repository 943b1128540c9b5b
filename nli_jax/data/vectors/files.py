"""Reads GloVe and word2vec files (text or binary, plain or compressed), and caches the result."""

from __future__ import annotations

import codecs
import contextlib
import hashlib
import io
import itertools
import json
import logging
import re
import zipfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nli_jax.data.vectors.sources import find_vectors
from nli_jax.runtime.locations import cache_folder
from parser_port.errors import InputError
from parser_port.io.storage import atomic_file
from parser_port.io.text_files import open_bytes

if TYPE_CHECKING:
    from jaxtyping import Float

logger = logging.getLogger(__name__)

_HEADER = re.compile(rb"(\d{1,12})[ \t]+(\d{1,12})\s*")
_LONGEST_LINE = 2**20
_LARGE_FILE_BYTES = 2**24
_CACHE_VERSION = 2
# A word, and a function that decodes its vector: most rows are skipped without that cost.
_Entry = tuple[bytes, Callable[[], np.ndarray]]


def cached_vectors(
    source: str, first: int, wanted: Collection[str]
) -> tuple[list[str], Float[np.ndarray, "words size"]]:
    """Calls `read_vectors` through a disk cache, since parsing GloVe takes half a minute."""
    file, member = find_vectors(source)
    status = file.stat()
    if status.st_size < _LARGE_FILE_BYTES:
        return read_vectors(source, first, wanted)
    identity = [str(file.resolve()), member, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    key = hashlib.sha256(json.dumps([_CACHE_VERSION, identity, first, sorted(wanted)]).encode())
    path = cache_folder() / "vectors" / f"{key.hexdigest()[:32]}.npz"
    unusable = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)  # A zip has checksums.
    with contextlib.suppress(*unusable), np.load(path) as saved:
        return json.loads(saved["words"].tobytes()), saved["table"]
    words, table = read_vectors(source, first, wanted)
    with contextlib.suppress(OSError), atomic_file(path) as partial, partial.open("wb") as output:
        np.savez(output, words=np.frombuffer(json.dumps(words).encode(), np.uint8), table=table)
    return words, table


def read_vectors(
    source: str, first: int, wanted: Collection[str] = ()
) -> tuple[list[str], Float[np.ndarray, "words size"]]:
    """Returns a file's `first` (commonest) lower-case words, any `wanted`, and their vectors."""
    path, member = find_vectors(source)
    logger.info("Reading word vectors from %s.", path)
    found: dict[str, np.ndarray] = {}
    with open_bytes(path, member) as file:
        for spelling, decode in _entries(file, path):
            try:
                word = spelling.decode()
            except UnicodeError:
                raise InputError(
                    f"{path} has a word that is not UTF-8, {spelling[:40]!r}. Save the file as "
                    "UTF-8, as `iconv -f ENCODING -t utf-8` does for a text file."
                ) from None
            common = len(found) < first and word == word.lower()
            if (common or word in wanted) and word not in found:
                found[word] = decode()
                if not np.isfinite(found[word]).all():
                    raise InputError(f"{path}: the vector of {word!r} is not finite.")
            elif not wanted and len(found) >= first:
                break
    if not found:
        raise InputError(f"{path} holds no vectors of lower-case words.")
    return list(found), np.stack(list(found.values()))


def _entries(file: io.BufferedReader, path: Path) -> Iterator[_Entry]:
    """Yields a vector file's entries, after detecting its format from the first two lines."""
    line = file.readline(_LONGEST_LINE).removeprefix(codecs.BOM_UTF8)
    header = _HEADER.fullmatch(line)
    if header is None:
        size = len(list(itertools.takewhile(_is_number, reversed(line.split()[1:]))))
        if size == 0:
            raise InputError(f"{path} is not a GloVe or word2vec file: line 1 has no vector.")
        if b"\r" in line.rstrip():
            raise InputError(f"{path} ends its lines with CR alone. Save it with LF or CRLF.")
        yield from _text_entries(itertools.chain([line], file), path, size, first_line=1)
        return
    count, size = map(int, header.groups())
    if size == 0:
        raise InputError(f"{path} is not a word2vec file: line 1 gives its vectors a size of 0.")
    line = file.readline(_LONGEST_LINE)
    fields = line.split()
    if len(fields) > size and all(map(_is_number, fields[-size:])):
        entries = _text_entries(itertools.chain([line], file), path, size, first_line=2)
    else:
        entries = _binary_entries(line, file, size)
    read = 0
    for entry in entries:
        read += 1
        yield entry
    if read < count:
        raise InputError(f"{path} is cut short: it promises {count:,} vectors and has {read:,}.")


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _text_entries(
    lines: Iterator[bytes], path: Path, size: int, first_line: int
) -> Iterator[_Entry]:
    for number, line in enumerate(lines, first_line):
        row = line.rstrip().replace(b"\t", b" ")
        spaces = row.count(b" ")

        def decode(row: bytes = row, number: int = number) -> np.ndarray:
            try:
                with np.errstate(over="ignore"):  # The caller refuses what is not finite.
                    return np.array(row.rsplit(b" ", size)[1:], np.float32).reshape(size)
            except ValueError:
                raise InputError(
                    f"{path}, line {number}: expected a word and {size} numbers."
                ) from None

        if spaces == size:
            yield row[: row.index(b" ")], decode
        elif spaces > size:  # GloVe 840B has words with spaces in them.
            yield row.rsplit(b" ", size)[0].rstrip(), decode
        elif row:
            decode()


def _binary_entries(buffer: bytes, file: io.BufferedReader, size: int) -> Iterator[_Entry]:
    start = 0
    while True:
        space = buffer.find(b" ", start)
        end = space + 1 + 4 * size
        if space >= 0 and end <= len(buffer):
            vector = np.frombuffer(buffer, "<f4", size, space + 1)
            yield buffer[start:space].lstrip(b"\n"), vector.copy
            start = end
        elif more := file.read(_LONGEST_LINE):
            buffer, start = buffer[start:] + more, 0
        else:
            return
