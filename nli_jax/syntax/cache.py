"""Caches syntax features on disk, in shards named by a hash of the parser and the sentences."""

from __future__ import annotations

import functools
import hashlib
import json
import logging
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nli_jax.data.flat import RaggedArray
from nli_jax.data.pairs import Pair
from nli_jax.runtime import hosts
from nli_jax.runtime.locations import cache_folder
from nli_jax.runtime.progress import progress_bar
from nli_jax.syntax.features import compute_features, feature_shape
from parser_port.io.storage import atomic_file
from parser_port.parser import Parser

if TYPE_CHECKING:
    from jaxtyping import Bool

logger = logging.getLogger(__name__)
SHARD_PAIRS = 4096
_VERSION = 1
_CHECKSUM_BYTES = 4  # A shard is its float32 values, then their CRC-32.


class _Shard:
    """Holds the features of up to `SHARD_PAIRS` pairs. `values` is None while they are missing."""

    def __init__(self, parser: Parser, kind: str, pairs: Sequence[Pair]):
        self.pairs = pairs
        self._compute = functools.partial(compute_features, parser, kind, pairs)
        self.shapes = np.array([feature_shape(parser, kind, pair) for pair in pairs])
        self.count = int(self.shapes.prod(axis=1).sum())
        sentences = [(s.tokens, s.tags) for pair in pairs for s in pair.sentences]
        key = hashlib.sha256(json.dumps([_VERSION, parser.fingerprint, sentences]).encode())
        self.path = cache_folder() / "syntax" / f"{kind}-{key.hexdigest()[:32]}.bin"
        self.values = _read(self.path, self.count)

    def compute(self) -> None:
        if self.path.exists():
            logger.warning("The cached syntax in %s is damaged; computing it again.", self.path)
        self.store(self._compute().values[: self.count])

    def store(self, values: np.ndarray) -> None:
        """Writes the values to the cache and maps them from there. A failed write only warns."""
        content = values.astype("<f4").tobytes()
        try:
            with atomic_file(self.path) as partial:
                partial.write_bytes(content + zlib.crc32(content).to_bytes(_CHECKSUM_BYTES))
        except OSError as error:
            logger.warning("Syntax is not cached (%s). NLI_JAX_CACHE moves the cache.", error)
        saved = _read(self.path, self.count)
        self.values = values if saved is None else saved

    def release(self) -> np.ndarray:
        """Returns the values and forgets them, so that the file is unmapped after their use."""
        values, self.values = self.values, None
        assert values is not None
        return values


def cached_features(parser: Parser, kind: str, pairs: Sequence[Pair]) -> RaggedArray:
    """Returns the result of `compute_features`, computing only the shards that are not cached.

    All hosts must call this function together, because they share the work.
    """
    starts = range(0, len(pairs), SHARD_PAIRS)
    shards = [_Shard(parser, kind, pairs[start : start + SHARD_PAIRS]) for start in starts]
    hosts.require_same("data or parser", " ".join(shard.path.name for shard in shards))
    missing = hosts.local_share([shards[n] for n in np.flatnonzero(_holders(shards).sum(0) == 0)])
    total = sum(len(shard.pairs) for shard in missing)
    with progress_bar("syntax", "pair", total=total, delay=1, leave=False) as bar:
        for shard in missing:
            shard.compute()
            bar.update(len(shard.pairs))
    _exchange(shards)
    shapes = np.concatenate([shard.shapes for shard in shards])
    return RaggedArray.joined(map(_Shard.release, shards), shapes, np.float32)


def _holders(shards: Sequence[_Shard]) -> Bool[np.ndarray, "hosts shards"]:
    """Returns which hosts have the values of which shards."""
    return hosts.gather(np.array([shard.values is not None for shard in shards], np.int32)) > 0


def _exchange(shards: Sequence[_Shard]) -> None:
    """Sends each shard to the hosts that lack it, so that they need share no disk."""
    for shard, holders in zip(shards, _holders(shards).T, strict=True):
        if not holders.all():
            local = np.zeros(shard.count, np.float32) if shard.values is None else shard.values
            values = hosts.broadcast(local, source=int(holders.argmax()))
            if shard.values is None:
                shard.values = _read(shard.path, shard.count)
            if shard.values is None:
                shard.store(values)


def _read(path: Path, count: int) -> np.ndarray | None:
    """Memory-maps a shard's `count` values, or returns None if the file is missing or damaged."""
    if not path.is_file() or path.stat().st_size != 4 * count + _CHECKSUM_BYTES:
        return None
    content = np.asarray(np.memmap(path, np.uint8, mode="r"))
    values, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
    is_intact = zlib.crc32(values.data) == int.from_bytes(checksum.tobytes())
    return values.view("<f4") if is_intact else None
