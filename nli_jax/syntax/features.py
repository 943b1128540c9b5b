"""The little that a model needs of the parser for a pair. A `kind` is a fusion or a structure."""

import hashlib
import itertools
import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

import parser_port
from nli_jax.data.flat import RaggedArray
from nli_jax.data.formats.python_rows import pair_from_item
from nli_jax.data.pairs import DEFAULT_MAX_TOKENS, Pair, tokenized
from nli_jax.models.fusion import Fusion
from nli_jax.syntax.source import once_each
from nli_jax.syntax.structures import ROWS, STRUCTURES
from parser_port.errors import InputError
from parser_port.io.chunks import take
from parser_port.parser import Parser

_CHUNK_PAIRS = 4096  # Whose states are in memory at once.


def feature_shape(parser: Parser, kind: str, pair: Pair) -> tuple[int, int]:
    if kind == "lf":
        return 2, parser.width
    lengths = len(pair.premise.tokens or ()), len(pair.hypothesis.tokens or ())
    return lengths if kind == "sa" else (ROWS, max(lengths))


def blank_features(parser: Parser, kind: str, pairs: Sequence[Pair]) -> RaggedArray:
    """Zeros in the features' place, for a run that is only planned."""
    shapes = np.array([feature_shape(parser, kind, pair) for pair in pairs])
    return RaggedArray.joined([np.zeros(shapes.prod(axis=1).sum(), np.float32)], shapes, np.float32)


def compute_features(parser: Parser, kind: str, pairs: Sequence[Pair]) -> RaggedArray:
    """For tokenised pairs: both final SWRs under `lf`, the SWRs' dot products under `sa`."""
    if kind in STRUCTURES:
        return RaggedArray.of(STRUCTURES[kind](parser, pairs))
    states = once_each(parser.encode, (sentence for pair in pairs for sentence in pair.sentences))
    by_pair = zip(states[::2], states[1::2], strict=True)
    if kind == "sa":
        return RaggedArray.of([premise @ hypothesis.T for premise, hypothesis in by_pair])
    # The whole state at the last token, as in the authors' code; zeros for an empty sentence.
    return RaggedArray.of([np.stack([side[-1:].sum(axis=0) for side in both]) for both in by_pair])


def syntax_features(
    pairs: Iterable[Any], fusion: str = "sa", parser: Parser | None = None
) -> list[np.ndarray]:
    """One array for each of the pairs that `predict` takes, from the bundled parser by default.

    Under `sa` it is [premise tokens, hypothesis tokens], and under `lf` it is [2, width].
    """
    if fusion not in ("lf", "sa"):
        raise InputError(f"fusion must be lf or sa, not {fusion!r}.")
    parser, given = (
        parser or parser_port.load(),
        itertools.starmap(pair_from_item, enumerate(pairs)),
    )
    features = []
    while chunk := take(given, _CHUNK_PAIRS, lambda pair: pair.characters):
        found = compute_features(parser, fusion, tokenized(chunk, DEFAULT_MAX_TOKENS))
        features += [found[number] for number in range(len(found))]
    return features


def noise_feature(fusion: Fusion, pair: Pair, draw: object = None) -> np.ndarray:
    """Depends only on the pair's tokens and `draw`, which training changes at every step."""
    tokens = [sentence.tokens or () for sentence in pair.sentences]
    key = hashlib.sha256(json.dumps([tokens, draw]).encode()).digest()
    # RandomState, whose stream NumPy never changes: a saved model's scores must repeat.
    random = np.random.RandomState(np.frombuffer(key, "<u4"))
    if fusion.kind == "lf":
        return random.standard_normal((2, fusion.width)).astype(np.float32)
    premise, hypothesis = (random.standard_normal((len(side), fusion.width)) for side in tokens)
    return (premise @ hypothesis.T).astype(np.float32)
