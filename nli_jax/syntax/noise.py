"""The noise ablations: standard normal values in place of the SWRs."""

import hashlib
import json

import numpy as np

from nli_jax.data.pairs import Pair
from nli_jax.models.fusion import Fusion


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
