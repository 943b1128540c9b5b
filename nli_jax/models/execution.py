"""Adapts a model to a precision and a device, without changing what it computes."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
from flax import nnx

from nli_jax.models.attention import align, align_on_gpu
from nli_jax.models.encoders.base import Encoder, LayerStack
from parser_port.nn.device_profile import DeviceProfile, KernelLimits
from parser_port.nn.lstm import BiLstm, Direction
from parser_port.nn.matmul import matmul

if TYPE_CHECKING:
    from jaxtyping import Array


def _dense_on_cpu(values: Array, kernel: Array, *_: Any, **__: Any) -> Array:
    return matmul(values, kernel).astype(kernel.dtype)


def _dense_on_accelerator(values: Array, kernel: Array, *_: Any, **__: Any) -> Array:
    """Multiplies with float32 sums, rounding inside the kernel to halve the bytes written."""
    return jnp.matmul(values, kernel, precision="default")


def _set_precision(model: nnx.Module, dtype: str, device_profile: DeviceProfile) -> None:
    """Makes dense layers and LSTMs multiply in `dtype`, and rounds their kernels to it.

    Embeddings, normalisation, the LSTMs' memory, attention scores and softmax stay float32.
    """
    dense = _dense_on_accelerator if device_profile.bfloat16_precision else _dense_on_cpu
    for _, module in nnx.iter_modules(model):
        kernels = []
        if isinstance(module, nnx.Linear):
            module.dtype, module.dot_general = jnp.dtype(dtype), dense
            kernels = [module.kernel]
        elif isinstance(module, Direction):
            kernels = [module.input_kernel, module.state_kernel]
        for kernel in kernels:
            kernel.set_value(kernel[...].astype(dtype))


def adapt_model(
    model: nnx.Module, dtype: str, device_profile: DeviceProfile, rematerialize: bool = False
) -> None:
    """Adapts a model in place to a dtype and a device. This rounds weights, so pass a copy."""
    if dtype != "float32":
        _set_precision(model, dtype, device_profile)
    for _, module in nnx.iter_modules(model):
        if isinstance(module, BiLstm):
            module.joined = device_profile.joined_lstms
            module.unroll = device_profile.unrolled_tokens
        elif isinstance(module, LayerStack):
            module.rematerialize, module.fused = rematerialize, device_profile.fused_attention
        elif device_profile.fused_attention and getattr(module, "align", None) is align:
            module.align = _align_within(device_profile.fused_attention)  # type: ignore[attr-defined]


@functools.cache  # Equal functions let models of one architecture share their compiled programs.
def _align_within(limits: KernelLimits) -> Any:
    return functools.partial(align_on_gpu, limits=limits)


def precompute_constants(model: nnx.Module) -> None:
    """Precomputes whatever depends only on the weights, in a model copy that will not train."""
    for _, module in list(nnx.iter_modules(model)):
        if isinstance(module, Encoder):
            module.precompute_constants()
