"""Counts what a program that XLA compiled for a GPU would do, by reading its HLO text."""

import collections
import dataclasses
import json
import math
import re
from typing import Any, NamedTuple, Self

_COMPUTATION = re.compile(r"(ENTRY )?%(\S+) \(.*\{")
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%(\S+) = (.+?) ([a-z][\w-]*)\((.*?)\)(.*)")
_ARRAY = re.compile(r"[a-z]+(\d*)\w*\[([\d,]*)\]")
_LAUNCH_NOTHING = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all"}
_READ_PART = {"slice", "dynamic-slice", "gather"}
# The operations that change part of their first operand in place, and which operand is that part.
_WRITE_PART = {"dynamic-update-slice": 1, "scatter": 2}


@dataclasses.dataclass(frozen=True)
class Counts:
    """The kernels, host waits, bytes and FLOPs of a program, with each loop iteration counted.

    `bytes_moved` is what the kernels read and write if nothing stays in a cache. The FLOPs cover
    only XLA's matmuls, because the inside of a Pallas kernel does not show in the HLO text.
    """

    kernels: float = 0
    host_waits: float = 0
    bytes_moved: float = 0
    matmul_flops: float = 0
    float32_flops: float = 0  # The part of `matmul_flops` that does not use the tensor cores.

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(sum, zip(vars(self).values(), vars(other).values(), strict=True)))

    def __mul__(self, times: float) -> Self:
        return type(self)(*(times * value for value in vars(self).values()))

    @property
    def float32_share(self) -> float:
        return self.float32_flops / (self.matmul_flops or 1)


class _Array(NamedTuple):
    """The type of an array in HLO: the bits per element, and the shape."""

    bits: int
    shape: tuple[int, ...]


class _Instruction(NamedTuple):
    """One line of HLO text: `%name = results opcode(operands), attributes`."""

    name: str
    results: list[_Array]
    opcode: str
    operands: list[str]
    attributes: str

    @property
    def bytes(self) -> int:
        # cuBLAS's second result is its scratch space.
        results = self.results[:1] if "__cublas" in self.attributes else self.results
        return sum(math.prod(array.shape) * array.bits // 8 for array in results)

    def called(self, attribute: str) -> list[str]:
        """Returns the names of the computations that an attribute, such as `body`, refers to."""
        found = re.search(rf"\b(?:{attribute})=(\{{.*?\}}|\S+)", self.attributes)
        return re.findall(r"%([\w.-]+)", found[1]) if found else []

    @property
    def config(self) -> dict[str, Any]:
        text = self.attributes.partition("backend_config=")[2]
        return json.JSONDecoder().raw_decode(text)[0] if text.startswith('{"') else {}


_Computation = dict[str, _Instruction]  # In order, so the last one is the result.


def count_program(text: str) -> Counts:
    """Returns the counts of a GPU program, given the HLO text from `compiled.as_text()`."""
    computations: dict[str, _Computation] = {}
    for line in text.splitlines():
        if header := _COMPUTATION.fullmatch(line):
            current = computations["ENTRY" if header[1] else header[2]] = {}
        elif parts := _INSTRUCTION.fullmatch(line):
            name, types, opcode, operands, attributes = parts.groups()
            results = [
                _Array(int(bits or 8), tuple(map(int, filter(None, shape.split(",")))))
                for bits, shape in _ARRAY.findall(types)
            ]
            names = re.findall(r"%([\w.-]+)", operands)
            current[name] = _Instruction(name, results, opcode, names, attributes)
    return _count_computation("ENTRY", computations)


def _count_computation(name: str, computations: dict[str, _Computation]) -> Counts:
    def inside(instruction: _Instruction, attribute: str) -> list[Counts]:
        return [_count_computation(name, computations) for name in instruction.called(attribute)]

    total, wait, computation = Counts(), Counts(host_waits=1), computations[name]
    for instruction in computation.values():
        opcode = instruction.opcode
        if opcode == "while":
            (body,), (condition,) = inside(instruction, "body"), inside(instruction, "condition")
            trips = instruction.config.get("known_trip_count")
            # Without a known count, the host reads the condition before each trip.
            total += body * int(trips.get("n", 0)) if trips else body + condition + wait
        elif opcode == "conditional":  # The host reads which branch to launch.
            branches = inside(instruction, "branch_computations|true_computation")
            branches += inside(instruction, "false_computation")
            total += max(branches, key=lambda branch: branch.kernels) + wait
        elif opcode in ("call", "async-start"):
            total += inside(instruction, "to_apply|calls")[0]
        elif opcode not in _LAUNCH_NOTHING and not opcode.endswith("-done"):
            total += _count_kernel(instruction, computation, computations)
    return total


def _count_kernel(
    kernel: _Instruction, computation: _Computation, computations: dict[str, _Computation]
) -> Counts:
    if kernel.opcode == "fusion":
        fused = computations[kernel.called("calls")[0]]
        total = Counts(kernels=1, bytes_moved=_fusion_bytes(fused))
        return total + _fused_matmuls(kernel, computations, "kind=kCustom" in kernel.attributes)
    operands = [computation[name] for name in kernel.operands]
    total = Counts(kernels=1, bytes_moved=sum(array.bytes for array in (kernel, *operands)))
    if gemm := kernel.config.get("gemm_backend_config"):
        axes = gemm["dot_dimension_numbers"]["lhs_contracting_dimensions"]
        return total + _matmul(kernel, operands[0], axes, str(gemm["precision_config"]), True)
    return total + Counts(host_waits="callback" in kernel.attributes.partition("metadata=")[0])


def _fused_matmuls(
    fusion: _Instruction, computations: dict[str, _Computation], by_library: bool
) -> Counts:
    total, fused = Counts(), computations[fusion.called("calls")[0]]
    for instruction in fused.values():
        if instruction.opcode == "dot":
            axes = re.findall(r"lhs_contracting_dims=\{(.*?)\}", instruction.attributes)[0]
            precision, left = instruction.attributes.split("metadata=")[0], instruction.operands[0]
            total += _matmul(instruction, fused[left], axes.split(","), precision, by_library)
        elif instruction.opcode == "fusion":
            total += _fused_matmuls(instruction, computations, by_library)
    return total


def _matmul(
    matmul: _Instruction, left: _Instruction, axes: list[str], precision: str, by_library: bool
) -> Counts:
    """Counts a matmul's FLOPs. Full float32 and plain loops count as missing the tensor cores."""
    factor = left.results[0]
    summed = math.prod(factor.shape[int(axis)] for axis in axes if axis)
    flops = 2 * math.prod(matmul.results[0].shape) * summed
    exact = re.search("highest|dot_f32_f32", precision, re.I) and "tf32" not in precision.lower()
    misses = not by_library or (factor.bits >= 32 and bool(exact))
    return Counts(matmul_flops=flops, float32_flops=flops * misses)


def _fusion_bytes(fused: _Computation) -> int:
    """Returns the bytes that a fused kernel reads and writes. Slices count only their part."""
    users = collections.defaultdict(list)
    for instruction in fused.values():
        for name in instruction.operands:
            users[name].append(instruction)

    def read(array: _Instruction) -> int:
        def read_by(user: _Instruction) -> int:
            if user.opcode == "bitcast":
                return read(user)
            if user.operands[0] == array.name and user.opcode in (*_READ_PART, *_WRITE_PART):
                return user.bytes if user.opcode in _READ_PART else 0
            return array.bytes

        return min(array.bytes, sum(map(read_by, users[array.name])))

    def written(array: _Instruction) -> int:
        if array.opcode in ("tuple", "bitcast"):
            return sum(written(fused[name]) for name in array.operands)
        if array.opcode in _WRITE_PART:
            return fused[array.operands[_WRITE_PART[array.opcode]]].bytes
        return array.bytes

    *_, result = fused.values()
    return written(result) + sum(read(i) for i in fused.values() if i.opcode == "parameter")
