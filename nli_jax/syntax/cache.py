"""Syntax features on disk, in fixed shards that are named by all that decides their content."""

import functools
import hashlib
import json
import logging
import math
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Bool

from nli_jax import hosts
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


class _Shard:
    def __init__(self, parser: Parser, fusion: str, pairs: Sequence[Pair]):
        self.pairs = pairs
        self._compute = functools.partial(compute_features, parser, fusion, pairs)
        self._shapes = [feature_shape(parser, fusion, pair) for pair in pairs]
        self._ends = np.cumsum([math.prod(shape) for shape in self._shapes])
        self.count = int(self._ends[-1])
        sentences = [(s.tokens, s.tags) for pair in pairs for s in pair.sentences]
        key = hashlib.sha256(json.dumps([_VERSION, parser.fingerprint, sentences]).encode())
        self.path = cache_folder() / "syntax" / f"{fusion}-{key.hexdigest()[:32]}.bin"
        self.values = _read(self.path, self.count)

    def compute(self) -> None:
        if self.path.exists():
            logger.warning("The cached syntax in %s is damaged; computing it again.", self.path)
        self.store(np.concatenate([feature.ravel() for feature in self._compute()]))

    def store(self, values: np.ndarray) -> None:
        content = values.astype("<f4").tobytes()
        try:
            with atomic_file(self.path) as partial:
                partial.write_bytes(content + zlib.crc32(content).to_bytes(_CHECKSUM_BYTES))
        except OSError as error:
            logger.warning("Syntax is not cached (%s). NLI_JAX_CACHE moves the cache.", error)
        saved = _read(self.path, self.count)
        self.values = values if saved is None else saved

    def features(self) -> list[np.ndarray]:
        assert self.values is not None
        parts = np.split(self.values, self._ends[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self._shapes, strict=True)]


def cached_features(parser: Parser, fusion: str, pairs: Sequence[Pair]) -> list[np.ndarray]:
    """What `compute_features` gives, as views of memory-mapped shards. All hosts call it."""
    starts = range(0, len(pairs), SHARD_PAIRS)
    shards = [_Shard(parser, fusion, pairs[start : start + SHARD_PAIRS]) for start in starts]
    hosts.require_same("data or parser", " ".join(shard.path.name for shard in shards))
    missing = hosts.own_share([shards[n] for n in np.flatnonzero(_holders(shards).sum(0) == 0)])
    total = sum(len(shard.pairs) for shard in missing)
    with progress_bar("syntax", "pair", total=total, delay=1, leave=False) as bar:
        for shard in missing:
            shard.compute()
            bar.update(len(shard.pairs))
    _exchange(shards)
    return [feature for shard in shards for feature in shard.features()]


def _holders(shards: Sequence[_Shard]) -> Bool[np.ndarray, "hosts shards"]:
    return hosts.gather(np.array([shard.values is not None for shard in shards], np.int32)) > 0


def _exchange(shards: Sequence[_Shard]) -> None:
    """Sends each shard to the hosts that lack it, so that they need share no disk."""
    for shard, holders in zip(shards, _holders(shards).T, strict=True):
        if not holders.all():
            own = np.zeros(shard.count, np.float32) if shard.values is None else shard.values
            values = hosts.broadcast(own, source=int(holders.argmax()))
            if shard.values is None:
                shard.values = _read(shard.path, shard.count)
            if shard.values is None:
                shard.store(values)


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
