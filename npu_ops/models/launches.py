"""From a kernel's tensors alone to a case. No launch shows its attributes, so they are inferred."""

from collections.abc import Mapping, Sequence
from itertools import chain, combinations, islice, product
from math import prod
from typing import Any

from npu_ops.core.boxes import cdiv
from npu_ops.core.dtypes import dtype_name
from npu_ops.models.calls import Described, Rebuilt, Unmodelled

ELEMENTWISE = {"Add": "add", "Sub": "sub", "Mul": "mul", "RealDiv": "div", "Maximum": "maximum"}
REDUCTIONS = {"ReduceSum": "sum", "ReduceMax": "amax"}
PADS = {"PadV3": None, "MirrorPad": "reflect", "CircularPad": "circular"}
CONVOLUTIONS = ("Conv3DV2", "QuantConv3D", "ExtendConv2D")
_PAD_FUNCTIONS = {
    "ConstantPad": "constant",
    "ZeroPad": "constant",
    "ReplicationPad": "edge",
    "ReflectionPad": "reflect",
    "CircularPad": "circular",
}
_MOST_CHOICES = 2**12

Tensors = Sequence[Described]
Window = Mapping[str, Any]  # stride, padding, dilation and groups


def from_launch(
    kernel: str, function: str, inputs: Tensors, outputs: Tensors, window: Window | None = None
) -> Rebuilt:
    """`function` is the aclnn function behind it, and `window` a convolution's, where known."""
    if kernel in ELEMENTWISE:
        x, y = inputs
        return Rebuilt({"op": ELEMENTWISE[kernel], "entry": "aclnn", "x": x, "y": y})
    if kernel == "Exp":
        return Rebuilt({"op": "exp", "entry": "aclnn", "x": inputs[0]})
    if kernel in REDUCTIONS:
        return _reduction(REDUCTIONS[kernel], inputs, outputs[0])
    if kernel in PADS:
        return _pad(kernel, function, inputs[0], outputs[0])
    if kernel in CONVOLUTIONS:
        return _convolution(kernel, function, inputs, outputs[0], window)
    if kernel == "MaxPool3DWithArgmaxV2" and "AdaptiveMaxPool" not in function:
        raise Unmodelled("It is a plain pooling, whose window the file does not give.")
    if kernel in ("AdaptiveMaxPool3d", "MaxPool3DWithArgmaxV2"):
        keys = pool_keys(inputs[0], outputs[0].shape[-3:])
        indices = dtype_name(outputs[1].dtype) if outputs[1:] else None
        entry = "operator" if kernel == "AdaptiveMaxPool3d" else "aclnn"
        return Rebuilt(keys | {"indices_dtype": indices, "entry": entry})
    raise Unmodelled


def pool_keys(x: Described, sizes: Sequence[int]) -> dict[str, Any]:
    """A pooling of x's last axes to these sizes. One of fewer than three gets axes of 1."""
    ones, axes = [1] * (3 - len(sizes)), len(sizes)
    x = x._replace(shape=(*x.shape[:-axes], *ones, *x.shape[-axes:]))
    return {"op": "adaptive_max_pool3d", "x": x, "output_size": [*ones, *sizes]}


def _reduction(op: str, inputs: Tensors, y: Described) -> Rebuilt:
    x, rank = inputs[0], len(inputs[0].shape)
    keepdim = len(y.shape) == rank
    listed = prod(inputs[1].shape) if inputs[1:] else 0
    counts = (
        [listed] if keepdim and listed else range(rank + 1) if keepdim else [rank - len(y.shape)]
    )

    def result(axes: tuple[int, ...]) -> tuple[int, ...]:
        kept = (1 if axis in axes else n for axis, n in enumerate(x.shape))
        return tuple(n for axis, n in enumerate(kept) if keepdim or axis not in axes)

    choices = chain.from_iterable(combinations(range(rank)[::-1], n) for n in counts)
    fitting = [sorted(axes) for axes in islice(choices, _MOST_CHOICES) if result(axes) == y.shape]
    if not fitting and prod(y.shape) == 1:  # a graph gives a scalar the shape [1]
        fitting, keepdim = [list(range(rank))], False
    axis = fitting[0][0] if len(fitting[0]) == 1 else fitting[0]
    keys = {"op": op, "entry": "aclnn", "x": x, "axis": axis, "keepdim": keepdim}
    return Rebuilt(keys, ("axis",) if fitting[1:] else ())


def _pad(kernel: str, function: str, x: Described, y: Described) -> Rebuilt:
    named = next((mode for name, mode in _PAD_FUNCTIONS.items() if name in function), None)
    mode = named or PADS[kernel] or "constant"
    growth = [after - before for before, after in zip(x.shape, y.shape, strict=True)]
    paddings = [pad for n in growth for pad in ((0, n) if n % 2 else (n // 2, n // 2))]
    # Only aclnn reaches MirrorPad, and it pads no more than the last three axes of rank 2 to 5.
    by_aclnn = kernel == "MirrorPad" and 2 <= len(growth) <= 5 and not any(growth[:-3] + growth[:1])
    entry = "aclnn" if named or by_aclnn else "operator"
    keys = {"op": "pad", "entry": entry, "x": x, "paddings": paddings, "mode": mode}
    return Rebuilt(keys, ("paddings",) if named or mode == "circular" else ("paddings", "mode"))


def _convolution(
    kernel: str, function: str, inputs: Tensors, y: Described, window: Window | None
) -> Rebuilt:
    x, weight, *others = inputs
    others = [each for each in others if each.shape]
    bias: Described | None
    scale: Described | None
    if kernel == "Conv3DV2":
        bias, scale, *_ = *others, None, None
    else:
        scale = next((each for each in others if "64" in each.dtype), None)
        bias = next((each for each in others if each is not scale), None)
    guessed = tuple(name for name, each in (("x", x), ("weight", weight)) if each.is_blocked)
    x, weight, y = _unblocked(x, weight, bias or scale, y)
    keys: dict[str, Any] = {"x": x, "weight": weight, "bias": bias, "scale": scale}
    keys |= window or _likely_window(x.shape, weight.shape, y.shape)
    keys["entry"] = "aclnn" if "Convolution" in function else "operator"
    assumed = ("stride", "padding", "dilation", *guessed)
    if scale is None:
        return Rebuilt({"op": "conv3d", **keys}, assumed)
    keys["out_dtype"] = dtype_name(y.dtype)
    if kernel == "Conv3DV2":
        return Rebuilt({"op": "quant_conv" if "Quant" in function else "conv3d", **keys}, assumed)
    relu = ("enable_relu0",) * (kernel == "ExtendConv2D" and keys["entry"] == "operator")
    return Rebuilt({"op": "quant_conv", **keys}, (*assumed, "offset_x", *relu))


def _unblocked(
    x: Described, weight: Described, bias: Described | None, y: Described
) -> tuple[Described, Described, Described]:
    """Where no TransData shows the shapes, take full blocks and the kernel nearest a cube."""

    def plain(tensor: Described) -> Described:
        if not tensor.is_blocked:
            return tensor
        batch, *depth, blocks, height, width, block = tensor.shape
        return Described((batch, blocks * block, *depth, height, width), tensor.dtype)

    x_was_blocked, x, y = x.is_blocked, plain(x), plain(y)
    if weight.is_blocked:
        if weight.format.partition(":")[2] not in ("", "1"):
            raise Unmodelled("Its groups hide the weight's shape, and no TransData shows it.")
        volume = weight.shape[0] // cdiv(x.shape[1], weight.shape[-1])
        sides = [n for n in range(1, min(volume, 256) + 1) if not volume % n]
        kernels = [k for k in product(sides, repeat=len(x.shape) - 2) if prod(k) == volume]
        kernel = min(kernels, key=lambda k: (k[-1] != k[-2], max(k), k))
        shape = (bias.shape[0] if bias else y.shape[1], x.shape[1], *kernel)
        weight = Described(shape, weight.dtype)
    elif x_was_blocked and x.shape[1] < 2 * weight.shape[1]:
        x = x._replace(shape=(x.shape[0], weight.shape[1], *x.shape[2:]))
    return x, weight, y


def _likely_window(x: Sequence[int], weight: Sequence[int], y: Sequence[int]) -> Window:
    """The most usual strides and pads that give that output, with no dilation."""
    found = [_axis(*sizes) for sizes in zip(x[2:], weight[2:], y[2:], strict=True)]
    strides, pads = map(list, zip(*found, strict=True))
    ones = [1] * len(found)
    return {"stride": strides, "padding": pads, "dilation": ones, "groups": x[1] // weight[1]}


def _axis(size: int, kernel: int, output: int) -> tuple[int, int]:
    half = (kernel - 1) // 2
    usual = ((1, half), (1, 0), (2, half), (2, 0), (kernel, 0))
    for stride, pad in chain(usual, product(range(1, 64), range(256))):
        if (size + 2 * pad - kernel) // stride + 1 == output:
            return stride, pad
    raise Unmodelled("No stride with equal pads on both sides gives its output.")
