"""Updates only those rows of a word model's embedding table that a batch uses.

That is exact under AdaGrad without weight decay, which changes neither a weight nor its own state
where the gradient is zero. The step runs the model on a small table of the used rows, so that no
gradient of the whole table's size is ever made.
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
_RESERVED = (PADDING_ID, UNSEEN_ID)  # Models know these by number, so they keep their rows.


def can_skip_rows(model: nnx.Module, params: Any, optimizer: OptimizerSettings) -> bool:
    """Says whether the model trains a table whose unused rows this optimiser leaves alone.

    A user's model is never one, since it may read the table or the ids in ways of its own.
    """
    trains_table = isinstance(model, Classifier) and "table" in params.get("embedding", ())
    return trains_table and optimizer.name == "adagrad" and not optimizer.weight_decay


def most_tokens(inputs: WordPairs) -> int:
    """The most real tokens that a batch of this shape can hold."""
    return sum(
        math.prod(np.shape(side.ids if side.token_budget is None else side.token_budget))
        for side in inputs
    )


def used_rows(params: Any, batch: Batch, tokens: int) -> tuple[Int[Array, " rows"], Batch]:
    """Returns the table's rows that any device's batch uses, and the batch with ids into them.

    No device has more than `tokens` tokens. Spare places in the result are past the table's end.
    """
    words = len(params["embedding"]["table"])
    ids = jnp.concatenate([jnp.array(_RESERVED), *(side.ids.ravel() for side in batch.inputs)])
    used = devices.total(jnp.zeros(words, jnp.int32).at[ids].set(1)) > 0
    size, places = min(words, len(_RESERVED) + tokens * devices.count()), used.cumsum() - 1
    rows = (words + jnp.arange(size)).at[jnp.where(used, places, size)]
    renumbered = WordPairs(*(side._replace(ids=places[side.ids]) for side in batch.inputs))
    return rows.set(jnp.arange(words), mode="drop"), batch._replace(inputs=renumbered)


def take_rows(tree: Any, rows: Int[Array, " rows"] | None) -> Any:
    """Cuts the table in `tree`, and what the optimiser keeps of it, down to `rows`."""
    if rows is None:
        return tree
    return _map_tables(lambda table: table.at[rows].get(mode="fill", fill_value=0), tree)


def put_rows(part: Any, whole: Any, rows: Int[Array, " rows"] | None) -> Any:
    """Returns `part`, which `take_rows` cut from `whole`, with its tables whole again."""

    def put(changed: Array, table: Array) -> Array:
        return table.at[rows].set(changed, mode="drop", unique_indices=True)

    return part if rows is None else _map_tables(put, part, whole)


def _map_tables(function: Callable, *trees: Any) -> Any:
    return jax.tree.map_with_path(
        lambda path, *leaves: function(*leaves) if path[-2:] == _TABLE else leaves[0], *trees
    )
