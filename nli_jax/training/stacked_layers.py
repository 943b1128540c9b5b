"""While a transformer trains, its layers' arrays are stacked, so that one layer is compiled.

That holds for the weights and for all that the optimiser keeps of them. The last layer stays apart,
since it computes less. Everything that is saved or scored goes by layer.
"""

from collections.abc import Callable, Collection
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax.tree_util import DictKey, KeyPath

from nli_jax.models.encoders.bert import Encoder

_STACK = "stacked_layers"


class Stacking:
    """Turns one model's state into the stacked form and back. `graph` goes with that form.

    An encoder with a `frozen` weight in a layer is left alone, since its layers are not alike.
    """

    def __init__(self, model: nnx.Module, frozen: Collection[str] = ()):
        model, self._encoders = nnx.clone(model), []
        for path, module in list(nnx.iter_modules(model)):
            layers = ".".join(map(str, (*path, "layers", "")))
            alike = not any(name.startswith(layers) for name in frozen)
            if isinstance(module, Encoder) and len(module.layers) > 1 and alike:
                module.stacked_layers = module.layers[0]
                module.layers = nnx.List([module.layers[-1]])
                self._encoders.append(tuple(map(DictKey, path)))
        self.graph = nnx.graphdef(model)

    def stacked(self, tree: Any, stack: Callable = np.stack) -> Any:
        def convert(encoder: dict) -> dict:
            *alike, last = (layer for _, layer in sorted(encoder["layers"].items()))
            together = jax.tree.map(lambda *arrays: stack(arrays), *alike)
            return encoder | {_STACK: together, "layers": {0: last}}

        return self._with_each_encoder(convert, tree)

    def by_layer(self, tree: Any) -> Any:
        def convert(encoder: dict) -> dict:
            encoder = dict(encoder)
            arrays, layer = jax.tree.flatten(encoder.pop(_STACK))
            alike = [jax.tree.unflatten(layer, own) for own in zip(*arrays, strict=True)]
            return encoder | {"layers": dict(enumerate([*alike, encoder["layers"][0]]))}

        return self._with_each_encoder(convert, tree)

    def _with_each_encoder(self, convert: Callable[[dict], dict], tree: Any) -> Any:
        """`tree` may hold the weights' structure several times, as an optimiser's state does."""

        def is_encoder(path: KeyPath, node: Any) -> bool:
            placed = any(path[-len(own) :] == own for own in self._encoders)
            return placed and isinstance(node, dict) and "layers" in node

        return jax.tree.map_with_path(
            lambda path, node: convert(node) if is_encoder(path, node) else node,
            tree,
            is_leaf=is_encoder,
            is_leaf_takes_path=True,
        )


def is_stacked(path: KeyPath) -> bool:
    """Whether the weight at `path` has a leading axis of layers."""
    return DictKey(_STACK) in path
