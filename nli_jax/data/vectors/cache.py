"""What was read from a large vector file, kept on disk, since parsing GloVe takes half a minute."""

from __future__ import annotations

import contextlib
import hashlib
import json
import zipfile
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from nli_jax.data.vectors.files import read_vectors
from nli_jax.data.vectors.sources import find_vectors
from nli_jax.runtime.locations import cache_folder
from parser_port.io.storage import atomic_file

if TYPE_CHECKING:
    from jaxtyping import Float

LARGE_FILE_BYTES = 2**24
_VERSION = 2


def cached_vectors(
    source: str, first: int, wanted: Collection[str]
) -> tuple[list[str], Float[np.ndarray, "words size"]]:
    """What `read_vectors` gives. A file is known by its path, size and time of change."""
    file, member = find_vectors(source)
    status = file.stat()
    if status.st_size < LARGE_FILE_BYTES:
        return read_vectors(source, first, wanted)
    identity = [str(file.resolve()), member, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    key = hashlib.sha256(json.dumps([_VERSION, identity, first, sorted(wanted)]).encode())
    path = cache_folder() / "vectors" / f"{key.hexdigest()[:32]}.npz"
    unusable = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)  # A zip has checksums.
    with contextlib.suppress(*unusable), np.load(path) as saved:
        return json.loads(saved["words"].tobytes()), saved["table"]
    words, table = read_vectors(source, first, wanted)
    with contextlib.suppress(OSError), atomic_file(path) as partial, partial.open("wb") as output:
        np.savez(output, words=np.frombuffer(json.dumps(words).encode(), np.uint8), table=table)
    return words, table
