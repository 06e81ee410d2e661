"""The framework's operand checks. A failed one raises `Refused` with the vendor's code."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

from npu_ops.core.chips import Chip
from npu_ops.core.decisions import Draft
from npu_ops.ops.vector.framework.operands import Operand, first_clash

INVALID = "ERR_PARAM_INVALID"
DTYPE = "ERR_PARAM_DTYPE_UNSUPPORTED"
RANK = "ERR_PARAM_SHAPE_DIM_UNSUPPORTED"
TILE = "ERR_CONFIG_TILE"
NULL = "ERR_RUNTIME_NULLPTR"
DYNAMIC = "DYNAMIC_SHAPE_COMPUTE_UNSUPPORTED"

ERROR_CODES = {
    INVALID: "FC0000",
    DTYPE: "FC0001",
    RANK: "FC0002",
    TILE: "FC1000",
    NULL: "FC2000",
    DYNAMIC: "F0000A",
}
ARCHITECTURES = {"310P": 2002, "A2": 2201, "950": 3510}
MAX_ELEMENTS = 2**31 - 1

Given = Operand | None  # None stands for the vendor's null tensor


@dataclass(frozen=True)
class Checks:
    """Each check is written into `draft.decisions`, whether it passes or not.

    A check of several operands compares each with the first only, as the vendor's does.
    """

    draft: Draft = field(default_factory=Draft)

    def require(
        self, id: str, rule: str, holds: bool, status: str, fact: str, /, **figures: Any
    ) -> None:
        coded = "" if holds else f"{fact} (code {ERROR_CODES[status]})"
        self.draft.require(f"check.{id}", rule, holds, status, coded, **figures)

    def static_shapes(
        self,
        operands: Sequence[Given],
        declared_count: int | None = None,
        in_global_memory: Collection[int] = (),
    ) -> None:
        """CheckTensorDynamicShape. `in_global_memory` lists the operands that are exempt."""
        if declared_count not in (None, len(operands)):
            return
        computed = [t for i, t in enumerate(self._present(operands)) if i not in in_global_memory]
        faults = [(t.name, i, n) for t in computed for i, n in enumerate(t.shape) if n <= 0]
        name, axis, extent = faults[0] if faults else ("", 0, 0)
        fact = (
            f"{name} has the extent {extent} on axis {axis}, and the framework computes only on"
            " extents above 0; it reads a dynamic tensor through views of fixed shape"
        )
        rule = "Every extent is above 0 (a dynamic tensor is read through views of fixed shape)"
        self.require("static", rule, not faults, DYNAMIC, fact, **_each(computed, "shape"))

    def axis_range(self, operand: Operand, axis: int) -> int:
        """CheckAxisRange. Returns the axis counted from the front."""
        name, rank = operand.name, len(operand.shape)
        rule = f"The axis is in {-rank}..{rank - 1}"
        fact = f"{name} has rank {rank}, so the axis is in {-rank}..{rank - 1}; you gave {axis}"
        self.require("axis", rule, -rank <= axis < rank, INVALID, fact, axis=axis)
        return axis % rank

    def rank_range(self, operand: Given | Sequence[int], least: int = 1, most: int = 4) -> None:
        """CheckTensorDimRange, or for a shape CheckDstShapeDimRange."""
        name, shape = self._named_shape(operand)
        rule = f"{name} has {least} to {most} axes"
        fact = f"{name} has {len(shape)} axes, and the framework takes {least} to {most}"
        self.require("rank", rule, least <= len(shape) <= most, RANK, fact, rank=len(shape))

    def same_rank(self, operands: Sequence[Given]) -> None:
        """CheckTensorsDimConsistency."""
        present = self._present(operands)
        holds = len({len(t.shape) for t in present}) <= 1
        fact = f"The ranks are {', '.join(str(len(t.shape)) for t in present)}, and must be equal"
        figures = _each(present, "shape")
        self.require("same_rank", "The ranks are equal", holds, RANK, fact, **figures)

    def shape_size(self, operand: Given | Sequence[int]) -> None:
        """CheckTensorShapeSize, or for a shape CheckDstShapeSize."""
        name, shape = self._named_shape(operand)
        elements = prod(extent for extent in shape if extent > 0)
        rule = f"{name} has at most {MAX_ELEMENTS} elements"
        fact = f"{name} has {elements:,} elements, and the framework takes {MAX_ELEMENTS:,} at most"
        self.require("size", rule, elements <= MAX_ELEMENTS, INVALID, fact, elements=elements)

    def broadcastable(self, operands: Sequence[Given]) -> None:
        """CheckTensorsShapeConsistencyOrBroadcast. So [1], [2] and [3] pass together."""
        present = self._present(operands)
        named = [(t.name, t.shape) for t in present]
        clashes = (
            first_clash(named[0], other)
            if len(other[1]) == len(named[0][1])
            else f"{named[0][0]} has rank {len(named[0][1])}, and {other[0]} {len(other[1])}"
            for other in named[1:]
        )
        fact = next(filter(None, clashes), "")
        rule = "On each axis the extents are equal or one is 1"
        self.require("broadcast", rule, not fact, INVALID, fact, **_each(present, "shape"))

    def dtype_in(self, operand: Given | str, allowed: Sequence[str]) -> None:
        """CheckTensorDataType, of a tensor or of a dtype."""
        dtype = self._dtype(operand)
        rule = f"The dtype is one of {', '.join(allowed)}"
        fact = f"The dtype is {dtype}, and here the framework takes only {', '.join(allowed)}"
        self.require("dtype", rule, dtype in allowed, DTYPE, fact, dtype=dtype)

    def same_dtype(self, operands: Sequence[Given | str]) -> None:
        """CheckTensorsDataTypeConsistency. A scalar is given as its dtype."""
        dtypes = [self._dtype(operand) for operand in operands]
        rule = "The dtypes are equal (there is no promotion)"
        fact = f"The operands are {' and '.join(dtypes)}, and the framework promotes no dtype"
        self.require(
            "same_dtype", rule, len(set(dtypes)) <= 1, DTYPE, fact, dtypes=", ".join(dtypes)
        )

    def same_format(self, operands: Sequence[Given]) -> None:
        """CheckTensorsFormatConsistency."""
        present = self._present(operands)
        holds = len({t.format for t in present}) <= 1
        figures = _each(present, "format")
        fact = f"The formats are {' and '.join(t.format for t in present)}, and must be equal"
        self.require("same_format", "The formats are equal", holds, INVALID, fact, **figures)

    def format_not_in(self, operand: Given, banned: Sequence[str]) -> None:
        """CheckTensorFormat."""
        (t,) = self._present([operand])
        rule = f"{t.name} is not in format {' or '.join(banned)}"
        fact = f"{t.name} is in format {t.format}, which this operator does not take"
        self.require("format", rule, t.format not in banned, INVALID, fact, format=t.format)

    def architecture(self, chip: Chip, supported: Sequence[int]) -> None:
        """CheckSupportedNPUArch. An empty list allows every chip."""
        mine = ARCHITECTURES[chip.family]
        rule = f"The architecture is {' or '.join(map(str, supported)) or 'any'}"
        fact = f"The {chip.base} has architecture {mine}, and only {list(supported)} can run this"
        self.require(
            "architecture", rule, not supported or mine in supported, INVALID, fact, arch=mine
        )

    def binary_inputs(self, a: Given, b: Given) -> None:
        """CheckBinaryInputTensors."""
        self.rank_range(a)
        self.shape_size(a)
        self.shape_size(b)
        self.same_rank([a, b])
        self.broadcastable([a, b])
        self.same_format([a, b])

    def _present(self, operands: Sequence[Given]) -> list[Operand]:
        present = [operand for operand in operands if operand is not None]
        if len(present) < len(operands):
            rule = "Every operand is a tensor"
            fact = f"Operand {operands.index(None)} is None, where a tensor is needed"
            self.require("null", rule, False, NULL, fact, missing=operands.index(None))
        return present

    def _named_shape(self, operand: Given | Sequence[int]) -> tuple[str, Sequence[int]]:
        if operand is None or isinstance(operand, Operand):
            (t,) = self._present([operand])
            return t.name, t.shape
        return "the result", operand

    def _dtype(self, operand: Given | str) -> str:
        return operand if isinstance(operand, str) else self._present([operand])[0].dtype


def _each(operands: Sequence[Operand], attribute: str) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for i, t in enumerate(operands):
        figures[f"{t.name} ({i})" if t.name in figures else t.name] = getattr(t, attribute)
    return figures
