"""Maps the Flax transformers' parameters to PyTorch's tensor names, using `ARCHITECTURES`."""

import re
from collections.abc import Mapping

import numpy as np
from flax import nnx

from nli_jax.models.encoders.table import ARCHITECTURES, Architecture
from parser_port.errors import InputError
from parser_port.io.weights import Source, variables

# DataParallel, torch.compile and Lightning each add a prefix to every tensor's name.
_PREFIXES = "|".join(architecture.prefix for architecture in ARCHITECTURES.values())
_PREFIX_PATTERN = re.compile(rf"^((module|_orig_mod|model)\.)*(({_PREFIXES})\.)?")
# For each kind of Flax parameter, PyTorch's name for it and whether it is transposed there.
_LEAVES = {"kernel": ("weight", True), "scale": ("weight", False), "bias": ("bias", False)}


def plain_name(name: str) -> str:
    """Strips a tensor name's model prefixes, and renames `gamma` and `beta` to the usual names."""
    name = _PREFIX_PATTERN.sub("", name)
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")


def plain_names(tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {plain_name(name): tensor for name, tensor in tensors.items()}


def without_copies(
    tensors: Mapping[str, np.ndarray], architecture: Architecture, origin: object
) -> dict[str, np.ndarray]:
    """Keeps one tensor of each tied group. Raises InputError if tied tensors differ."""
    kept = {name: tensor for name, tensor in tensors.items() if name not in architecture.copies}
    for copy in architecture.copies.keys() & tensors.keys():
        original = architecture.copies[copy]
        if not np.array_equal(kept.setdefault(original, tensors[copy]), tensors[copy]):
            raise InputError(f"In {origin}, {copy} is not tied to {original}.")
    return kept


def full_sources(model: nnx.Module, architecture: Architecture) -> dict[str, Source]:
    """Maps the model's encoder and head parameters to their tensors in Transformers' classifier."""
    prefix, sources = architecture.prefix, {}
    templates = {f"encoder.{key}": f"{prefix}.{name}" for key, name in architecture.names.items()}
    templates |= architecture.head
    for name in variables(model):
        module, _, leaf = name.rpartition(".")
        module = module if leaf in _LEAVES else name  # An embedding table is a module in PyTorch.
        if template := templates.get(re.sub(r"\.\d+\.", ".{}.", module)):
            torch_module = template.format(*re.findall(r"\.(\d+)\.", module))
            torch_leaf, transposed = _LEAVES.get(leaf, ("weight", False))
            sources[name] = Source(f"{torch_module}.{torch_leaf}", transposed)
    return sources


def plain_sources(model: nnx.Module, architecture: Architecture) -> dict[str, Source]:
    """Maps the model's encoder and head parameters to the `plain_name` of their tensors."""
    found = full_sources(model, architecture).items()
    return {name: source._replace(name=plain_name(source.name)) for name, source in found}
