"""A call as the 950's tiling engine sees it, and one core's share of it."""

from dataclasses import dataclass
from typing import NamedTuple

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.chips import BLOCK_BYTES, KIB, Chip
from npu_ops.ops.conv.candidates import steps
from npu_ops.ops.conv.case import AnyConv
from npu_ops.ops.conv.cube import FRACTAL, SUM_BYTES, Cube

LONGEST_COPY = 65535  # bytes
LONGEST_SIDE = 32767  # positions, rows or columns that the unfold instruction can index
WEIGHT_COST = 4  # a weight is rearranged on its way into L1, so the estimates count it this often
INDEX_BYTES = 256  # of UB, for the indices with which a vector core rearranges a weight


@dataclass(frozen=True, kw_only=True, eq=False)
class Layer:
    case: AnyConv
    cube: Cube
    chip: Chip
    flat: bool  # 2-D
    scale_bytes: int  # of a channel's packed scale in L1
    out_bytes: int
    ub_constant_bytes: int = 0  # of a channel's scale and bias, on the vector route
    packed: bool = False  # groups are multiplied as one block-diagonal weight
    split: bool = False  # L1 holds a piece of the Kh x Kw window at a time
    dma: bool = False  # the vector cores unfold the input
    slow: bool = False  # the front means to avoid the unfold instruction
    conv1d: bool = False  # a single row, which the cores may split

    @property
    def channel_bytes(self) -> int:
        """Of one channel's bias and scale in L1."""
        return self.cube.bias_bytes + self.scale_bytes

    @property
    def taps(self) -> int:
        return self.cube.plane_k // self.cube.c0

    @property
    def n1(self) -> int:
        return cdiv(self.cube.n, FRACTAL)

    def band(self, outputs: int) -> int:
        """Input positions that are reserved for a run of outputs, which may straddle rows."""
        shape = self.cube.shape
        return shape.size[2] * self.cube.span(1, min(outputs // shape.out[2] + 2, shape.out[1]))

    def least_bytes(self, by_rows: bool, taps: int = 0) -> int:
        """L1 for 16 outputs of 16 channels, over the whole window or one of `taps` by `taps`."""
        cube, (_, height, width) = self.cube, self.cube.shape.out
        area = self.band(FRACTAL)
        if by_rows:
            rows = min(cdiv(FRACTAL, width), height)
            area = cube.span(1, rows, taps) * cube.span(2, FRACTAL, taps)
        # The 3-D front's sum is of 32 bits.
        input_bytes = BLOCK_BYTES * area if self.flat else BLOCK_BYTES * area % 2**32
        return input_bytes + FRACTAL * (BLOCK_BYTES * (taps or self.taps) + self.channel_bytes)

    def l0_sides(self, extent: int, operand_bytes: int) -> list[int]:
        """Candidates for a side of the L0 tile, leaving room for two slots of one step of C0."""
        most = min(operand_bytes, self.chip.l0c_bytes) // KIB
        return steps(cdiv(extent, FRACTAL), most, FRACTAL)

    def holds_channels(self, n: int) -> bool:
        """Whether the bias table and the fixpipe's buffer hold a tile's biases and scales."""
        chip = self.chip
        return n * self.cube.bias_bytes <= chip.bt_bytes and n * self.scale_bytes <= chip.fb_bytes

    def longest_step(self, m: int, n: int) -> int:
        """The columns of K of which two slots fit L0A and L0B."""
        each = 2 * self.cube.item_bytes
        return min(self.chip.l0a_bytes // (each * m), self.chip.l0b_bytes // (each * n))

    def sum_slots(self, m: int, n: int) -> int:
        return 2 if 2 * SUM_BYTES * m * n <= self.chip.l0c_bytes else 1


def packed_weight_bytes(cube: Cube) -> int:
    return cube.k * round_up(cube.n, FRACTAL) * cube.item_bytes


class CoreShare(NamedTuple):
    layer: Layer
    batch: int
    depths: int
    co: int
    height: int  # rows in HW mode; positions of Ho x Wo in M mode
    width: int  # columns in HW mode; 0 in M mode
