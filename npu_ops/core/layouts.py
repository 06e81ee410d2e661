"""The layouts that tensors have on the device, and where each element lives in them.

Every layout cuts some axes into blocks, pads the last block with zeros and reorders the axes.
Shapes and places are plain arithmetic; only the two conversions import numpy.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from math import prod
from typing import TYPE_CHECKING, Any

from npu_ops.core.boxes import cdiv, unravel
from npu_ops.core.case import integer, integers
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.errors import MAX_TENSOR_BYTES, CaseError
from npu_ops.core.operator import lazy
from npu_ops.core.words import byte_size

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

FRACTAL_ROWS = 16
_KERNEL_BYTES = 1 << 16  # a smaller copy is not worth importing numba for
_as_array = lazy("npu_ops.core.arrays:as_array")
_copy_job = lazy("npu_ops.cpu.transpose:copy_job")

# Name -> the plain tensor's axes, and the laid-out axes. C1 counts the blocks of C and C0 runs
# inside one; `*` merges axes. FRACTAL_NZ keeps any axes before its last two in front.
_LAYOUTS = {
    "NHWC": ("NCHW", "N H W C"),
    "NDHWC": ("NCDHW", "N D H W C"),
    "NC1HWC0": ("NCHW", "N C1 H W C0"),
    "NDC1HWC0": ("NCDHW", "N D C1 H W C0"),
    "FRACTAL_Z": ("NCHW", "C1*H*W N1 N0 C0"),
    "FRACTAL_Z_3D": ("NCDHW", "D*C1*H*W N1 N0 C0"),
    "FRACTAL_NZ": ("NC", "C1 N1 N0 C0"),
}
LAYOUTS = tuple(_LAYOUTS)


@dataclass(frozen=True)
class LaidOutIndex:
    """Where an element lives: its index in the laid-out array, and how far from the start."""

    index: tuple[int, ...]
    offset_elements: int
    offset_bytes: int


@dataclass(frozen=True)
class _IndexDigit:
    """One digit of a plain index: `index[axis] // unit % size`."""

    axis: int
    unit: int
    size: int


@cache
def layouts_for(rank: int) -> tuple[str, ...]:
    """The layouts that a tensor of this rank can take."""
    return tuple(
        name
        for name, (plain, _) in _LAYOUTS.items()
        if rank == len(plain) or (name == "FRACTAL_NZ" and rank > 2)
    )


def layout_axes(name: str) -> tuple[str, ...]:
    """The names of the laid-out axes: NC1HWC0 has ("N", "C1", "H", "W", "C0")."""
    return tuple(_LAYOUTS[name][1].split())


def layout_shape(
    shape: Sequence[int], name: str, itemsize: int, *, c0: int | None = None
) -> tuple[int, ...]:
    """The laid-out shape: float16 [1,20,5,5] as NC1HWC0 is (1,2,5,5,16).

    A channel block holds `c0` elements: by default 32 bytes' worth, but L0C always uses 16.
    """
    if name not in layouts_for(len(shape)):
        fitting = ", ".join(layouts_for(len(shape))) or "no layout"
        raise CaseError(f"a tensor of rank {len(shape)} cannot be {name!r}; it can be {fitting}")
    if c0 is not None and integer(c0) < 1:
        raise CaseError(f"c0 must be at least 1, not {c0}")
    return _laid_out(tuple(shape), name, itemsize, c0)


@lru_cache(maxsize=64)
def _laid_out(shape: tuple[int, ...], name: str, itemsize: int, c0: int | None) -> tuple[int, ...]:
    return tuple(prod(digit.size for digit in axis) for axis in _axes(shape, name, itemsize, c0))


def locate(
    index: Sequence[int], name: str, shape: Sequence[int], itemsize: int, *, c0: int | None = None
) -> LaidOutIndex:
    """Where the element at a plain `index` lives: (0,17,2,3) of the above is at (0,1,2,3,1)."""
    if len(index) != len(shape) or not all(0 <= i < n for i, n in zip(index, shape, strict=True)):
        raise CaseError(f"the index {list(index)} is outside the shape {list(shape)}")
    laid = layout_shape(shape, name, itemsize, c0=c0)
    offset = offsets(index, name, shape, itemsize, c0=c0)
    return LaidOutIndex(tuple(unravel(offset, laid)), offset, offset * itemsize)


def offsets(
    index: Sequence[Any], name: str, shape: Sequence[int], itemsize: int, *, c0: int | None = None
) -> Any:
    """`locate`'s offset in elements, for one integer array per axis."""
    offset = 0
    for part in (part for axis in _axes(tuple(shape), name, itemsize, c0) for part in axis):
        offset = offset * part.size + index[part.axis] // part.unit % part.size
    return offset


def to_layout(array: ArrayLike, name: str, *, c0: int | None = None) -> NDArray[Any]:
    """A new array that holds a plain one (NCHW, NCDHW or a matrix) in the named layout."""
    import numpy as np

    array = _numeric(array)
    shape = layout_shape(array.shape, name, array.itemsize, c0=c0)
    if (size := prod(shape) * array.itemsize) > MAX_TENSOR_BYTES:
        limit = byte_size(MAX_TENSOR_BYTES)
        raise CaseError(f"as {name} the array would take {byte_size(size)}; the limit is {limit}")
    laid = (np.empty if prod(shape) == array.size else np.zeros)(shape, array.dtype)
    for plain_view, laid_view in _matching_views(array, laid, name, c0):
        _copy(laid_view, plain_view)
    return laid


def from_layout(
    array: ArrayLike, name: str, shape: Sequence[int], *, c0: int | None = None
) -> NDArray[Any]:
    """A new plain array of `shape` from a laid-out one, which may be flat. Padding is dropped."""
    import numpy as np

    array, shape = _numeric(array), integers(shape)
    if min(shape, default=0) < 0:
        raise CaseError(f"the plain shape cannot have a negative size, as {list(shape)} has")
    expected = layout_shape(shape, name, array.itemsize, c0=c0)
    if array.shape not in (expected, (prod(expected),)):
        raise CaseError(
            f"{list(shape)} as {name} is {list(expected)}, or {prod(expected)} elements in a row, "
            f"but the array is {list(array.shape)}"
        )
    plain = np.empty(shape, array.dtype)
    for plain_view, laid_view in _matching_views(plain, array, name, c0):
        _copy(plain_view, laid_view)
    return plain


def packed(view: NDArray[Any]) -> NDArray[Any]:
    """A row-major copy of a view, at speed however its axes are ordered."""
    import numpy as np

    _copy(copy := np.empty(view.shape, view.dtype), view)
    return copy


def contiguous(array: NDArray[Any]) -> NDArray[Any]:
    """The array itself if it is row-major, else such a copy."""
    return array if array.flags.c_contiguous else packed(array)


def _numeric(data: ArrayLike) -> NDArray[Any]:
    array: NDArray[Any] = _as_array("the tensor", data)
    if array.dtype.kind in "OSU" or not 1 <= array.itemsize <= BLOCK_BYTES:
        raise CaseError(f"a layout holds numbers, not {array.dtype}")
    return array


def _copy(target: NDArray[Any], source: NDArray[Any]) -> None:
    if source.nbytes < _KERNEL_BYTES:
        target[...] = source
    else:
        _copy_job(source.shape, target.strides, source.strides, source.itemsize)(target, source)


@lru_cache(maxsize=64)
def _axes(
    shape: tuple[int, ...], name: str, itemsize: int, c0: int | None
) -> list[list[_IndexDigit]]:
    """For each laid-out axis, the digits of the plain index that it is made of."""
    plain = _LAYOUTS[name][0]
    leading = len(shape) - len(plain)
    blocks = {"N": FRACTAL_ROWS, "C": int(c0 or BLOCK_BYTES // itemsize)}

    def part(label: str) -> _IndexDigit:
        axis = leading + plain.index(label[0])
        if label.endswith("1"):
            return _IndexDigit(axis, blocks[label[0]], cdiv(shape[axis], blocks[label[0]]))
        return _IndexDigit(axis, 1, blocks[label[0]] if label.endswith("0") else shape[axis])

    kept = [[_IndexDigit(axis, 1, shape[axis])] for axis in range(leading)]
    return kept + [[part(label) for label in axis.split("*")] for axis in layout_axes(name)]


def _matching_views(
    plain: NDArray[Any], laid: NDArray[Any], name: str, c0: int | None
) -> list[tuple[NDArray[Any], NDArray[Any]]]:
    """Pairs of equal-shaped views of the same elements: whole blocks, then each short last one."""
    if plain.size == 0:
        return []
    sizes, order, blocked = _digits(plain.shape, name, plain.itemsize, c0)
    pairs = [(plain, laid.reshape(sizes).transpose(order))]
    for axes in blocked:
        pairs = [cut for pair in pairs for cut in _cut_blocks(*pair, *axes)]
    return pairs


@lru_cache(maxsize=64)
def _digits(
    shape: tuple[int, ...], name: str, itemsize: int, c0: int | None
) -> tuple[list[int], list[int], list[tuple[int, int]]]:
    """The digits' sizes; the order that sorts them by plain axis; and, from the last, each plain
    axis that is cut into blocks, with the place of its first digit in that order."""
    digits = [digit for axis in _axes(shape, name, itemsize, c0) for digit in axis]
    order = sorted(range(len(digits)), key=lambda i: digits[i].axis)
    axes = [digits[i].axis for i in order]
    blocked = [(axis, axes.index(axis)) for axis in range(len(shape)) if axes.count(axis) == 2]
    return [digit.size for digit in digits], order, blocked[::-1]


def _cut_blocks(
    plain: NDArray[Any], laid: NDArray[Any], axis: int, laid_axis: int
) -> list[tuple[NDArray[Any], NDArray[Any]]]:
    """Split the plain axis as the laid-out one is split. Splitting an axis never copies."""
    block = laid.shape[laid_axis + 1]
    whole, rest = divmod(plain.shape[axis], block)
    cuts = []
    for first, count, width in ((0, whole, block), (whole, 1, rest)):
        if count and width:
            piece = plain[*[slice(None)] * axis, first * block : first * block + count * width]
            piece = piece.reshape(*piece.shape[:axis], count, width, *piece.shape[axis + 1 :])
            cuts.append((piece, laid[*[slice(None)] * laid_axis, first : first + count, :width]))
    return cuts
