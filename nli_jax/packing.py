"""Lets BERT's dense layers skip padding on a CPU, where arithmetic costs more than compiling."""

from typing import Any

import jax
import numpy as np

from nli_jax.models.inputs import PiecePairs

_SIXTEENTHS = range(12, 16)  # Of the padded size. Each is another program to compile.
_WORTHWHILE_PIECES = 1024


def packed(batch: Any, parts: int) -> Any:
    """Gives the batch's `PiecePairs` the least room in which each of `parts` equal slices fits."""

    def with_room(node: Any) -> Any:
        if not isinstance(node, PiecePairs) or not isinstance(node.mask, np.ndarray):
            return node
        (rows, length), by_part = node.mask.shape, node.mask.reshape(parts, -1)
        needed = by_part.sum(axis=1).max() / (rows // parts)
        rooms = [length * n // 16 for n in _SIXTEENTHS if length * n // 16 >= needed]
        if not rooms or by_part.shape[1] < _WORTHWHILE_PIECES:
            return node
        return node._replace(room=np.zeros((rows, rooms[0]), bool))

    if jax.default_backend() != "cpu":
        return batch
    return jax.tree.map(with_room, batch, is_leaf=lambda node: isinstance(node, PiecePairs))
