"""Reads PyTorch weight files without running any code that they contain."""

import warnings
from pathlib import Path
from typing import IO, Any

import numpy as np

from parser_port.errors import InputError
from parser_port.io.storage import refuse_lfs_pointer


def load_torch_object(file: Path | IO[bytes], origin: object) -> Any:
    """Loads a PyTorch file of tensors and plain containers. `origin` names the file in errors."""
    if isinstance(file, Path):
        refuse_lfs_pointer(file)
    try:
        import torch
    except ImportError:
        raise InputError(
            f"Reading {origin} needs PyTorch, which is nli-jax's convert extra: pip install torch"
        ) from None
    try:
        with warnings.catch_warnings(action="ignore"):  # PyTorch warns about old file formats.
            return torch.load(file, weights_only=True, map_location="cpu")
    except Exception as error:  # Unpickling a damaged file can raise almost anything.
        raise InputError(
            f"{origin} is damaged, or holds more than tensors ({type(error).__name__})."
        ) from error


def to_numpy(state: Any, origin: object) -> dict[str, np.ndarray]:
    """Converts a PyTorch state dict to float32 arrays. `origin` names its file in errors."""
    if not isinstance(state, dict) or not all(hasattr(t, "detach") for t in state.values()):
        raise InputError(f"{origin} is not a dictionary of tensors.")
    return {name: tensor.detach().float().numpy() for name, tensor in state.items()}


def read_torch_file(file: Path | IO[bytes], origin: object = None) -> dict[str, np.ndarray]:
    """Reads a PyTorch state dict as float32 arrays. `origin` names the file in errors."""
    return to_numpy(load_torch_object(file, origin or file), origin or file)
