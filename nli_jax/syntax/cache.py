"""Syntax features on disk, in fixed shards that are named by all that decides their content."""

import hashlib
import json
import logging
import math
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nli_jax.data.locations import cache_folder
from nli_jax.data.pairs import Pair
from nli_jax.progress import progress_bar
from nli_jax.syntax.features import compute_features, feature_shape
from parser_port.parser import Parser
from parser_port.storage import atomic_file

logger = logging.getLogger(__name__)
SHARD_PAIRS = 4096
_VERSION = 1
_CHECKSUM_BYTES = 4  # A shard is its float32 values, then their CRC-32.


def cached_features(parser: Parser, fusion: str, pairs: Sequence[Pair]) -> list[np.ndarray]:
    """What `compute_features` gives, as views of memory-mapped shards."""
    features = []
    with progress_bar("syntax", "pair", total=len(pairs), delay=1, leave=False) as bar:
        for start in range(0, len(pairs), SHARD_PAIRS):
            shard = pairs[start : start + SHARD_PAIRS]
            shapes = [feature_shape(parser, fusion, pair) for pair in shard]
            ends = np.cumsum([math.prod(shape) for shape in shapes])
            parts = np.split(_shard_values(parser, fusion, shard, int(ends[-1])), ends[:-1])
            features += [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
            bar.update(len(shard))
    return features


def _shard_values(parser: Parser, fusion: str, pairs: Sequence[Pair], count: int) -> np.ndarray:
    sentences = [(s.tokens, s.tags) for pair in pairs for s in pair.sentences]
    key = hashlib.sha256(json.dumps([_VERSION, parser.fingerprint, sentences]).encode())
    path = cache_folder() / "syntax" / f"{fusion}-{key.hexdigest()[:32]}.bin"
    if (saved := _read(path, count)) is not None:
        return saved
    if path.exists():
        logger.warning("The cached syntax in %s is damaged; computing it again.", path)
    values = np.concatenate(
        [feature.ravel() for feature in compute_features(parser, fusion, pairs)]
    )
    content = values.astype("<f4").tobytes()
    try:
        with atomic_file(path) as partial:
            partial.write_bytes(content + zlib.crc32(content).to_bytes(_CHECKSUM_BYTES))
    except OSError as error:
        logger.warning("Syntax is not cached (%s). NLI_JAX_CACHE moves the cache.", error)
    saved = _read(path, count)
    return values if saved is None else saved


def _read(path: Path, count: int) -> np.ndarray | None:
    if not path.is_file() or path.stat().st_size != 4 * count + _CHECKSUM_BYTES:
        return None
    content = np.asarray(np.memmap(path, np.uint8, mode="r"))
    values, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
    return (
        values.view("<f4")
        if zlib.crc32(values.data) == int.from_bytes(checksum.tobytes())
        else None
    )
