"""A convolution as the cube sees it: at each output depth, one product A[M, K] x B[K, N].

A is the unfolded input and B the weight. M runs over Ho x Wo, N over the output channels, and K
over (kd, c1, kh, kw, c0). One (kd, c1) is a *plane*, the unit in which the input is loaded.
"""

from dataclasses import dataclass
from math import gcd, lcm

from npu_ops.core.boxes import Span, cdiv
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.ops.conv.geometry import Geometry

FRACTAL = 16  # the cube works on M and N in these units
SUM_BYTES = 4


def up16(count: int) -> int:
    return -(-count // FRACTAL) * FRACTAL


@dataclass(frozen=True, kw_only=True)
class Cube:
    """Groups too narrow for the cube are packed side by side; without groups there is one pack."""

    shape: Geometry  # always 3-D
    item_bytes: int
    bias_bytes: int  # 0 unless a bias seeds the sums
    c0: int
    c1: int
    pack_groups: int
    packs: int
    pack_inputs: int
    n: int
    m: int
    k: int
    plane_k: int
    planes: int

    def plane_bytes(self, outputs: int) -> int:
        """L1 that the vendor reserves for one plane which feeds that many output positions."""
        shape = self.shape
        rows = (outputs // shape.out[2] + 1) * shape.stride[1] + shape.reach[1]
        return BLOCK_BYTES * shape.size[2] * min(shape.size[1], rows)

    def rows(self, positions: Span) -> Span:
        """The real input rows under a run of output positions; empty if all are padding."""
        width = self.shape.out[2]
        low, high = self.shape.window(1, (positions[0] // width, cdiv(positions[1], width)))
        low = max(low, 0)
        return low, max(min(high, self.shape.size[1]), low)

    def real_planes(self, depth: int) -> Span:
        """The planes of one output depth that lie in the input and not in its depth padding."""
        taps = self.shape.taps(0, depth, (0, self.shape.kernel[0]))
        first = (taps.start - self.shape.window(0, (depth, depth + 1))[0]) // taps.step
        return first * self.c1, (first + len(taps)) * self.c1

    def real_columns(self, start: int, stop: int) -> int:
        """How many of K's columns in [start, stop) are channels and not padding lanes."""

        def before(column: int) -> int:
            plane, within = divmod(column, self.plane_k)
            depth, block = divmod(plane, self.c1)
            lanes = min(self.c0, self.pack_inputs - block * self.c0)
            whole = (depth * self.pack_inputs + block * self.c0) * (self.plane_k // self.c0)
            return whole + within // self.c0 * lanes + min(within % self.c0, lanes)

        return before(stop) - before(start)

    def channels(self, pack: int, columns: Span) -> Span:
        """The output channels behind some of a pack's N columns. The last pack may be short."""
        start, stop = (min(pack * self.n + at, self.shape.out_channels) for at in columns)
        return start, stop


def cube(geometry: Geometry, item_bytes: int, bias_bytes: int) -> Cube:
    shape, c0 = geometry.as_3d(), BLOCK_BYTES // item_bytes
    inputs, outputs = shape.group_inputs, shape.group_outputs
    packed = min(shape.groups, lcm(c0 // gcd(inputs, c0), FRACTAL // gcd(outputs, FRACTAL)))
    c1, plane_k = cdiv(packed * inputs, c0), shape.kernel[1] * shape.kernel[2] * c0
    return Cube(
        shape=shape,
        item_bytes=item_bytes,
        bias_bytes=bias_bytes,
        c0=c0,
        c1=c1,
        pack_groups=packed,
        packs=cdiv(shape.groups, packed),
        pack_inputs=packed * inputs,
        n=packed * outputs,
        m=shape.out[1] * shape.out[2],
        k=shape.kernel[0] * c1 * plane_k,
        plane_k=plane_k,
        planes=shape.kernel[0] * c1,
    )
