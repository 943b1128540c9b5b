"""How a training step runs a model: in which precision, and keeping which activations."""

from typing import Any

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

from nli_jax.models.transformer import Encoder
from parser_port.encoder import Direction
from parser_port.products import product


def _dense_product(values: Array, kernel: Array, *_: Any, **__: Any) -> Array:
    return product(values, kernel).astype(kernel.dtype)


def set_execution(model: nnx.Module, dtype: str, rematerialize: bool) -> None:
    """Dense layers and LSTMs multiply in `dtype`; the weights themselves stay float32.

    So do embeddings, normalisation, the LSTMs' memory, attention scores, softmax and the loss.
    """
    for _, module in nnx.iter_modules(model):
        if isinstance(module, nnx.Linear | Direction):
            module.dtype = jnp.dtype(dtype)
        if isinstance(module, nnx.Linear) and dtype != "float32":
            module.dot_general = _dense_product
        if isinstance(module, Encoder):
            module.rematerialize = rematerialize
