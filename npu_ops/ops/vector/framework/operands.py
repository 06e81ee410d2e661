"""Tensors as the framework sees them: a dtype, a format, and a place in a parent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from npu_ops.core.case import integers
from npu_ops.core.dtypes import dtype_name
from npu_ops.core.errors import CaseError
from npu_ops.ops.vector.framework.symbols import Extent, Symbol, evaluate, valid_extent

Format = Literal["ND", "NZ"]
DYNAMIC_EXTENT = -1


class TileInfo(NamedTuple):
    shape: tuple[int, ...]  # static extents
    offset: tuple[Extent, ...]  # from the start of the outermost parent
    valid_shape: tuple[Extent, ...] = ()  # how much holds data at run time; empty if not worked out

    @classmethod
    def zeros(cls, shape_length: int, offset_length: int) -> TileInfo:
        return cls((0,) * shape_length, (0,) * offset_length)

    def view(self, offset: Sequence[Extent], shape: Sequence[int]) -> TileInfo:
        """A window of fixed shape. Where it hangs over the parent, only its valid shape shrinks."""
        self._check_rank(offset, shape)
        return TileInfo(
            tuple(shape),
            tuple(mine + theirs for mine, theirs in zip(self.offset, offset, strict=True)),
            tuple(map(valid_extent, self.valid_shape or self.shape, offset, shape)),
        )

    def tile(self, offset: Sequence[int], tile_shape: Sequence[int]) -> TileInfo:
        """A view that lies inside this one: a static tail is a smaller tile."""
        self._check_rank(offset, tile_shape)
        room = [extent - start for extent, start in zip(self.shape, offset, strict=True)]
        if any(start < 0 for start in offset) or any(left <= 0 for left in room):
            raise CaseError(f"a tile at {list(offset)} is outside its parent, {list(self.shape)}")
        return self.view(offset, tuple(map(min, tile_shape, room)))

    def bound(self, **values: int) -> TileInfo:
        """This tile at run time, when its symbols have these values."""
        return TileInfo(
            self.shape,
            tuple(evaluate(start, values) for start in self.offset),
            tuple(evaluate(extent, values) for extent in self.valid_shape),
        )

    def _check_rank(self, offset: Sequence[Extent], shape: Sequence[int]) -> None:
        if not len(offset) == len(shape) == len(self.shape):
            raise CaseError(f"a view of {list(self.shape)} needs an offset and an extent per axis")


class Operand(NamedTuple):
    name: str
    dtype: str
    info: TileInfo
    format: Format = "ND"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.info.shape

    def view(self, offset: Sequence[Extent], shape: Sequence[int]) -> Operand:
        return self._replace(info=self.info.view(offset, shape))

    def tile(self, offset: Sequence[int], tile_shape: Sequence[int]) -> Operand:
        return self._replace(info=self.info.tile(offset, tile_shape))

    def padded(self, rank: int) -> Operand:
        """With leading axes of 1, up to `rank`."""
        ones, (shape, offset, valid) = (1,) * (rank - len(self.shape)), self.info
        info = TileInfo(ones + shape, (0,) * len(ones) + offset, ones + (valid or shape))
        return self._replace(info=info)

    def __str__(self) -> str:
        return f"{self.name}{list(self.shape)}@{list(self.info.offset)}"


def tensor(shape: Sequence[int], dtype: str, name: str = "x", format: Format = "ND") -> Operand:
    """A whole tensor. The valid extent of a dynamic axis, -1, is a symbol: "x0" for x's first."""
    shape = integers(shape)
    valid = (Symbol(f"{name}{i}") if n == DYNAMIC_EXTENT else n for i, n in enumerate(shape))
    return Operand(name, dtype_name(dtype), at_origin(shape, tuple(valid)), format)


def at_origin(shape: Sequence[int], valid_shape: Sequence[Extent]) -> TileInfo:
    return TileInfo(tuple(shape), (0,) * len(shape), tuple(valid_shape))


def _aligned(a: Sequence[int], b: Sequence[int]) -> list[tuple[int, int]]:
    rank = max(len(a), len(b))
    return list(zip((*[1] * (rank - len(a)), *a), (*[1] * (rank - len(b)), *b), strict=True))


def broadcast_shape(a: Sequence[int], b: Sequence[int]) -> tuple[int, ...]:
    """The per-axis maximum. Like the vendor's, it validates nothing: [2] and [3] give [3]."""
    return tuple(map(max, _aligned(a, b)))


def broadcast_axes(a: Sequence[int], b: Sequence[int]) -> tuple[int, ...]:
    """The axes of the result on which either side is stretched from 1."""
    return tuple(i for i, (p, q) in enumerate(_aligned(a, b)) if p != q and 1 in (p, q))


def first_clash(a: tuple[str, Sequence[int]], b: tuple[str, Sequence[int]]) -> str:
    """Why two named shapes do not broadcast; empty if they do."""
    for axis, (p, q) in enumerate(_aligned(a[1], b[1])):
        if p != q and 1 not in (p, q):
            return (
                f"{a[0]} is {list(a[1])} and {b[0]} is {list(b[1])}: on axis {axis} of the result"
                f" they have {p} and {q} elements, and only an extent of 1 can be stretched"
            )
    return ""
