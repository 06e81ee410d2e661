"""The vendor's per-core Conv3d object, on numpy views of laid-out tensors.

The vendor checks neither the order of the calls nor the length of a view. This object checks both.
"""

from dataclasses import replace
from typing import Literal

import numpy as np

from npu_ops.core.arrays import Array, numpy_dtype
from npu_ops.core.boxes import Span, cdiv, flat_region
from npu_ops.core.case import integer
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.errors import CaseError, Refused
from npu_ops.core.plan import Plan
from npu_ops.ops.conv import engine
from npu_ops.ops.conv.case import AnyConv, ConvCase
from npu_ops.ops.conv.cube import cube as cube_of
from npu_ops.ops.conv.cube import up16
from npu_ops.ops.conv.nest import NestStep, Share
from npu_ops.ops.conv.tiles import tiles_of
from npu_ops.ops.conv.values import epilogue_of

State = Literal["new", "between items", "has input", "has tile", "tile stored", "done"]

_NEXT: dict[State, str] = {
    "new": "init comes first",
    "between items": "the set_ calls come next, with set_input last",
    "has input": "iterate_all or iterate comes next",
    "has tile": "get_tensor_c must first write out the tile in L0C",
    "tile stored": "iterate, iterate_all or end comes next",
    "done": "the batch item is finished, so end comes next",
}


class Conv3dKernel:
    """One core's convolution. The legal order is:

        init
        set_weight, set_bias, set_scale, set_single_output_shape, set_input_start_position
        for each batch item: set_input, iterate_all (or iterate and get_tensor_c in turn), end

    A view is a contiguous array that starts at the core's first element, such as `flat[offset:]`.
    """

    def __init__(self) -> None:
        self.tile: NestStep | None = None  # the last tile that `iterate` moved to
        self.sums: Array | None = None  # L0C as [positions, channels], until it is written out
        self._state: State = "new"
        self._views: dict[str, Array] = {}
        self._start = (0, 0)
        self._turn = 0

    def init(self, plan: Plan[AnyConv]) -> None:
        """Take a plan's tiling. The share starts as the tiling's, at position (0, 0)."""
        self._allow("init", "new")
        if not isinstance(plan, Plan) or not isinstance(plan.case, ConvCase):
            raise CaseError("init takes the plan of a convolution, from npu_ops.plan")
        if plan.error:
            raise Refused(plan.error, plan.message)
        if {plan.case.compute_dtype} != {plan.case.x.dtype, plan.case.weight.dtype}:
            raise CaseError(f"the kernel takes x and the weight as {plan.case.compute_dtype}")
        if faults := [finding.message for finding in plan.findings if finding.id == "bad_field"]:
            raise CaseError(" ".join(faults))
        tiles = tiles_of(plan)
        case, nest = plan.case, tiles.nest
        if case.groups > 1 or case.route == "fixpipe" or nest.by_rows:
            raise CaseError("this is the ungrouped M-mode kernel; npu_ops.replay takes any case")
        blocked = cube_of(case.geometry, nest.cube.item_bytes, nest.cube.bias_bytes)
        self._case, self._nest = case, replace(nest, cube=blocked)
        _, _, depths, channels, _, positions = (axis.each for axis in tiles.axes)
        self._sizes = self._largest = (channels, depths, positions)
        self._state = "between items"

    def set_weight(self, weight: Array) -> None:
        """FRACTAL_Z_3D, advanced to the core's first output channel."""
        self._take("weight", weight)

    def set_bias(self, bias: Array) -> None:
        self._take("bias", bias)

    def set_scale(self, scale: Array) -> None:
        """For int8, whose sums the vector cores scale."""
        self._take("scale", scale)

    def set_single_output_shape(self, co: int, do: int, m: int) -> None:
        """The real share. Buffers stay as `init` sized them, so it cannot exceed the tiling's."""
        self._allow("set_single_output_shape", "between items")
        sizes = (integer(co), integer(do), integer(m))
        if not all(1 <= size <= most for size, most in zip(sizes, self._largest, strict=True)):
            raise CaseError(f"a share is from (1, 1, 1) to {self._largest}, not {sizes}")
        self._sizes = sizes

    def set_input_start_position(self, di: int, m: int) -> None:
        """`di` counts in the padded input's depth, and `m` in the output's Ho x Wo.

        They steer the padding. They do not advance the input's view.
        """
        self._allow("set_input_start_position", "between items")
        if min(start := (integer(di), integer(m))) < 0:
            raise CaseError(f"a start position cannot be negative, as {start} is")
        self._start = start

    def set_input(self, x: Array) -> None:
        """One item of NDC1HWC0, advanced to the first real depth and row that this core reads."""
        self._take("x", x)
        if missing := [name for name in self._case.inputs if name not in self._views]:
            raise CaseError(f"set_{missing[0]} must come before set_input")
        stop, total = self._start[1] + self._sizes[2], self._nest.cube.m
        if stop > total:
            raise CaseError(f"the share ends at position {stop}, but Ho x Wo is only {total}")
        self._state, self._turn = "has input", 0

    def iterate(self) -> bool:
        """Move to the next output tile and reduce all of K into L0C. False if none is left."""
        self._allow("iterate", "has input", "tile stored", "done")
        (co, depths, m), first = self._sizes, self._start[1]
        share = Share((0, 1), (0, 1), (0, depths), (0, co), (0, 1), (first, first + m))
        if self._turn == self._nest.count(share):
            self._state = "done"
            return False
        spot = self._nest.spot(share, self._turn)
        if spot.input_stale:
            self._staged = self._load_input(spot)
        self.tile, self.sums = spot, self._multiply(spot)
        self._state, self._turn = "has tile", self._turn + 1
        return True

    def get_tensor_c(self, out: Array) -> None:
        """Write the tile in L0C to the share's output: NDC1HWC0, or NCDHW for int8 inputs."""
        self._allow("get_tensor_c", "has tile")
        assert self.tile is not None and self.sums is not None
        spot, cube = self.tile, self._nest.cube
        out = _flat("the output", out, self._case.output_dtype)
        if not out.flags.writeable:
            raise CaseError("the output's view is read-only")
        for name in self._views.keys() & {"bias", "scale"}:
            _strided(name, self._views[name], 0, (spot.n[1],), (1,))
        y = engine.finish(self.sums, epilogue_of(self._case, self._views), spot.n[0], axis=1)
        (m, n), first = y.shape, spot.m[0] - self._start[1]
        if self._case.route == "vector":
            channel = cube.shape.out[0] * cube.m
            offset = spot.n[0] * channel + spot.depth * cube.m + first
            _strided("the output", out, offset, (m, n), (1, channel))[...] = y
        else:
            c0 = BLOCK_BYTES // y.itemsize
            block = spot.depth * cdiv(cube.n, c0) + spot.n[0] // c0
            shape, strides = (m, cdiv(n, c0), c0), (c0, cube.m * c0, 1)
            lanes = np.zeros((m, shape[1] * c0), y.dtype)
            lanes[:, :n] = y
            target = _strided("the output", out, (block * cube.m + first) * c0, shape, strides)
            target[...] = lanes.reshape(shape)
        self._state, self.sums = "tile stored", None

    def iterate_all(self, out: Array, en_partial_sum: bool = False) -> None:
        """The whole share of one batch item. As in the vendor's, `en_partial_sum` does nothing."""
        self._allow("iterate_all", "has input", "tile stored")
        while self.iterate():
            self.get_tensor_c(out)

    def end(self) -> None:
        """Release the batch item. Every setting stays for the next."""
        self._allow("end", "tile stored", "done")
        self._state, self.tile = "between items", None

    def _allow(self, call: str, *states: State) -> None:
        if self._state not in states:
            raise CaseError(f"{call} is out of order: {_NEXT[self._state]}")

    def _take(self, name: str, view: Array) -> None:
        self._allow("set_input" if name == "x" else f"set_{name}", "between items")
        if name not in self._case.inputs:
            raise CaseError(f"set_{name} is for a case that has a {name}")
        self._views[name] = _flat(name, view, self._case.inputs[name].dtype)

    def _load_input(self, spot: NestStep) -> Array:
        """An M block's rows as [1, C1 * C0, Kd, rows, W]; depths in the padding hold zeros."""
        cube, x = self._nest.cube, self._views["x"]
        shape, (low, high) = cube.shape, cube.rows(spot.block.position)
        depths, height, width = shape.size
        first_depth = self._start[0] - shape.before[0]
        first_row = max(self._start[1] // shape.out[2] * shape.stride[1] - shape.before[1], 0)
        sizes, plane = (cube.c1, cube.c0, high - low, width), height * width * cube.c0
        staged = np.zeros((*sizes[:2], shape.kernel[0], *sizes[2:]), x.dtype)
        for kd in range(shape.kernel[0] if high > low else 0):
            depth = first_depth + spot.depth * shape.stride[0] + kd * shape.dilation[0]
            if 0 <= depth < depths:
                offset = (depth - max(first_depth, 0)) * cube.c1 * plane
                offset += (low - first_row) * width * cube.c0
                strides = (plane, 1, width * cube.c0, cube.c0)
                staged[:, :, kd] = _strided("x", x, offset, sizes, strides)
        return staged.reshape(1, cube.c1 * cube.c0, *staged.shape[2:])

    def _load_weight(self, n: Span) -> Array:
        """Some output channels as [n, C1 * C0, Kd, Kh, Kw]."""
        cube = self._nest.cube
        (kd, kh, kw), tap = cube.shape.kernel, up16(cube.n) * cube.c0
        sizes = (n[1] - n[0], cube.c1, cube.c0, kd, kh * kw)
        strides = (cube.c0, kh * kw * tap, 1, cube.c1 * kh * kw * tap, tap)
        weight = _strided("weight", self._views["weight"], n[0] * cube.c0, sizes, strides)
        return np.ascontiguousarray(weight).reshape(sizes[0], -1, kd, kh, kw)

    def _multiply(self, spot: NestStep) -> Array:
        cube, weight = self._nest.cube, self._load_weight(spot.n)
        shape, dtype = cube.shape, self._case.x.dtype
        if not self._staged.size:  # every row is padding
            return np.zeros((spot.m[1] - spot.m[0], len(weight)), "i8" if dtype == "int8" else "f4")
        before = (0, shape.before[1] + cube.rows(spot.block.position)[0], shape.before[2])
        window = engine.SlidingWindow((1, *shape.stride[1:]), before, (1, *shape.dilation[1:]))
        boxes = (
            ((0, 1), (0, len(weight)), (0, 1), *a) for a in flat_region(shape.out[1:], *spot.m)
        )
        parts = (engine.accumulate(self._staged, weight, dtype, window, box) for box in boxes)
        return np.concatenate([part.reshape(len(weight), -1).T for part in parts])


def _flat(name: str, view: Array, dtype: str) -> Array:
    if not isinstance(view, np.ndarray) or not view.flags.c_contiguous:
        raise CaseError(f"{name} must be a contiguous numpy array, such as flat[offset:]")
    if view.dtype != numpy_dtype(dtype):
        raise CaseError(f"{name} has dtype {view.dtype}, but the case needs {dtype}")
    return view.reshape(-1)


def _strided(
    name: str, flat: Array, offset: int, sizes: tuple[int, ...], strides: tuple[int, ...]
) -> Array:
    """A view by element strides that cannot reach past the end of `flat`."""
    last = offset + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    if last >= flat.size:
        raise CaseError(f"the kernel needs element {last} of {name}, whose view has {flat.size}")
    byte_strides = tuple(stride * flat.itemsize for stride in strides)
    return np.ndarray(sizes, flat.dtype, flat.view(np.uint8), offset * flat.itemsize, byte_strides)
