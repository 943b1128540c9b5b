"""Decodes dependency trees as AllenNLP does: it sums probabilities, not log-probabilities."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Float, Int


def decode_heads(log_weights: Float[np.ndarray, "dependent head"]) -> Int[np.ndarray, " tokens"]:
    """Returns each token's head in the best tree. Tokens count from 1, and 0 is the root.

    `log_weights[d, h]` is log(P(h is the head of d) · P(that arc's best label)).
    """
    weights = np.exp(log_weights.astype(np.float64))
    # AllenNLP gives root arcs weight 0, so that its best tree has just one. Any constant at or
    # below 0 picks the same tree, and a negative one keeps the root single under underflow too.
    weights[:, 0] = -1.0
    heads = _greedy_tree(weights)
    return (maximum_arborescence(weights) if heads is None else heads)[1:]


def _greedy_tree(weights: Float[np.ndarray, "dependent head"]) -> np.ndarray | None:
    """Returns the greedy choice of heads if it forms a tree, and otherwise None.

    Each token takes its best head, and the token with the weakest such arc becomes the root. No
    single-rooted tree can weigh more, so the result is optimal if it has no cycle, as is usual.
    """
    np.fill_diagonal(weights, -np.inf)
    heads, best = weights.argmax(axis=1), weights.max(axis=1)
    if len(best) > 1:
        heads[[0, 1 + best[1:].argmin()]] = 0
    return heads if _find_cycle(heads.tolist()) is None else None


def maximum_arborescence(
    weights: Float[np.ndarray, "dependent head"],
) -> Int[np.ndarray, " dependent"]:
    """Returns each node's head in the heaviest tree rooted at node 0, by Chu-Liu/Edmonds."""
    weights = weights.copy()
    np.fill_diagonal(weights, -np.inf)
    contractions = []
    while True:
        heads = weights.argmax(axis=1)
        heads[0] = 0
        cycle = _find_cycle(heads.tolist())
        if cycle is None:
            break
        outside = np.delete(np.arange(len(weights)), cycle)
        entering = weights[cycle[:, None], outside] - weights[cycle, heads[cycle], None]
        leaving = weights[outside[:, None], cycle]
        contractions.append((cycle, heads[cycle], outside, entering.argmax(0), leaving.argmax(1)))
        # The cycle becomes one node, the last.
        kept = np.append(outside, cycle[0])
        weights = weights[kept[:, None], kept]
        weights[-1, :-1] = entering.max(axis=0)
        weights[:-1, -1] = leaving.max(axis=1)

    for cycle, cycle_heads, outside, entry_points, exit_points in reversed(contractions):
        expanded = np.empty(len(cycle) + len(outside), dtype=heads.dtype)
        from_cycle = heads[:-1] == len(outside)
        from_outside = outside[np.where(from_cycle, 0, heads[:-1])]
        expanded[outside] = np.where(from_cycle, cycle[exit_points], from_outside)
        expanded[cycle] = cycle_heads
        expanded[cycle[entry_points[heads[-1]]]] = outside[heads[-1]]
        heads = expanded
    return heads


def _find_cycle(heads: list[int]) -> np.ndarray | None:
    first_reached_from = {0: 0}
    for start in range(1, len(heads)):
        node, path = start, []
        while node not in first_reached_from:
            first_reached_from[node] = start
            path.append(node)
            node = heads[node]
        if first_reached_from[node] == start:
            return np.array(path[path.index(node) :])
    return None
