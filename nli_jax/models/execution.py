"""How a training step runs a model: in which precision, and keeping which activations."""

import jax.numpy as jnp
from flax import nnx

from nli_jax.models.transformer import Encoder
from parser_port.encoder import Direction


def set_execution(model: nnx.Module, dtype: str, rematerialize: bool) -> None:
    """Dense layers and LSTMs multiply in `dtype`; the weights themselves stay float32.

    So do embeddings, normalisation, the LSTMs' memory, attention scores, softmax and the loss.
    """
    for _, module in nnx.iter_modules(model):
        if isinstance(module, nnx.Linear | Direction):
            module.dtype = jnp.dtype(dtype)
        if isinstance(module, Encoder):
            module.rematerialize = rematerialize
