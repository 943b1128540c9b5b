"""While a transformer trains, its layers' arrays are stacked, so that one layer is compiled.

That holds for the weights and for all that the optimiser keeps of them. The last layer stays apart,
since it computes less. Everything that is saved or scored goes by layer.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import nnx

from nli_jax.models.encoders.bert import Encoder


def stacked_graph(model: nnx.Module) -> nnx.GraphDef:
    """The structure that `stacked` gives this model's weights."""
    model = nnx.clone(model)
    for _, module in list(nnx.iter_modules(model)):
        if isinstance(module, Encoder) and len(module.layers) > 1:
            module.stack, module.layers = module.layers[0], nnx.List([module.layers[-1]])
    return nnx.graphdef(model)


def stacked(tree: Any, stack: Callable = np.stack) -> Any:
    def convert(encoder: dict) -> dict:
        *alike, last = (layer for _, layer in sorted(encoder["layers"].items()))
        if not alike:
            return encoder
        return encoder | {"stack": jax.tree.map(lambda *x: stack(x), *alike), "layers": {0: last}}

    return _with_each_encoder(convert, tree)


def by_layer(tree: Any) -> Any:
    def convert(encoder: dict) -> dict:
        encoder = dict(encoder)
        if (stack := encoder.pop("stack", None)) is None:
            return encoder
        arrays, layer = jax.tree.flatten(stack)
        alike = [jax.tree.unflatten(layer, own) for own in zip(*arrays, strict=True)]
        return encoder | {"layers": dict(enumerate([*alike, encoder["layers"][0]]))}

    return _with_each_encoder(convert, tree)


def is_stacked(path: jax.tree_util.KeyPath) -> bool:
    return jax.tree_util.DictKey("stack") in path


def _with_each_encoder(convert: Callable[[dict], dict], tree: Any) -> Any:
    def is_encoder(node: Any) -> bool:
        return isinstance(node, dict) and {"embedding_norm", "layers"} <= node.keys()

    return jax.tree.map(lambda n: convert(n) if is_encoder(n) else n, tree, is_leaf=is_encoder)
