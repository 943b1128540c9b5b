"""How a model is run: in which precision, in which form, and keeping which activations."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
from flax import nnx

from nli_jax.models.encoders.base import Encoder, LayerStack
from parser_port.nn.lstm import BiLstm, Direction
from parser_port.nn.products import product
from parser_port.nn.tuning import Tuning

if TYPE_CHECKING:
    from jaxtyping import Array


def _dense_product(values: Array, kernel: Array, *_: Any, **__: Any) -> Array:
    return product(values, kernel).astype(kernel.dtype)


def set_precision(model: nnx.Module, dtype: str) -> None:
    """Dense layers and LSTMs multiply in `dtype`. It rounds their kernels, so give it a copy.

    Embeddings, normalisation, the LSTMs' memory, attention scores and softmax stay float32.
    """
    for _, module in nnx.iter_modules(model) if dtype != "float32" else ():
        kernels = []
        if isinstance(module, nnx.Linear):
            module.dtype, module.dot_general = jnp.dtype(dtype), _dense_product
            kernels = [module.kernel]
        elif isinstance(module, Direction):
            kernels = [module.input_kernel, module.state_kernel]
        for kernel in kernels:
            kernel.set_value(kernel[...].astype(dtype))


def set_prediction_form(model: nnx.Module) -> None:
    """Computes once what depends only on the weights, for a copy that will not train."""
    for _, module in list(nnx.iter_modules(model)):
        if isinstance(module, Encoder):
            module.fix_weights()


def set_training_form(model: nnx.Module, tuning: Tuning, rematerialize: bool) -> None:
    for _, module in nnx.iter_modules(model):
        if isinstance(module, BiLstm):
            module.joined, module.unroll = tuning.joined_lstms, tuning.unrolled_tokens
        elif isinstance(module, LayerStack):
            module.rematerialize = rematerialize
