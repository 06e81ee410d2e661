"""The header that gives C++ the record's layout and the table of instructions."""

from collections import defaultdict
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np

from npu_ops.ascendc.machine import instructions, layout, types
from npu_ops.ascendc.machine.arithmetic import COMPARISONS
from npu_ops.ascendc.machine.casts import Rounding
from npu_ops.ascendc.machine.serving import INSTRUCTIONS
from npu_ops.core.steps import PIPES


def _struct(name: str, record: np.dtype[Any]) -> str:
    fields = (
        f"{'Operand' if record[field].base.names else 'int64_t'} {field}"
        + "".join(f"[{extent}]" for extent in record[field].shape)
        for field in record.names or ()
    )
    return f"struct {name} {{ {'; '.join(fields)}; }};"


def _constants(space: str, values: dict[str, int]) -> str:
    listed = ", ".join(f"{name} = {value}" for name, value in values.items())
    return f"namespace {space} {{ enum : int64_t {{ {listed} }}; }}"


def _members(kind: type[IntEnum]) -> dict[str, int]:
    return {member.name: member.value for member in kind}


@cache
def generated_headers() -> dict[str, str]:
    shapes = defaultdict(list)
    for row in INSTRUCTIONS:
        shapes[row.shape].append(row.name)
    pairs = {
        f"{source}_{target}": 8 * i + j
        for i, source in enumerate(PIPES)
        for j, target in enumerate(PIPES)
    }
    enums = (layout.Reply, layout.Form, instructions.Copy, instructions.Route, instructions.Fold)
    limits = ("PACKED", "UB_BYTES", "STACK_END", "WHOLE_UB", "REGISTER")
    kinds = ("SIGNED", "UNSIGNED", "FLOAT", "BFLOAT")
    lines = [
        "#pragma once",
        "#include <cstdint>",
        "namespace npu {",
        _struct("Operand", layout.OPERAND),
        _struct("Call", layout.CALL),
        _constants("op", {row.name: number for number, row in enumerate(INSTRUCTIONS)}),
        *(_constants(kind.__name__.lower(), _members(kind)) for kind in enums),
        _constants("layout", {name: getattr(layout, name) for name in limits}),
        _constants("kind", {name: getattr(types, name) for name in kinds}),
        "}",
        "#define NPU_PIPES " + ", ".join(f"PIPE_{name}" for name in (*PIPES, "ALL")),
        "#define NPU_PAIRS " + ", ".join(f"{name} = {pair}" for name, pair in pairs.items()),
        "#define NPU_ROUNDINGS " + ", ".join(_members(Rounding)),
        "#define NPU_COMPARISONS " + ", ".join(COMPARISONS),
        *(
            f"#define NPU_EACH_{shape.upper()}(F) " + " ".join(f"F({name})" for name in names)
            for shape, names in shapes.items()
            if shape.isidentifier()
        ),
    ]
    return {"npu_instructions.h": "\n".join(lines) + "\n"}
