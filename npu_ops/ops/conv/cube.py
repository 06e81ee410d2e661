"""A convolution as the cube sees it: at each output depth, one product A[M, K] x B[K, N].

A is the unfolded input and B the weight. M runs over Ho x Wo, N over the output channels, and K
over (kd, c1, kh, kw, c0). One (kd, c1) is a *plane*, the unit in which the input is loaded.
"""

from dataclasses import dataclass, replace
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
    inputs: int  # the channels in K: those of a pack, or fewer in a short last one
    n: int
    m: int
    k: int
    plane_k: int
    planes: int

    def span(self, axis: int, outputs: int, taps: int = 0) -> int:
        """The most input rows (axis 1) or columns (2) under that many outputs and taps."""
        shape = self.shape
        reach = shape.dilation[axis] * (taps - 1) + 1 if taps else shape.reach[axis]
        return min(shape.size[axis], (outputs - 1) * shape.stride[axis] + reach)

    def under(self, axis: int, outputs: Span, taps: Span | None = None) -> Span:
        """The real input rows or columns under some outputs and taps; empty if all are padding."""
        shape, (low, high) = self.shape, self.shape.window(axis, outputs)
        if taps:
            step = shape.dilation[axis]
            low, high = low + taps[0] * step, high - (shape.kernel[axis] - taps[1]) * step
        low = max(low, 0)
        return low, max(min(high, shape.size[axis]), low)

    def rows(self, positions: Span) -> Span:
        """The real input rows under a run of output positions."""
        width = self.shape.out[2]
        return self.under(1, (positions[0] // width, cdiv(positions[1], width)))

    def last_pack(self) -> "Cube | None":
        """The product of the last pack, if that has fewer groups than the others."""
        inputs = self.shape.in_channels % self.pack_inputs
        if not inputs:
            return None
        planes = self.shape.kernel[0] * (c1 := cdiv(inputs, self.c0))
        return replace(self, inputs=inputs, c1=c1, planes=planes, k=planes * self.plane_k)

    def real_planes(self, depth: int) -> Span:
        """The planes of one output depth that lie in the input and not in its depth padding."""
        taps = self.shape.taps(0, depth, (0, self.shape.kernel[0]))
        first = (taps.start - self.shape.window(0, (depth, depth + 1))[0]) // taps.step
        return first * self.c1, (first + len(taps)) * self.c1

    def real_columns(self, start: int, stop: int) -> int:
        """How many of K's columns in [start, stop) are channels and not padding lanes."""
        if self.inputs == self.c1 * self.c0:
            return stop - start

        def before(column: int) -> int:
            plane, within = divmod(column, self.plane_k)
            depth, block = divmod(plane, self.c1)
            lanes = min(self.c0, self.inputs - block * self.c0)
            whole = (depth * self.inputs + block * self.c0) * (self.plane_k // self.c0)
            return whole + within // self.c0 * lanes + min(within % self.c0, lanes)

        return before(stop) - before(start)

    def channels(self, pack: int, columns: Span) -> Span:
        """The output channels behind some of a pack's N columns. The last pack may be short."""
        start, stop = (min(pack * self.n + at, self.shape.out_channels) for at in columns)
        return start, stop


def cube(
    geometry: Geometry, item_bytes: int, bias_bytes: int, packing: bool = True, c0: int = 0
) -> Cube:
    """A pack is the fewest groups that fill whole blocks on both sides; without `packing`, one."""
    shape, c0 = geometry.as_3d(), c0 or BLOCK_BYTES // item_bytes
    inputs, outputs = shape.group_inputs, shape.group_outputs
    filling = lcm(c0 // gcd(inputs, c0), FRACTAL // gcd(outputs, FRACTAL))
    packed = min(shape.groups, filling) if packing else 1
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
        inputs=packed * inputs,
        n=packed * outputs,
        m=shape.out[1] * shape.out[2],
        k=shape.kernel[0] * c1 * plane_k,
        plane_k=plane_k,
        planes=shape.kernel[0] * c1,
    )
