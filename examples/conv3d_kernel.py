"""Drive the Conv3d kernel object for every core, as the Conv3DV2 operator does.

Run it with `python examples/conv3d_kernel.py`. See docs/convolution.md.
"""

from itertools import product
from math import prod

import numpy as np

import npu_ops
from npu_ops import from_layout, to_layout
from npu_ops.core.boxes import cdiv
from npu_ops.core.layouts import layout_shape

CASE = {
    "op": "conv3d",
    "x": {"shape": [2, 20, 5, 14, 14], "dtype": "float16"},
    "weight": {"shape": [40, 20, 3, 3, 3], "dtype": "float16"},
    "bias": {"shape": [40], "dtype": "float16"},
    "padding": 1,
}


def shares(extent, each, pieces):
    """(start, size) of each piece that has work. The other cores are launched and do nothing."""
    return [(at, min(each, extent - at)) for at in range(0, min(each * pieces, extent), each)]


def run_on_every_core(case, x, weight, bias=None):
    plan = npu_ops.plan(case)
    t = plan.tiling.data
    batch, filters, depths, *_ = shape = plan.output.shape
    c0, area = 32 // x.itemsize, t["orgHoxWo"]
    x_gm = to_layout(x, "NDC1HWC0").ravel()
    weight_gm = to_layout(weight, "FRACTAL_Z_3D").ravel()
    y_gm = np.full(prod(layout_shape(shape, "NDC1HWC0", x.itemsize)), np.nan, x.dtype)

    for (b0, items), (d0, do), (n0, co), (m0, m) in product(
        shares(batch, cdiv(batch, t["batchDim"]), t["batchDim"]),
        shares(depths, t["singleCoreDo"], t["doDim"]),
        shares(filters, t["singleCoreCo"], t["nDim"]),
        shares(area, t["singleCoreM"], t["mDim"]),
    ):
        kernel = npu_ops.Conv3dKernel()
        kernel.init(plan)
        kernel.set_weight(weight_gm[n0 * c0 :])
        if bias is not None:
            kernel.set_bias(bias[n0:])
        kernel.set_single_output_shape(co, do, m)
        kernel.set_input_start_position(d0 * t["strideD"], m0)
        first_depth = max(d0 * t["strideD"] - t["padHead"], 0)
        first_row = max(m0 // t["orgWo"] * t["strideH"] - t["padTop"], 0)
        for b in range(b0, b0 + items):
            x_at = (b * t["orgDi"] + first_depth) * t["cin1xOriHixOriWixk0"]
            y_at = ((b * depths + d0) * cdiv(filters, c0) * c0 + n0) * area + m0 * c0
            kernel.set_input(x_gm[x_at + first_row * t["oriWixk0"] :])
            kernel.iterate_all(y_gm[y_at:])
            kernel.end()
    return from_layout(y_gm, "NDC1HWC0", shape)


def main():
    rng = np.random.default_rng(0)
    inputs = {
        name: rng.integers(-2, 3, CASE[name]["shape"]).astype(np.float16)  # so the sums are exact
        for name in ("x", "weight", "bias")
    }
    y = run_on_every_core(CASE, **inputs)
    print(npu_ops.plan(CASE).summary)
    print("equal to npu_ops.run:", np.array_equal(y, npu_ops.run(CASE, **inputs)[0]))


if __name__ == "__main__":
    main()
