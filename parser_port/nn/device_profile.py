"""The choices that depend on the kind of device. None changes a result beyond rounding."""

import os
from typing import Any, NamedTuple

import jax

from parser_port.errors import InputError


class KernelLimits(NamedTuple):
    """Which attention runs as one GPU kernel."""

    shortest: int  # In tokens. Below it, the scores are a small part of what a step moves.
    widest_head: int  # In bfloat16. The kernel's tiles must fit the card's shared memory.


class DeviceProfile(NamedTuple):
    # The padded tokens of one device's small, middling and large batch, in prediction and parsing.
    batch_tokens: tuple[int, int, int]
    dispatch_cost: int  # A call takes at least as long as so many more tokens would.
    fine_lengths: bool  # Whether prediction also pads to lengths between the powers of two.
    scans_prediction: bool  # Whether prediction loops over a transformer's layers.
    tokenizes_ahead: bool  # Whether the host tokenises the next pairs while the device predicts.
    most_shapes: int  # That a training run compiles.
    packs: bool  # Whether training's dense layers skip padding.
    light_step: float  # Up to so many parameters times rows a device, steps share a call.
    # Whether a step may branch, or loop for a length that it reads from its input. A GPU would wait
    # for the host each time.
    branches: bool
    sums_by_layer: bool  # Whether devices sum a transformer's gradients a layer at a time.
    joined_lstms: bool  # Whether both directions of both sentences share one loop.
    unrolled_tokens: int  # Of an LSTM, in one turn of its loop.
    # JAX's matmul precision for float32 arrays: in a bfloat16 training step, and in prediction.
    bfloat16_precision: str | None = None
    prediction_precision: str = "highest"
    fused_attention: KernelLimits | None = None


DEVICE_PROFILES = {
    "cpu": DeviceProfile(
        batch_tokens=(0, 512, 2048),
        dispatch_cost=32,
        fine_lengths=True,
        scans_prediction=False,
        tokenizes_ahead=False,
        most_shapes=100,
        packs=True,
        light_step=1e6,
        branches=True,
        sums_by_layer=False,
        joined_lstms=False,
        unrolled_tokens=1,
    ),
    # An accelerator runs a shape in milliseconds, padded or not, and takes seconds to compile it.
    "accelerator": DeviceProfile(
        batch_tokens=(512, 4096, 16384),
        dispatch_cost=1024,
        fine_lengths=False,
        scans_prediction=True,
        tokenizes_ahead=True,
        most_shapes=4,
        packs=True,
        light_step=1e9,
        branches=False,
        sums_by_layer=True,
        joined_lstms=True,
        unrolled_tokens=8,
        bfloat16_precision="BF16_BF16_F32",
    ),
}
# A100, H100 and B200. Other cards, such as an L4, have half their shared memory, and there three
# passes in TF32 are slower than float32.
_LARGE_CARDS = (8.0, 9.0, 10.0)
_FUSED_ATTENTION_FROM = 256


def compute_capability(device: Any) -> float:
    """The generation of an NVIDIA GPU, such as 9.0 for an H100, and 0 for any other device."""
    text = str(getattr(device, "compute_capability", ""))
    return float(text) if text.replace(".", "").isdigit() else 0.0


def current_device_profile(default: str | None = None, device: Any = None) -> DeviceProfile:
    """Returns the tuning that NLI_JAX_TUNING names, or else `default`, or else that of `device`.

    The device is this machine's unless one is given. A recent GPU adds what only it can run.
    """
    device = device or jax.local_devices()[0]
    name = os.environ.get("NLI_JAX_TUNING") or default
    name = name or ("cpu" if device.platform == "cpu" else "accelerator")
    if name not in DEVICE_PROFILES:
        raise InputError(f"NLI_JAX_TUNING must be {' or '.join(DEVICE_PROFILES)}, not {name!r}.")
    device_profile, generation = DEVICE_PROFILES[name], compute_capability(device)
    if 0 < generation < 8:  # These cannot multiply in bfloat16.
        device_profile = device_profile._replace(bfloat16_precision=None)
    if generation >= 8 and not os.environ.get("NLI_JAX_NO_FUSED_ATTENTION"):
        widest = 256 if generation in _LARGE_CARDS else 128
        device_profile = device_profile._replace(
            fused_attention=KernelLimits(_FUSED_ATTENTION_FROM, widest)
        )
    if generation in _LARGE_CARDS:
        device_profile = device_profile._replace(prediction_precision="TF32_TF32_F32_X3")
    return device_profile
