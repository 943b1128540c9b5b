"""Performance settings that depend on the device. None changes a result beyond rounding."""

import os
from typing import Any, NamedTuple

import jax

from parser_port.errors import InputError


class KernelLimits(NamedTuple):
    """Limits the sequence lengths and head sizes for which the fused attention kernel is used."""

    shortest: int  # In tokens. Below this, attention scores are a small part of memory traffic.
    widest_head: int  # In bfloat16. The kernel's tiles must fit the GPU's shared memory.


class DeviceProfile(NamedTuple):
    """Holds the batching, compilation and precision settings that suit one type of device."""

    # Padded tokens per device in a small, medium and large batch, for prediction and parsing.
    batch_tokens: tuple[int, int, int]
    dispatch_cost: int  # The fixed overhead of one dispatch, in units of one token's time.
    fine_lengths: bool  # Whether prediction also pads to lengths between the powers of two.
    scans_prediction: bool  # Whether prediction scans over a transformer's layers.
    tokenizes_ahead: bool  # Whether the host tokenises the next pairs while the device predicts.
    max_shapes: int  # The maximum number of batch shapes that a training run compiles.
    packs: bool  # Whether training's dense layers skip padding.
    max_shared_step_work: (
        float  # Steps share a dispatch if parameters times rows per device is at most this.
    )
    # Whether a step may branch, or loop for a length that it reads from its input. A GPU would wait
    # for the host each time.
    branches: bool
    sums_by_layer: bool  # Whether devices sum a transformer's gradients a layer at a time.
    joined_lstms: bool  # Whether both directions of both sentences share one loop.
    unrolled_tokens: int  # The number of tokens in one iteration of an LSTM's loop.
    # JAX's matmul precision for float32 arrays: in a bfloat16 training step, and in prediction.
    bfloat16_precision: str | None = None
    prediction_precision: str = "highest"
    fused_attention: KernelLimits | None = None

    def precision_to_predict(self, dtype: str) -> str:
        """Returns the matmul precision with which a model of this dtype predicts."""
        # Accelerators round float32 matmuls by default, and scores should not vary by device.
        lowered = self.bfloat16_precision if dtype == "bfloat16" else None
        return lowered or self.prediction_precision


DEVICE_PROFILES = {
    "cpu": DeviceProfile(
        batch_tokens=(0, 512, 2048),
        dispatch_cost=32,
        fine_lengths=True,
        scans_prediction=False,
        tokenizes_ahead=False,
        max_shapes=100,
        packs=True,
        max_shared_step_work=1e6,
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
        max_shapes=4,
        packs=True,
        max_shared_step_work=1e9,
        branches=False,
        sums_by_layer=True,
        joined_lstms=True,
        unrolled_tokens=8,
        bfloat16_precision="BF16_BF16_F32",
    ),
}
# A100, H100 and B200. Other GPUs, such as an L4, have half their shared memory, and there three
# passes in TF32 are slower than float32.
_LARGE_GPUS = (8.0, 9.0, 10.0)
_FUSED_ATTENTION_FROM = 256


def compute_capability(device: Any) -> float:
    """Returns an NVIDIA GPU's compute capability (9.0 for an H100), or 0 for any other device."""
    text = str(getattr(device, "compute_capability", ""))
    return float(text) if text.replace(".", "").isdigit() else 0.0


def current_device_profile(default: str | None = None, device: Any = None) -> DeviceProfile:
    """Returns the profile named by NLI_JAX_TUNING, or else by `default`, or else by device type.

    `device` defaults to the first local device. A GPU's compute capability then sets the matmul
    precisions and enables fused attention.
    """
    device = device or jax.local_devices()[0]
    name = os.environ.get("NLI_JAX_TUNING") or default
    name = name or ("cpu" if device.platform == "cpu" else "accelerator")
    if name not in DEVICE_PROFILES:
        raise InputError(f"NLI_JAX_TUNING must be {' or '.join(DEVICE_PROFILES)}, not {name!r}.")
    profile, capability = DEVICE_PROFILES[name], compute_capability(device)
    if 0 < capability < 8:  # These cannot multiply in bfloat16.
        profile = profile._replace(bfloat16_precision=None)
    if capability >= 8 and not os.environ.get("NLI_JAX_NO_FUSED_ATTENTION"):
        widest = 256 if capability in _LARGE_GPUS else 128
        profile = profile._replace(fused_attention=KernelLimits(_FUSED_ATTENTION_FROM, widest))
    if capability in _LARGE_GPUS:
        profile = profile._replace(prediction_precision="TF32_TF32_F32_X3")
    return profile
