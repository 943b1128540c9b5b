"""Lets BERT's dense layers skip padding on a CPU, where arithmetic costs more than compiling."""

from typing import Any

import jax
import numpy as np

from nli_jax.models.inputs import PiecePairs

_ROOM = 7 / 8  # Of the padded size. A choice of sizes would save little, and each must compile.
_WORTHWHILE_PIECES = 1024


def packed(batch: Any, parts: int) -> Any:
    """Gives the batch's `PiecePairs` a smaller room, if each of `parts` equal slices fits it."""

    def with_room(node: Any) -> Any:
        if not isinstance(node, PiecePairs) or not isinstance(node.mask, np.ndarray):
            return node
        (rows, length), by_part = node.mask.shape, node.mask.reshape(parts, -1)
        room = np.zeros((rows, int(_ROOM * length)), bool)
        fits = by_part.sum(axis=1).max() <= room.size // parts
        return node._replace(room=room) if fits and by_part.shape[1] >= _WORTHWHILE_PIECES else node

    if jax.default_backend() != "cpu":
        return batch
    return jax.tree.map(with_room, batch, is_leaf=lambda node: isinstance(node, PiecePairs))
