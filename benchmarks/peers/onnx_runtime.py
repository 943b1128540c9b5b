"""A Transformers model, exported and run by ONNX Runtime in float32 with its default settings."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path

import onnxruntime
import torch
from torch import Tensor, nn

from parser_port.errors import InputError

_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}


def exported(
    model: nn.Module, example: Mapping[str, Tensor], file: Path, device: str
) -> Callable[[Mapping[str, Tensor]], Tensor]:
    """`example` must have padding, or tracing leaves out the mask."""
    if _PROVIDERS[device] not in onnxruntime.get_available_providers():
        raise InputError("This ONNX Runtime has no GPU support. Install onnxruntime-gpu.")
    with warnings.catch_warnings(action="ignore"):  # Tracing warns of every Python branch.
        torch.onnx.export(
            model,
            (dict(example), None),
            file,
            input_names=list(example),
            dynamic_axes={name: {0: "pairs", 1: "pieces"} for name in example},
            dynamo=False,
        )
    options = [{"use_tf32": 0} if device == "cuda" else {}]
    session = onnxruntime.InferenceSession(file, None, [_PROVIDERS[device]], options)
    return lambda inputs: torch.from_numpy(
        session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})[0]
    )
