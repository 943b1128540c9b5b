"""Turns a model into a pure function of its weights and its inputs, for use in other JAX code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from nli_jax.data.pairs import Pair
from nli_jax.inference.pipeline import Pipeline
from nli_jax.models.execution import adapt_model
from nli_jax.models.inputs import Syntax
from parser_port.errors import InputError
from parser_port.nn.device_profile import current_device_profile

if TYPE_CHECKING:
    from jaxtyping import Array, Float


class Inputs(NamedTuple):
    """Holds encoded pairs. It is a pytree whose arrays all have the pairs as their first axis."""

    tokens: Any  # PiecePairs for a transformer, and WordPairs for the other models.
    syntax: Syntax


Apply = Callable[[Any, Inputs], "Float[Array, '*pairs classes']"]


def encode_pairs(pipeline: Pipeline, pairs: Sequence[Pair], length: int | None) -> Inputs:
    """Tokenises and parses pairs, and pads them to `length` tokens or else to a bucket's length."""
    if not pairs:
        raise InputError("There are no pairs to encode.")
    dataset = pipeline.prepare(pairs)
    lengths = dataset.encoded.lengths
    if length is not None and length < lengths.max():
        raise InputError(f"length is {length}, but these pairs need {lengths.max()} tokens.")
    shape = () if length is None else (length,) * lengths.shape[1]
    batch = dataset.batch(np.arange(len(pairs)), shape)
    return Inputs(batch.inputs, batch.syntax)


def as_function(model: nnx.Module, dtype: str) -> tuple[Apply, Any]:
    """Returns `apply(params, inputs)`, which gives logits, and the weights as nested dicts."""
    graph, state = nnx.split(model)
    # The fused attention kernels cannot be partitioned by the compiler.
    profile = current_device_profile()._replace(fused_attention=None)

    def logits_of(params: Any, inputs: Inputs) -> Array:
        merged = nnx.merge(graph, jax.tree.map(jnp.asarray, params))
        adapt_model(merged, dtype, profile)
        with jax.default_matmul_precision(profile.precision_to_predict(dtype)):
            return merged(*jax.tree.map(jnp.asarray, inputs)).astype(jnp.float32)

    def apply(params: Any, inputs: Inputs) -> Array:
        ids = jax.tree.leaves(inputs)[0]
        if ids.ndim == 1:  # One pair, as `vmap` over the pairs gives it.
            return apply(params, jax.tree.map(lambda array: array[None], inputs))[0]
        sharding = jax.typeof(ids).sharding
        if not sharding.mesh.explicit_axes:
            return logits_of(params, inputs)
        # Under explicit sharding each operation would need a rule, so the compiler decides.
        with jax.sharding.use_abstract_mesh(sharding.mesh):
            automatic = jax.sharding.auto_axes(logits_of, out_sharding=jax.P(sharding.spec[0]))
            return automatic(params, inputs)

    return apply, nnx.to_pure_dict(state)
