"""Computes the syntax features that a model reads for each pair, and their noise controls.

`kind` names the feature. `lf` is both sentences' last syntactic word representations (SWRs), and
`sa` is the dot products between their SWRs. `trees` and `phrases` encode the parse itself, as
`structures.py` describes.
"""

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
from nli_jax.syntax.structures import ROWS, STRUCTURES, run_deduplicated
from parser_port.errors import InputError
from parser_port.io.chunks import take
from parser_port.parser import Parser

_CHUNK_PAIRS = 4096  # The number of pairs whose encoder states are in memory at once.


def feature_shape(parser: Parser, kind: str, pair: Pair) -> tuple[int, int]:
    """Returns the shape of a tokenised pair's feature, without running the parser."""
    if kind == "lf":
        return 2, parser.width
    lengths = len(pair.premise.tokens or ()), len(pair.hypothesis.tokens or ())
    return lengths if kind == "sa" else (ROWS, max(lengths))


def blank_features(parser: Parser, kind: str, pairs: Sequence[Pair]) -> RaggedArray:
    """Returns zeros in the shape of each pair's feature, to plan a run without parsing."""
    shapes = np.array([feature_shape(parser, kind, pair) for pair in pairs])
    return RaggedArray.joined([np.zeros(shapes.prod(axis=1).sum(), np.float32)], shapes, np.float32)


def compute_features(parser: Parser, kind: str, pairs: Sequence[Pair]) -> RaggedArray:
    """Runs the parser on tokenised pairs, and returns each pair's feature of the given `kind`."""
    if kind in STRUCTURES:
        return RaggedArray.of(STRUCTURES[kind](parser, pairs))
    states = run_deduplicated(parser.encode, (side for pair in pairs for side in pair.sentences))
    by_pair = zip(states[::2], states[1::2], strict=True)
    if kind == "sa":
        return RaggedArray.of([premise @ hypothesis.T for premise, hypothesis in by_pair])
    # The whole state at the last token, as in the authors' code; zeros for an empty sentence.
    return RaggedArray.of([np.stack([side[-1:].sum(axis=0) for side in both]) for both in by_pair])


def syntax_features(
    pairs: Iterable[Any], fusion: str = "sa", parser: Parser | None = None
) -> list[np.ndarray]:
    """Returns each pair's syntax feature, from the bundled parser unless `parser` is given.

    `pairs` takes the same forms as in `predict`. For `sa`, a feature is the dot products of the
    parser's states, [premise tokens, hypothesis tokens]. For `lf`, it is each sentence's last
    state, [2, width].
    """
    if fusion not in ("lf", "sa"):
        raise InputError(f"fusion must be lf or sa, not {fusion!r}.")
    parser = parser or parser_port.load()
    remaining = itertools.starmap(pair_from_item, enumerate(pairs))
    features = []
    while chunk := take(remaining, _CHUNK_PAIRS, lambda pair: pair.characters):
        computed = compute_features(parser, fusion, tokenized(chunk, DEFAULT_MAX_TOKENS))
        features += [computed[number] for number in range(len(computed))]
    return features


def noise_feature(fusion: Fusion, pair: Pair, draw: object = None) -> np.ndarray:
    """Returns a pair's `lf` or `sa` feature with Gaussian noise in place of the parser's states.

    The noise is seeded by the pair's tokens and by `draw`, which training changes at every step.
    """
    tokens = [sentence.tokens or () for sentence in pair.sentences]
    key = hashlib.sha256(json.dumps([tokens, draw]).encode()).digest()
    # RandomState, whose stream NumPy never changes: a saved model's scores must repeat.
    random = np.random.RandomState(np.frombuffer(key, "<u4"))
    if fusion.kind == "lf":
        return random.standard_normal((2, fusion.width)).astype(np.float32)
    premise, hypothesis = (random.standard_normal((len(side), fusion.width)) for side in tokens)
    return (premise @ hypothesis.T).astype(np.float32)
