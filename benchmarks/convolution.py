"""Whole calls of quant_conv and conv3d against PyTorch and onnxruntime, at default threads.

With `--avx2`, our code alone is held to AVX2.

Our time covers everything from NCHW arrays to an NCHW result. The peers get their tensors already
in their own types, and onnxruntime packs its weights once, outside the timing.
"""

import os
import sys
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper

import npu_ops
from benchmarks.pytorch import at_its_best
from benchmarks.timing import best_seconds, compare
from npu_ops import from_layout, to_layout
from npu_ops.ops.conv.engine.layout import SlidingWindow
from npu_ops.ops.conv.engine.schedule import schedule

PerAxis = int | tuple[int, ...]
Rivals = dict[str, Callable[[], object]]
AVX2_ONLY = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+f16c"}


class Layer(NamedTuple):
    name: str
    x: tuple[int, ...]
    weight: tuple[int, ...]
    stride: PerAxis = 1
    padding: PerAxis = 0
    dilation: PerAxis = 1

    @property
    def options(self) -> dict[str, Any]:
        groups = self.x[1] // self.weight[1]
        return {
            "stride": self.stride,
            "padding": self.padding,
            "dilation": self.dilation,
            "groups": groups,
        }

    @property
    def label(self) -> str:
        return f"{self.name} {list(self.x)} to {self.weight[0]}"


QUANTIZED = (
    Layer("3x3", (1, 64, 56, 56), (64, 64, 3, 3), 1, 1),
    Layer("3x3", (1, 256, 14, 14), (256, 256, 3, 3), 1, 1),
    Layer("3x3", (8, 512, 7, 7), (512, 512, 3, 3), 1, 1),
    Layer("1x1", (1, 64, 56, 56), (256, 64, 1, 1)),
    Layer("1x1", (1, 1024, 14, 14), (256, 1024, 1, 1)),
    Layer("3x3 stride 2", (1, 128, 56, 56), (128, 128, 3, 3), 2, 1),
    Layer("7x7 stem", (1, 3, 224, 224), (64, 3, 7, 7), 2, 3),
    Layer("depthwise", (1, 144, 56, 56), (144, 1, 3, 3), 1, 1),
    Layer("depthwise", (4, 576, 14, 14), (576, 1, 3, 3), 1, 1),
    Layer("3x3x3", (1, 64, 8, 28, 28), (64, 64, 3, 3, 3), 1, 1),
)
DEPTHWISE = (
    Layer("3x3", (2, 192, 38, 38), (192, 1, 3, 3), 1, 1),
    Layer("3x3 stride 2", (1, 96, 112, 112), (96, 1, 3, 3), 2, 1),
    Layer("5x5", (2, 240, 28, 28), (240, 1, 5, 5), 1, 2),
    Layer("7x7", (4, 96, 56, 56), (96, 1, 7, 7), 1, 3),
)
SMALL = (
    Layer("depthwise", (1, 576, 14, 14), (576, 1, 3, 3), 1, 1),
    Layer("depthwise", (1, 960, 7, 7), (960, 1, 3, 3), 1, 1),
    Layer("classifier", (1, 2048, 1, 1), (1000, 2048, 1, 1)),
)
OTHER = (
    Layer("dilated", (1, 128, 33, 33), (128, 128, 3, 3), 1, 6, 6),
    Layer("32 groups", (2, 128, 56, 56), (128, 4, 3, 3), 1, 1),
    Layer("patches", (1, 3, 224, 224), (768, 3, 16, 16), 16),
    Layer("11x11 stride 4", (4, 3, 224, 224), (64, 3, 11, 11), 4, 2),
    Layer("1-D", (2, 64, 1, 4000), (64, 64, 1, 7), 1, (0, 3)),
    Layer("few channels", (1, 3, 512, 512), (3, 3, 5, 5), 1, 2),
)
FLOAT = (
    Layer("3x3x3", (1, 64, 8, 28, 28), (64, 64, 3, 3, 3), 1, 1),
    Layer("3x3x3", (1, 256, 4, 7, 7), (256, 256, 3, 3, 3), 1, 1),
    Layer("3x3x3 stem", (1, 3, 16, 112, 112), (64, 3, 3, 3, 3), 1, 1),
    Layer("3x3x3 stride 2", (2, 32, 32, 32, 32), (64, 32, 3, 3, 3), 2, 1),
    Layer("1x1x1", (1, 128, 8, 28, 28), (64, 128, 1, 1, 1)),
    Layer("patches", (256, 3, 2, 14, 14), (1280, 3, 2, 14, 14), 14),
    Layer("32 groups", (2, 128, 8, 28, 28), (128, 4, 3, 3, 3), 1, 1),
    Layer("depthwise", (4, 216, 16, 14, 14), (216, 1, 3, 3, 3), 1, 1),
    Layer("3x3x3 head", (1, 128, 4, 64, 64), (3, 128, 3, 3, 3), 1, 1),
    Layer("small planes", (32, 48, 4, 7, 7), (48, 48, 3, 3, 3), 1, 1),
    Layer("classifier", (1, 2048, 1, 1, 1), (400, 2048, 1, 1, 1)),
)
BORDERS = (
    Layer("3x3", (8, 256, 1, 14, 14), (256, 256, 1, 3, 3), 1, (0, 1, 1)),
    Layer("3x3", (64, 256, 1, 4, 4), (256, 256, 1, 3, 3), 1, (0, 1, 1)),
    Layer("dilation 18", (2, 320, 1, 32, 32), (256, 320, 1, 3, 3), 1, (0, 18, 18), (1, 18, 18)),
    Layer("dilation 900", (1, 1, 1, 2000, 2000), (1, 1, 1, 3, 3), 1, (0, 900, 900), (1, 900, 900)),
)
FLOAT_DEPTHWISE = (
    Layer("3x3", (8, 576, 1, 14, 14), (576, 1, 1, 3, 3), 1, (0, 1, 1)),
    Layer("5x5", (8, 1152, 1, 7, 7), (1152, 1, 1, 5, 5), 1, (0, 2, 2)),
    Layer("5x5 stride 2", (8, 672, 1, 14, 14), (672, 1, 1, 5, 5), 2, (0, 2, 2)),
    Layer("7x7", (8, 384, 1, 14, 14), (384, 1, 1, 7, 7), 1, (0, 3, 3)),
    Layer("7x7", (2, 96, 1, 56, 56), (96, 1, 1, 7, 7), 1, (0, 3, 3)),
)
HEADS = (
    Layer("1x1", (1, 64, 1, 256, 256), (1, 64, 1, 1, 1)),
    Layer("1x1x1", (1, 32, 32, 64, 64), (2, 32, 1, 1, 1)),
    Layer("1x1", (1, 256, 1, 100, 100), (12, 256, 1, 1, 1)),
)
HARD = (
    Layer("3x3 stem", (4, 3, 1, 224, 224), (32, 3, 1, 3, 3), 2, (0, 1, 1)),
    Layer("3x3x3 dilation 6", (1, 64, 16, 32, 32), (64, 64, 3, 3, 3), 1, 6, 6),
)
LAYOUTS = (
    ("NC1HWC0", "float16", (8, 64, 56, 56), (8, 4, 16, 56, 56), (0, 1, 3, 4, 2)),
    ("NDC1HWC0", "int8", (2, 64, 8, 56, 56), (2, 2, 32, 8, 56, 56), (0, 3, 1, 4, 5, 2)),
    ("NHWC", "float32", (4, 256, 28, 28), (4, 256, 28, 28), (0, 2, 3, 1)),
    ("FRACTAL_Z", "float16", (512, 512, 3, 3), (512, 32, 16, 3, 3), (1, 3, 4, 0, 2)),
    ("FRACTAL_NZ", "float16", (2000, 1024), (2000, 64, 16), (1, 0, 2)),
)
TINY = Layer("tiny", (1, 2, 5, 5), (2, 2, 3, 3), 1, 1), Layer("tiny", (1, 2, 3, 4, 4), (2,) * 5)


def operands(layer: Layer) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    return rng.integers(-128, 128, layer.x, np.int8), rng.integers(-128, 128, layer.weight, np.int8)


def quantized(layer: Layer) -> Callable[[], Any]:
    scale = npu_ops.pack_scale(np.full(layer.weight[0], 2.0**-10, np.float32))
    bias = np.zeros(layer.weight[0], np.int32)
    return partial(npu_ops.quant_conv, *operands(layer), scale, bias, **layer.options)


def pytorch(layer: Layer, dtype: torch.dtype) -> Callable[[], Any]:
    """A layer of depth 1 is given to conv2d, as its users would."""
    x, weight = (torch.from_numpy(array).to(dtype) for array in operands(layer))
    options = layer.options
    if x.ndim == 5 and layer.x[2] == layer.weight[2] == 1:
        x, weight = x[:, :, 0], weight[:, :, 0]
        options = {key: at[1:] if isinstance(at, tuple) else at for key, at in options.items()}
    call = partial(torch.conv2d if x.ndim == 4 else torch.conv3d, x, weight, **options)
    return at_its_best(call) if layer not in TINY else call


def onnx_node(layer: Layer, op: str) -> Callable[[], Any]:
    """One node on unsigned x with zero point 128, the form that onnxruntime is fastest on."""
    x, weight = operands(layer)
    one, axes = np.float32(1), len(layer.x) - 2
    constants = {"x_scale": one, "x_zero": np.uint8(128), "w": weight, "w_scale": one}
    constants |= {"w_zero": np.int8(0), "y_scale": np.float32(1024), "y_zero": np.uint8(128)}
    names = ["w", "x_zero"] if op == "ConvInteger" else list(constants)
    attributes: dict[str, Any] = {
        "strides": [layer.stride] * axes,
        "pads": [layer.padding] * 2 * axes,
        "group": layer.options["groups"],
    }
    result = TensorProto.INT32 if op == "ConvInteger" else TensorProto.UINT8
    graph = helper.make_graph(
        [helper.make_node(op, ["x", *names], ["y"], **attributes)],
        op,
        [helper.make_tensor_value_info("x", TensorProto.UINT8, layer.x)],
        [helper.make_tensor_value_info("y", result, None)],
        [numpy_helper.from_array(np.asarray(constants[name]), name) for name in names],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return partial(session.run, None, {"x": x.view(np.uint8) ^ 128})


def quantized_rows(
    layers: tuple[Layer, ...], exact_only: bool = False
) -> Iterator[tuple[str, Rivals]]:
    for layer in layers:
        ours, in_float64 = quantized(layer), pytorch(layer, torch.float64)
        assert np.array_equal(ours(), (in_float64().float() / 1024).half().numpy()), layer
        exact = {"torch f64": in_float64, "ConvInteger": onnx_node(layer, "ConvInteger")}
        seconds = best_seconds(exact, rounds=1)
        faster = min(exact, key=seconds.__getitem__)
        rivals: Rivals = {"ours": ours, "faster exact peer": exact[faster]}
        if not exact_only:
            rivals["torch f32"] = pytorch(layer, torch.float32)
            rivals["QLinearConv"] = onnx_node(layer, "QLinearConv")
        yield f"{layer.label} ({faster})", rivals


def other_rows() -> Iterator[tuple[str, Rivals]]:
    for layer in OTHER:
        yield layer.label, {"ours": quantized(layer), "torch f32": pytorch(layer, torch.float32)}


def float_rows(layers: tuple[Layer, ...], dtype: type) -> Iterator[tuple[str, Rivals]]:
    for layer in layers:
        x, weight = ((array / 128).astype(dtype) for array in operands(layer))
        ours = partial(npu_ops.conv3d, x, weight, **layer.options)
        rivals: Rivals = {"ours": ours, "torch f32": pytorch(layer, torch.float32)}
        if dtype is ml_dtypes.bfloat16:
            rivals["torch bf16"] = pytorch(layer, torch.bfloat16)
        yield layer.label, rivals


def float8_rows() -> Iterator[tuple[str, Rivals]]:
    """PyTorch has no such convolution on a CPU. In float64 it gives the same sums."""
    for layer in (QUANTIZED[0], QUANTIZED[4], QUANTIZED[7], DEPTHWISE[2]):
        x, weight = ((array / 4).astype(ml_dtypes.float8_e4m3fn) for array in operands(layer))
        scale = npu_ops.pack_scale(np.full(layer.weight[0], 2.0**-10, np.float32))
        rivals: Rivals = {"ours": partial(npu_ops.quant_conv, x, weight, scale, **layer.options)}
        peers = {"torch f64": torch.float64, "torch f32": torch.float32}
        yield layer.label, rivals | {name: pytorch(layer, dtype) for name, dtype in peers.items()}


def scheduling_seconds(layer: Layer) -> float:
    """What the engine takes to cut up a shape that it has not seen."""
    stride, before, dilation = (
        tuple(np.broadcast_to(n, len(layer.x) - 2).tolist()) for n in layer[3:]
    )
    window = SlidingWindow(stride, before, dilation, layer.options["groups"])
    shapes = layer.x, layer.weight, "int8", window, quantized(layer)().shape
    return best_seconds({"new": partial(schedule.__wrapped__, *shapes)}, rounds=1)["new"]


def layout_rows() -> Iterator[tuple[str, Rivals]]:
    """The peer is a reshape, a permute and a copy; these shapes need no padding."""
    for name, dtype, shape, blocked, order in LAYOUTS:
        plain = np.random.default_rng(0).integers(0, 99, shape).astype(dtype)
        laid, view = to_layout(plain, name), torch.from_numpy(plain).view(blocked).permute(order)
        assert laid.tobytes() == view.contiguous().numpy().tobytes(), name
        back = view.contiguous().permute(np.argsort(order).tolist())
        for way, ours, theirs in (
            ("to", partial(to_layout, plain, name), view),
            ("from", partial(from_layout, laid, name, shape), back),
        ):
            rivals: Rivals = {
                "ours": ours,
                "torch": at_its_best(theirs.contiguous),
                "numpy": theirs.numpy().copy,
            }
            yield f"{dtype} {list(shape)} {way} {name}", rivals | {"plain copy": plain.copy}


def extra_memory(layer: Layer) -> float:
    """Peak bytes beyond the result, as a share of x, weight and the result together."""
    call = quantized(layer)
    tracemalloc.start()
    y = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return float((peak - y.nbytes) / (np.prod(layer.x) + np.prod(layer.weight) + y.nbytes))


def main() -> None:
    if "--avx2" in sys.argv:
        if os.environ | AVX2_ONLY != os.environ:  # numba has read them already, so start again
            os.execve(sys.executable, sys.orig_argv, os.environ | AVX2_ONLY)
        compare("quant_conv limited to AVX2; the peers are not", quantized_rows(QUANTIZED, True))
        return
    compare("quant_conv, int8 to float16", quantized_rows(QUANTIZED))
    print(f"  extra memory: at most {max(map(extra_memory, QUANTIZED)):.2f}x the tensors")
    times = sorted(scheduling_seconds(layer) * 1e6 for layer in QUANTIZED)
    print(f"  scheduling a new shape: {times[0]:.0f} to {times[-1]:.0f} us")
    compare("quant_conv, depthwise", quantized_rows(DEPTHWISE))
    compare("quant_conv, small planes", quantized_rows(SMALL))
    compare("quant_conv, other layers", other_rows())
    compare("quant_conv, float8_e4m3fn to float16", float8_rows())
    compare("conv3d, float32", float_rows(FLOAT, np.float32))
    compare("conv3d, float32, many taps in the padding", float_rows(BORDERS, np.float32))
    compare("conv3d, float32, depthwise", float_rows(FLOAT_DEPTHWISE, np.float32))
    compare("conv3d, float32, 1x1 with few outputs", float_rows(HEADS, np.float32))
    compare("conv3d, float32, hard layers", float_rows(HARD, np.float32))
    compare("conv3d, float16", float_rows(FLOAT[:2], np.float16))
    compare("conv3d, bfloat16", float_rows(FLOAT[:4], ml_dtypes.bfloat16))
    torch.set_num_threads(1)  # threads only slow a tiny call
    tiny = {"ours": quantized(TINY[0]), "torch f32": pytorch(TINY[0], torch.float32)}
    compare("tiny tensors", [(TINY[0].label, tiny), *float_rows(TINY[1:], np.float32)])
    compare("layout conversions", layout_rows())


if __name__ == "__main__":
    main()
