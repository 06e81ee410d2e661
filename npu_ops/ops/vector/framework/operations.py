"""Whole-tensor operations: each is checked in the vendor's order and gets its result's shape."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from npu_ops.core.boxes import Box, extents
from npu_ops.core.chips import CHIPS, Chip
from npu_ops.core.dtypes import is_integer
from npu_ops.core.errors import MAX_RANK, CaseError
from npu_ops.core.words import unknown
from npu_ops.ops.vector.framework.checks import TILE, Checks
from npu_ops.ops.vector.framework.merging import MergedAxes
from npu_ops.ops.vector.framework.operands import Operand, at_origin, broadcast_shape

Kind = Literal["binary", "unary", "reduce"]

_FLOATS = ("float16", "bfloat16", "float32")
_NUMBERS = (*_FLOATS, "int16", "int32")
_BYTES = ("int8", "uint8")


class Signature(NamedTuple):
    kind: Kind
    opcode: str
    dtypes: tuple[str, ...]
    also_on_950: tuple[str, ...] = ()


SIGNATURES = {
    "add": Signature("binary", "ADD", _NUMBERS, _BYTES),
    "sub": Signature("binary", "SUB", _NUMBERS, _BYTES),
    "mul": Signature("binary", "MUL", _NUMBERS),
    "div": Signature("binary", "DIV", _NUMBERS),
    "maximum": Signature("binary", "MAXIMUM", _NUMBERS, (*_BYTES, "uint16", "uint32")),
    "exp": Signature("unary", "EXP", _FLOATS),
    "sum": Signature("reduce", "ROWSUM_SINGLE", ("float32", "bfloat16", "int16", "int32")),
    "amax": Signature("reduce", "ROWMAX_SINGLE", _NUMBERS, _BYTES),
}


class Operation(NamedTuple):
    """An operation on whole tensors, or one of the tile ops that it expands into."""

    opcode: str
    inputs: tuple[Operand, ...]
    output: Operand
    attrs: Mapping[str, Any] = {}
    pipe: str = "PIPE_V"
    merging: MergedAxes | None = None  # where the operands' axes are not the caller's

    @property
    def axes(self) -> MergedAxes:
        """How its axes stand for the caller's. The framework keeps [1] of a rank-1 reduction."""
        if self.merging:
            return self.merging
        each = tuple((axis,) for axis in range(len(self.output.shape)))
        if "axis" not in self.attrs:
            return MergedAxes(self.output.shape, each)
        keepdim = self.attrs.get("keepdim", True) or len(each) == 1
        return MergedAxes(self.inputs[0].shape, each, (self.attrs["axis"],), keepdim)

    @property
    def result_shape(self) -> tuple[int, ...]:
        """The output's shape as the caller gets it."""
        return sum(self.axes.result_extents, ())

    @property
    def fold_opcodes(self) -> tuple[str, str]:
        """A reduction's pair op and its final op."""
        fold = self.opcode.removeprefix("ROW").removesuffix("_SINGLE")
        is_last = self.attrs["axis"] == len(self.inputs[0].shape) - 1
        return f"PAIR{fold}", self.opcode if is_last else f"ROW{fold}LINE"

    def staged_shape(self, operand: Operand, box: Box) -> tuple[int, ...]:
        """What a box of the output needs of one operand: all of a reduced axis, 1 if stretched."""
        axes = zip(operand.shape, self.output.shape, extents(box), strict=True)
        return tuple(part if own == result else own for own, result, part in axes)

    @property
    def attrs_text(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self.attrs.items())

    def __str__(self) -> str:
        inputs = ", ".join(map(str, self.inputs))
        return f"{self.output} = {self.opcode}({inputs}) {self.attrs_text}".rstrip()


def _signature(op: str) -> Signature:
    if op not in SIGNATURES:
        raise CaseError(unknown("vector op", op, SIGNATURES))
    return SIGNATURES[op]


def supported_dtypes(op: str, chip: Chip) -> tuple[str, ...]:
    """GetSupportedDataTypesByArch: the 950 has a set of its own, and all other chips share one."""
    signature = _signature(op)
    return signature.dtypes + (signature.also_on_950 if chip.family == "950" else ())


def operation(
    op: str,
    *inputs: Operand,
    axis: int = -1,
    keepdim: bool = False,
    combine_axis: bool = True,
    tile_shape: Sequence[int] | None = None,
    chip: Chip = CHIPS["Ascend910B1"],
    checks: Checks | None = None,
    limits: bool = True,
) -> Operation:
    """Check the operands and work out the result; the first failed check raises `Refused`.

    Without `limits`, rank, size and dtype are free, as they are for a hand-written kernel.
    """
    kind, opcode, *_ = _signature(op)
    if len(inputs) != 1 + (kind == "binary"):
        raise CaseError(f"{op} takes x and y" if kind == "binary" else f"{op} takes one tensor")
    checks = checks or Checks()
    for operand in inputs:
        checks.format_not_in(operand, ["NZ"])
    if kind == "binary":
        checks.same_dtype(inputs)
    if limits:
        checks.dtype_in(inputs[0], supported_dtypes(op, chip))
    if kind == "binary":
        built = _binary(opcode, inputs, combine_axis, checks, limits)
    else:
        (x,) = inputs
        if limits:
            checks.rank_range(x)
            checks.shape_size(x)
        elif kind == "reduce":
            checks.rank_range(x, most=MAX_RANK)
        built = Operation(opcode, inputs, _result("y", x.dtype, x.shape, _valid(x)))
        if kind == "reduce":
            built = _reduce(built, checks.axis_range(x, axis), keepdim)
            if tile_shape is not None:  # a reduction looks even at the entries past its rank
                _require_positive(checks, tile_shape)
    checks.static_shapes(built.inputs)
    return built


def check_tile_shape(checks: Checks, tile_shape: Sequence[int], rank: int) -> tuple[int, ...]:
    """The entries that count: they match axes from the left, and extras are ignored."""
    rule = f"The tile shape has an entry for each of the {rank} axes"
    fact = (
        f"The tile shape {list(tile_shape)} is too short for {rank} axes, which need an entry each"
    )
    holds = len(tile_shape) >= rank
    checks.require("tile_rank", rule, holds, TILE, fact, tile_shape=tuple(tile_shape))
    if rank:
        _require_positive(checks, tile_shape[:rank])
    return tuple(tile_shape[:rank])


def _require_positive(checks: Checks, tile_shape: Sequence[int]) -> None:
    rule = "The tile shape is set, and its entries are above 0"
    holds = min(tile_shape, default=0) > 0
    fact = f"The tile shape is {list(tile_shape)}, but a tile needs an element on every axis"
    checks.require("tile_shape", rule, holds, TILE, fact, tile_shape=tuple(tile_shape))


def _valid(operand: Operand) -> Sequence[Any]:
    return operand.info.valid_shape or operand.shape


def _result(name: str, dtype: str, shape: Sequence[int], valid: Sequence[Any]) -> Operand:
    return Operand(name, dtype, at_origin(shape, valid))


def _binary(
    opcode: str, inputs: Sequence[Operand], combine_axis: bool, checks: Checks, limits: bool
) -> Operation:
    shape = broadcast_shape(inputs[0].shape, inputs[1].shape)
    x, y = (operand.padded(len(shape)) for operand in inputs)
    if limits:
        checks.binary_inputs(x, y)
    else:
        checks.broadcastable([x, y])
    # The left operand decides wherever it is not broadcast; the two are never compared.
    valid = [_valid(x if x.shape[i] == extent else y)[i] for i, extent in enumerate(shape)]
    dtype = "float32" if opcode == "DIV" and (is_integer(x.dtype) or x.dtype == "bool") else x.dtype
    attrs = {} if combine_axis else {"combine_axis": False}
    return Operation(opcode, (x, y), _result("z", dtype, shape, valid), attrs)


def _reduce(built: Operation, axis: int, keepdim: bool) -> Operation:
    y = built.output
    shape, valid = list(y.shape), list(_valid(y))
    shape[axis] = valid[axis] = 1
    output = _result(y.name, y.dtype, shape, valid)
    return built._replace(output=output, attrs={"axis": axis, "keepdim": keepdim})
