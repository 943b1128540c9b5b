"""Where PyTorch keeps each weight of our transformers, by the table of architectures."""

import re
from collections.abc import Mapping

import numpy as np
from flax import nnx

from nli_jax.models.encoders.table import ARCHITECTURES, Architecture
from parser_port.errors import InputError
from parser_port.io.weights import Source, variables

# DataParallel, torch.compile and Lightning each put a name of their own in front.
_PREFIXES = "|".join(kind.prefix for kind in ARCHITECTURES.values())
_WRAPPING = re.compile(rf"^((module|_orig_mod|model)\.)*(({_PREFIXES})\.)?")
_LEAVES = {"kernel": ("weight", True), "scale": ("weight", False), "bias": ("bias", False)}


def plain_name(name: str) -> str:
    """A tensor's name without the model's prefix, and with `gamma` and `beta` renamed."""
    name = _WRAPPING.sub("", name)
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")


def plain_names(tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {plain_name(name): tensor for name, tensor in tensors.items()}


def without_copies(
    tensors: Mapping[str, np.ndarray], kind: Architecture, origin: object
) -> dict[str, np.ndarray]:
    kept = {name: tensor for name, tensor in tensors.items() if name not in kind.copies}
    for copy in kind.copies.keys() & tensors.keys():
        if not np.array_equal(kept.setdefault(kind.copies[copy], tensors[copy]), tensors[copy]):
            raise InputError(f"In {origin}, {copy} is not tied to {kind.copies[copy]}.")
    return kept


def full_sources(model: nnx.Module, kind: Architecture) -> dict[str, Source]:
    """For the weights of the model's encoder and head, their names in Transformers' classifier."""
    names = {f"encoder.{ours}": f"{kind.prefix}.{theirs}" for ours, theirs in kind.names.items()}
    names, sources = names | dict(kind.head), {}
    for name in variables(model):
        module, _, leaf = name.rpartition(".")
        module = module if leaf in _LEAVES else name  # A table is a module in PyTorch.
        if theirs := names.get(re.sub(r"\.\d+\.", ".{}.", module)):
            ending, transposed = _LEAVES.get(leaf, ("weight", False))
            theirs = theirs.format(*re.findall(r"\.(\d+)\.", module))
            sources[name] = Source(f"{theirs}.{ending}", transposed)
    return sources


def plain_sources(model: nnx.Module, kind: Architecture) -> dict[str, Source]:
    """What `full_sources` gives, for tensors under `plain_names`."""
    found = full_sources(model, kind).items()
    return {name: source._replace(name=plain_name(source.name)) for name, source in found}
