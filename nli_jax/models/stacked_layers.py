"""Stacks the arrays of a transformer's layers, so that one layer is compiled and a scan runs all.

Training stacks the weights and their optimiser state, and prediction on an accelerator stacks the
weights. The last layer stays apart, since it computes less, and so does a first layer that differs
from the rest. Saved files always hold separate layers.
"""

import functools
from collections.abc import Callable, Collection
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax.tree_util import DictKey, KeyPath

from nli_jax.models.encoders.base import LayerStack

_STACK = "stacked_layers"


class Stacking:
    """Converts a model's state to stacked layers and back. `graph` is the stacked model's graph.

    An encoder with a `frozen` weight in a layer is not stacked, since its layers are not alike.
    """

    def __init__(self, model: nnx.Module, frozen: Collection[str] = ()):
        model = nnx.clone(model)
        self._leading: dict[KeyPath, int] = {}  # By the path of each stack.
        for path, module in list(nnx.iter_modules(model)):
            layers = ".".join(map(str, (*path, "layers", "")))
            alike = not any(name.startswith(layers) for name in frozen)
            if isinstance(module, LayerStack) and module.depth > module.leading + 1 and alike:
                *others, last = module.layers
                module.stacked_layers = others[module.leading]
                module.layers = nnx.List([*others[: module.leading], last])
                self._leading[tuple(map(DictKey, path))] = module.leading
        self.graph = nnx.graphdef(model)

    def stacked(self, tree: Any, stack: Callable = np.stack) -> Any:
        """Returns `tree` with the arrays of its alike layers stacked along a new first axis."""

        def convert(module: dict, leading: int) -> dict:
            *others, last = (layer for _, layer in sorted(module["layers"].items()))
            together = jax.tree.map(lambda *arrays: stack(arrays), *others[leading:])
            return module | {_STACK: together, "layers": dict(enumerate([*others[:leading], last]))}

        return self._with_each_stack(convert, tree)

    def by_layer(self, tree: Any) -> Any:
        """Returns `tree` with its stacked arrays split into separate layers again."""

        def convert(module: dict, leading: int) -> dict:
            module = dict(module)
            arrays, structure = jax.tree.flatten(module.pop(_STACK))
            alike = [jax.tree.unflatten(structure, layer) for layer in zip(*arrays, strict=True)]
            apart = [layer for _, layer in sorted(module["layers"].items())]
            return module | {"layers": dict(enumerate([*apart[:leading], *alike, apart[-1]]))}

        return self._with_each_stack(convert, tree)

    def _with_each_stack(self, convert: Callable[..., dict], tree: Any) -> Any:
        for path, leading in self._leading.items():
            tree = _with_each(path, functools.partial(convert, leading=leading), tree)
        return tree


def _with_each(ending: KeyPath, convert: Callable[[dict], dict], tree: Any) -> Any:
    """Converts each stack of layers in `tree` whose path has this `ending`.

    `tree` may hold the weights' structure several times, as an optimiser's state does.
    """

    def is_stack(path: KeyPath, node: Any) -> bool:
        return path[-len(ending) :] == ending and isinstance(node, dict) and "layers" in node

    return jax.tree.map_with_path(
        lambda path, node: convert(node) if is_stack(path, node) else node,
        tree,
        is_leaf=is_stack,
        is_leaf_takes_path=True,
    )


def is_stacked(path: KeyPath) -> bool:
    """Returns whether the weight at `path` has a leading axis of layers."""
    return DictKey(_STACK) in path
