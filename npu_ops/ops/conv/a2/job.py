"""One core's share as the 910B's tiler sees it, and what its input takes of L1 in each mode."""

from dataclasses import dataclass
from typing import Literal

from npu_ops.core.chips import BLOCK_BYTES, Chip
from npu_ops.ops.conv.buffers import BIAS_MATRIX_BYTES
from npu_ops.ops.conv.cube import FRACTAL, Cube, up16

Mode = Literal["library", "m_mode", "groups", "pointwise", "hw_mode"]


def rows_bytes(cube: Cube, outputs: int) -> int:
    """L1 that M mode reserves for one plane, in whole rows, to feed that many positions."""
    return BLOCK_BYTES * cube.shape.size[2] * cube.span(1, outputs // cube.shape.out[2] + 2)


def window_bytes(cube: Cube, outputs: int) -> int:
    """The same for HW mode, which loads only the window under that many outputs of one row."""
    return BLOCK_BYTES * cube.span(1, 1) * cube.span(2, outputs)


@dataclass(frozen=True, kw_only=True)
class TilerJob:
    cube: Cube
    chip: Chip
    mode: Mode
    co: int
    depths: int
    m: int
    rows: int = 1  # in HW mode, the output rows that the m positions make

    @property
    def library(self) -> bool:
        return self.mode == "library"

    @property
    def plane_k(self) -> int:
        """The columns of K in the smallest load of the input."""
        return FRACTAL if self.mode == "pointwise" else self.cube.plane_k

    @property
    def bias_bytes(self) -> int:
        """In L1, for each channel."""
        each = self.cube.bias_bytes
        return BIAS_MATRIX_BYTES if each and self.mode == "pointwise" else each

    def plane_bytes(self, outputs: int) -> int:
        if self.mode == "pointwise":
            return FRACTAL * outputs * self.cube.item_bytes
        return (window_bytes if self.mode == "hw_mode" else rows_bytes)(self.cube, outputs)

    @property
    def input_bytes(self) -> int:
        """All of the share's input, at one output depth."""
        cube = self.cube
        if self.mode == "pointwise":
            return up16(cube.k) * up16(self.m) * cube.item_bytes
        if self.mode == "hw_mode":
            area = cube.span(1, self.rows) * cube.span(2, cube.shape.out[2])
            return cube.planes * BLOCK_BYTES * area
        return cube.planes * rows_bytes(cube, self.m)

    def tail(self, length: int) -> int:
        """The last load's columns. The pointwise kernel counts real channels, not padded ones."""
        return (self.cube.inputs if self.mode == "pointwise" else self.cube.k) % length or length
