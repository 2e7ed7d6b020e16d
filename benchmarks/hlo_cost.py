"""The bytes and kernels of one pass through a loop, read from XLA's compiled program for a GPU.

A kernel moves its inputs and its outputs. Of an input that it only slices or gathers from, it
moves what it takes, and of an array that it updates in place, the update.
"""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%(\S+) = (.*?) ([a-z][a-z-]*)\((.*?)\)(, .*)?")
_ARRAY = re.compile(r"\b(pred|[a-z]+\d+)\[([\d,]*)\]")
_NO_KERNEL = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "copy-done"}
_TAKES_PART = {"slice", "dynamic-slice", "gather"}
_WRITES_PART = {"dynamic-update-slice": 1, "scatter": 2}  # which operand the update is


class Kernel(NamedTuple):
    name: str
    origin: str  # JAX's names for the code that it came from
    shape: str
    bytes: int  # in each launch
    launches: int
    is_grouped: bool  # a convolution in groups
    scatters: bool


class _Instruction(NamedTuple):
    name: str
    shape: str
    opcode: str
    arguments: str
    attributes: str

    @property
    def operands(self) -> list[str]:
        return re.findall(r"%([^\s,]+)", self.arguments)

    @property
    def bytes(self) -> int:
        arrays = _ARRAY.findall(self.shape)
        if self.opcode == "custom-call" and len(arrays) > 1 and arrays[-1][0] in ("s8", "u8"):
            arrays.pop()  # a library's workspace
        return sum(_size(sides) * _bits(kind) // 8 for kind, sides in arrays)

    @property
    def size(self) -> int:
        return sum(_size(sides) for _, sides in _ARRAY.findall(self.shape))

    def attribute(self, pattern: str) -> str:
        found = re.search(pattern, self.attributes)
        return found[1] if found else ""


Computation = dict[str, _Instruction]  # its root comes last


def step_kernels(hlo: str) -> list[Kernel]:
    """Of the program's one loop whose length is not known."""
    computations, entry = _parse(hlo)
    loops = [each for each in computations[entry].values() if each.opcode == "while"]
    [loop] = [each for each in loops if not _trips(each)]
    parts = (loop.attribute(rf"{part}=%([^\s,]+)") for part in ("condition", "body"))
    return [kernel for part in parts for kernel in _kernels(computations, part, 1)]


def _size(sides: str) -> int:
    return math.prod(int(side) for side in sides.split(",") if side)


def _bits(kind: str) -> int:
    return 8 if kind == "pred" else int(re.sub(r"\D", "", kind))


def _trips(loop: _Instruction) -> int:
    return int(loop.attribute(r'"known_trip_count":\{"n":"(\d+)"') or 0)


def _parse(hlo: str) -> tuple[dict[str, Computation], str]:
    computations: dict[str, Computation] = defaultdict(dict)
    name = entry = ""
    for line in hlo.splitlines():
        if header := re.match(r"(ENTRY )?%(\S+) .*\{$", line):
            name = header[2]
            entry = name if header[1] else entry
        elif name and (found := _INSTRUCTION.fullmatch(line)):
            computations[name][found[1]] = _Instruction(*(part or "" for part in found.groups()))
    return computations, entry


def _kernels(computations: dict[str, Computation], name: str, times: int) -> Iterator[Kernel]:
    own = computations[name]
    for each in own.values():
        if each.opcode == "while":
            if not (trips := _trips(each)):
                raise ValueError(f"The loop {each.name} has no known length.")
            yield from _kernels(computations, each.attribute(r"body=%([^\s,]+)"), times * trips)
        elif each.opcode in ("call", "conditional", "async-start"):
            raise ValueError(f"{each.name} is a {each.opcode}, whose kernels are not counted.")
        elif each.opcode not in _NO_KERNEL:
            fused = computations[each.attribute(r"calls=%([^\s,]+)")]
            moved = _fused_bytes(fused) if fused else _lone_bytes(each, own)
            origins = (x.attribute(r'op_name="([^"]*)"') for x in (each, *reversed(fused.values())))
            yield Kernel(
                each.name,
                next((origin for origin in origins if origin), ""),
                each.shape,
                moved,
                times,
                any("_group_count=" in x.attributes for x in (each, *fused.values())),
                any(x.opcode == "scatter" for x in (each, *fused.values())),
            )


def _lone_bytes(instruction: _Instruction, around: Computation) -> int:
    operands = [around[name] for name in instruction.operands]
    if instruction.opcode in _TAKES_PART:
        return 2 * instruction.bytes
    if instruction.opcode in _WRITES_PART:
        return 2 * operands[_WRITES_PART[instruction.opcode]].bytes
    return instruction.bytes + sum(operand.bytes for operand in operands)


def _fused_bytes(fused: Computation) -> int:
    users = defaultdict(list)
    for each in fused.values():
        for place, operand in enumerate(each.operands):
            users[operand].append((each, place))

    @functools.cache
    def share_read(value: _Instruction) -> float:
        """A slice of what is worked out number by number needs only that slice of its inputs."""
        share = 0.0
        for user, place in users[value.name]:
            if place == 0 and user.opcode in _TAKES_PART:
                share += share_read(user) * user.size / value.size
            elif place > 0 or user.opcode not in _WRITES_PART:
                share += share_read(user) if user.size == value.size else 1
        return min(share, 1) if users[value.name] else 1

    def written(value: _Instruction) -> int:
        if value.opcode in ("tuple", "bitcast"):
            return sum(written(fused[name]) for name in value.operands)
        if value.opcode in _WRITES_PART:
            return fused[value.operands[_WRITES_PART[value.opcode]]].bytes
        return value.bytes

    *_, root = fused.values()
    inputs = [each for each in fused.values() if each.opcode == "parameter"]
    return written(root) + round(sum(share_read(each) * each.bytes for each in inputs))
