"""A pooling call as it is typed, and as the tilers see it once it has passed their checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Annotated, Any, Literal

from pydantic import StrictBool

from npu_ops.core.boxes import Box, Region, cdiv
from npu_ops.core.case import Case, DType, Tensor, checked, integer, per_axis
from npu_ops.core.chips import BLOCK_BYTES, VECTOR_BYTES, Chip
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.plan import Plan
from npu_ops.ops.pool.windows import Windows, adaptive, widest

DTYPES = ("float32", "float16", "bfloat16")  # in the order of their tiling keys
AXES = ("N", "C", "D", "H", "W")
INT16_MAX, INT32_MAX = 2**15 - 1, 2**31 - 1
MEASURED_OUTPUTS = 10_000  # on a longer axis the tiler estimates the widest window
READS_A_BYTE = 64  # take about as long as making, storing and judging a byte of a tensor


def _output_size(value: Any) -> int | tuple[int | None, ...]:
    if isinstance(value, list | tuple) and any(size is None for size in value):
        return tuple(None if size is None else integer(size) for size in value)
    return per_axis(value)


class PoolCase(Case):
    op: Literal["adaptive_max_pool3d"]
    x: Tensor
    output_size: Annotated[int | tuple[int | None, ...], *checked(_output_size)]
    indices_dtype: DType = "int32"
    nan_path: StrictBool = (
        False  # show the steps that a 910B adds for large windows that hold a NaN
    )

    @property
    def sizes(self) -> tuple[int, ...]:
        """As in PyTorch, one number stands for every axis and None keeps the input's size."""
        given = (self.output_size,) * 3 if isinstance(self.output_size, int) else self.output_size
        given = given * 3 if given == (None,) else given
        own = ((1,) * len(given) + self.x.shape)[len(self.x.shape) :]
        return tuple(n if size is None else size for size, n in zip(given, own, strict=True))


@dataclass(frozen=True)
class Problem:
    shape: tuple[int, ...]  # of x, of rank 4 or 5
    outputs: tuple[int, ...]  # Do, Ho, Wo
    dtype: str
    index_dtype: str
    chip: Chip
    nan_path: bool = False

    @property
    def channels(self) -> tuple[int, ...]:
        """The axes that are pooled apart: N and C, or C alone."""
        return self.shape[:-3]

    @property
    def inputs(self) -> tuple[int, ...]:
        return self.shape[-3:]

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.channels + self.outputs

    @property
    def nc(self) -> int:
        return prod(self.channels)

    @property
    def points(self) -> int:
        return prod(self.output_shape)

    @property
    def item_bytes(self) -> int:
        return element_bytes(self.dtype)

    @property
    def index_bytes(self) -> int:
        return element_bytes(self.index_dtype)

    @property
    def result_bytes(self) -> tuple[int, int]:
        """Of a value, and of an index."""
        return self.item_bytes, self.index_bytes

    @property
    def computed_bytes(self) -> int:
        """Of an element in the kernels that widen bfloat16 to float32 before they compare."""
        return 2 if self.dtype == "float16" else 4

    @property
    def lanes(self) -> int:
        """Elements in a vector register."""
        return VECTOR_BYTES // self.item_bytes

    @property
    def block(self) -> int:
        """Elements in 32 bytes."""
        return BLOCK_BYTES // self.item_bytes

    @cached_property
    def windows(self) -> tuple[Windows, ...]:
        return tuple(map(adaptive, self.inputs, self.outputs))

    @cached_property
    def widest(self) -> tuple[int, ...]:
        return tuple(map(widest, self.inputs, self.outputs))

    @cached_property
    def kernel(self) -> tuple[int, ...]:
        """kD, kH, kW: the widest windows as the tiler reckons them."""
        return tuple(
            exact if outputs <= MEASURED_OUTPUTS else cdiv(inputs, outputs) + 1
            for exact, inputs, outputs in zip(self.widest, self.inputs, self.outputs, strict=True)
        )

    @property
    def work_bytes(self) -> int:
        """Windows overlap where an axis grows, so small tensors can still take many reads."""
        return self.points * prod(self.widest) // READS_A_BYTE

    @property
    def divisible(self) -> bool:
        return all(windows.divisor == 1 for windows in self.windows)

    def under(self, box: Box) -> Box:
        """The inputs that a box of outputs covers."""
        return (*box[:-3], *map(Windows.under, self.windows, box[-3:]))

    def window(self, index: Sequence[int]) -> Box:
        """The inputs that one output covers."""
        return self.under(tuple((at, at + 1) for at in index))

    def reads(self, output: Region) -> dict[str, Region]:
        return {"x": tuple(map(self.under, output))}


def problem_of(plan: Plan[PoolCase]) -> Problem:
    """The problem behind a plan that was not refused."""
    case, (y, indices) = plan.case, plan.outputs
    return Problem(case.x.shape, y.shape[-3:], y.dtype, indices.dtype, case.soc, case.nan_path)
