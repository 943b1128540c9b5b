"""Updates only the rows of a word model's embedding table that a batch uses.

This is exact under AdaGrad without weight decay, which changes neither a weight nor its accumulator
where the gradient is zero. The step runs the model on a small table of the used rows, so it never
makes a gradient the size of the whole table.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.tree_util import DictKey

from nli_jax.models.classifier import Classifier
from nli_jax.models.inputs import PADDING_ID, UNSEEN_ID, Batch, WordPairs
from nli_jax.runtime import devices
from nli_jax.training.optimizers import OptimizerSettings

if TYPE_CHECKING:
    from jaxtyping import Array, Int

_TABLE = (DictKey("embedding"), DictKey("table"))
_RESERVED = (PADDING_ID, UNSEEN_ID)  # Models rely on these ids, so they are never renumbered.


def can_skip_rows(model: nnx.Module, params: Any, optimizer: OptimizerSettings) -> bool:
    """Says whether the model trains an embedding table whose unused rows `optimizer` leaves alone.

    The answer is False for a user's model, which may use the table or the ids in unknown ways.
    """
    trains_table = isinstance(model, Classifier) and "table" in params.get("embedding", ())
    return trains_table and optimizer.name == "adagrad" and not optimizer.weight_decay


def max_tokens(inputs: WordPairs) -> int:
    """Returns the most non-padding tokens that a batch with the shapes of `inputs` can hold."""
    return sum(
        math.prod(np.shape(side.ids if side.token_budget is None else side.token_budget))
        for side in inputs
    )


def used_rows(params: Any, batch: Batch, tokens: int) -> tuple[Int[Array, " rows"], Batch]:
    """Returns the embedding rows that any device's batch uses, and `batch` renumbered to match.

    `tokens` bounds the tokens on one device, which gives the result a static size. Unused entries
    of the result point past the end of the table.
    """
    words = len(params["embedding"]["table"])
    ids = jnp.concatenate([jnp.array(_RESERVED), *(side.ids.ravel() for side in batch.inputs)])
    used = devices.total(jnp.zeros(words, jnp.int32).at[ids].set(1)) > 0
    size, new_ids = min(words, len(_RESERVED) + tokens * devices.count()), used.cumsum() - 1
    rows = (words + jnp.arange(size)).at[jnp.where(used, new_ids, size)]
    renumbered = WordPairs(*(side._replace(ids=new_ids[side.ids]) for side in batch.inputs))
    return rows.set(jnp.arange(words), mode="drop"), batch._replace(inputs=renumbered)


def take_rows(tree: Any, rows: Int[Array, " rows"] | None) -> Any:
    """Returns `tree` with the embedding table and its optimiser state reduced to `rows`."""
    if rows is None:
        return tree
    return _map_tables(lambda table: table.at[rows].get(mode="fill", fill_value=0), tree)


def put_rows(sliced: Any, whole: Any, rows: Int[Array, " rows"] | None) -> Any:
    """Undoes `take_rows`: returns `sliced` with its rows written into the tables of `whole`."""

    def put(changed: Array, table: Array) -> Array:
        return table.at[rows].set(changed, mode="drop", unique_indices=True)

    return sliced if rows is None else _map_tables(put, sliced, whole)


def _map_tables(function: Callable, *trees: Any) -> Any:
    return jax.tree.map_with_path(
        lambda path, *leaves: function(*leaves) if path[-2:] == _TABLE else leaves[0], *trees
    )
