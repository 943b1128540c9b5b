"""The little that a model needs of the parser's states for a pair."""

from collections.abc import Sequence

import numpy as np

from nli_jax.data.pairs import Pair
from parser_port.parser import Parser


def feature_shape(parser: Parser, fusion: str, pair: Pair) -> tuple[int, int]:
    if fusion == "lf":
        return 2, parser.width
    return len(pair.premise.tokens or ()), len(pair.hypothesis.tokens or ())


def compute_features(parser: Parser, fusion: str, pairs: Sequence[Pair]) -> list[np.ndarray]:
    """For tokenised pairs: both final SWRs under `lf`, the SWRs' dot products under `sa`."""
    sentences = list(dict.fromkeys(sentence for pair in pairs for sentence in pair.sentences))
    encoded = parser.encode([s.tokens or () for s in sentences], [s.tags for s in sentences])
    states = dict(zip(sentences, encoded, strict=True))
    if fusion == "sa":
        return [states[pair.premise] @ states[pair.hypothesis].T for pair in pairs]
    # The whole state at the last token, as in the authors' code; zeros for an empty sentence.
    return [np.stack([states[s][-1:].sum(axis=0) for s in pair.sentences]) for pair in pairs]
