"""Saves and loads a module's weights as named arrays. Missing or unused arrays are errors."""

import math
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from flax import nnx

from parser_port.errors import InputError
from parser_port.io.storage import atomic_file, refuse_lfs_pointer
from parser_port.nn.device_errors import require_unforked

ModuleT = TypeVar("ModuleT", bound=nnx.Module)
Arrays = Mapping[str, np.ndarray]
_NAMES_SHOWN = 12


class Source(NamedTuple):
    """Names the checkpoint tensor that fills a parameter, and says whether to transpose it."""

    name: str
    transposed: bool = False


class _SameKey(nnx.RngStream):
    """Returns one key at every call, since tracing a new key for each weight takes a second."""

    def __call__(self) -> jax.Array:
        return self.key.get_value()


def abstract(build: Callable[[nnx.Rngs], ModuleT]) -> ModuleT:
    """Builds a module with shapes in place of weights, for `fill`. It must not keep its `Rngs`."""

    def built() -> ModuleT:
        rngs: Any = nnx.Rngs()
        rngs.default = _SameKey(0, tag="default")
        return build(rngs)

    return nnx.eval_shape(built)


def variables(module: nnx.Module) -> dict[str, nnx.Variable]:
    """Returns all of a module's variables by dotted path, such as `encoder.forward.0.bias`."""
    return {
        ".".join(map(str, path)): node
        for path, node in nnx.iter_graph(module)
        if isinstance(node, nnx.Variable)
    }


def count_parameters(module: nnx.Module) -> int:
    """Returns the number of trainable values in a module, which may be abstract."""
    trained = (v for v in variables(module).values() if isinstance(v, nnx.Param))
    return sum(math.prod(variable.get_value().shape) for variable in trained)


def to_arrays(module: nnx.Module) -> dict[str, np.ndarray]:
    """Returns a module's variables as NumPy arrays, by dotted path."""
    return {name: np.asarray(variable[...]) for name, variable in variables(module).items()}


def fill(
    module: ModuleT,
    tensors: Arrays,
    origin: object,
    sources: Mapping[str, Source] | None = None,
    dropped: Collection[str] = (),
    fresh: Collection[str] = (),
) -> ModuleT:
    """Loads `tensors` into `module`, which may be abstract, skipping the variables in `fresh`.

    `sources` maps variable names to tensors; by default the names are the same. Raises InputError,
    naming `origin`, if a tensor is missing, misshapen, or neither used nor listed in `dropped`.
    """
    require_unforked()
    problems = []
    unused = set(tensors) - set(dropped)
    for name, variable in variables(module).items():
        if name in fresh:
            continue
        source = Source(name) if sources is None else sources[name]
        unused.discard(source.name)
        shape = tuple(variable.get_value().shape)[:: -1 if source.transposed else 1]
        if source.name not in tensors:
            problems.append(f"tensor {source.name} is missing")
        # A scalar parameter of format version 1 may be saved as a vector of one value.
        elif (tensor := tensors[source.name]).shape not in (shape, shape or (1,)):
            problems.append(f"tensor {source.name} has shape {tensor.shape}, not {shape}")
        else:
            values = tensor.T if source.transposed else tensor.reshape(shape)
            # jnp.asarray would compile a small program for each shape.
            variable.set_value(jax.device_put(np.asarray(values, np.float32, order="C")))
    problems += [f"tensor {name} has no place in the model" for name in sorted(unused)]
    if problems:
        hidden = len(problems) - _NAMES_SHOWN
        lines = problems[:_NAMES_SHOWN] + ([f"and {hidden} more"] if hidden > 0 else [])
        raise InputError("\n  ".join([f"The weights in {origin} do not fit:", *lines]))
    return module


def matrix_shape(tensors: Arrays, name: str, origin: object) -> tuple[int, ...]:
    """Returns the shape of the tensor `name`. Raises InputError if it is absent or not a matrix."""
    if name not in tensors or tensors[name].ndim != 2:
        raise InputError(f"The weights in {origin} do not fit: matrix {name} is missing.")
    return tensors[name].shape


def summarise(names: Collection[str]) -> str:
    """Formats names for a message, listing the first few and counting the rest."""
    shown, hidden = sorted(names)[:_NAMES_SHOWN], len(names) - _NAMES_SHOWN
    return ", ".join(shown) + (f" and {hidden} more" if hidden > 0 else "") or "nothing"


def linear_sources(target: str, source: str) -> dict[str, Source]:
    """Maps the Flax linear layer `target` to the tensors of the PyTorch linear layer `source`."""
    kernel = Source(f"{source}.weight", transposed=True)  # PyTorch has (out, in), Flax (in, out).
    return {f"{target}.kernel": kernel, f"{target}.bias": Source(f"{source}.bias")}


def add_lstm_biases(tensors: dict[str, np.ndarray], kept: str, origin: object) -> None:
    """Adds a PyTorch LSTM's `bias_hh` to its `bias_ih`, named by `kept`, and drops `bias_hh`."""
    other = kept.replace("bias_ih", "bias_hh")
    for name in (kept, other):
        if name not in tensors or tensors[name].shape != tensors[kept].shape:
            raise InputError(
                f"The weights in {origin} do not fit: tensor {name} is missing or misshapen."
            )
    tensors[kept] = tensors[kept] + tensors.pop(other)  # An LSTM only ever uses their sum.


def write_arrays(path: Path, arrays: Arrays, metadata: dict[str, str] | None = None) -> None:
    """Writes named arrays to a safetensors file, atomically."""
    import safetensors.numpy

    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with atomic_file(path) as partial:
        # Not `save_file`, which makes the file private and hides why a write failed.
        partial.write_bytes(safetensors.numpy.save(contiguous, metadata))


def read_metadata(path: Path) -> dict[str, str]:
    """Returns a safetensors file's metadata. Call `read_arrays` first to check the file."""
    import safetensors

    with safetensors.safe_open(path, framework="numpy") as file:
        return file.metadata() or {}


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Reads a safetensors file. Raises InputError if the file is missing or damaged."""
    import safetensors

    if not path.is_file():
        raise InputError(f"{path} is missing.")
    refuse_lfs_pointer(path)
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}") from None
