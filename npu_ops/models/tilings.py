"""From the fields of a vendor's tiling, decoded or printed, back to its case."""

from collections.abc import Mapping
from math import prod
from typing import Any

from npu_ops.core.chips import Family
from npu_ops.models import structs
from npu_ops.models.calls import Described, Rebuilt, Unmodelled
from npu_ops.models.launches import CONVOLUTIONS, Tensors, from_launch, pool_keys
from npu_ops.ops.pad.tiling.call import MODE_DIGITS
from npu_ops.ops.pool.case import DTYPES

Values = Mapping[str, Any]

_POOL_SIZES = (
    "Di Hi Wi Do Ho Wo",
    "dIn hIn wIn dOut hOut wOut",
    "dInDim hInDim wInDim dOutDim hOutDim wOutDim",
)
_SPLIT = ("batchDim", "doDim", "mDim", "wDim", "nDim", "groupDim", "hoDim")
_SIDES = ("Head", "Tail", "Top", "Bottom", "Left", "Right")
_DTYPE_OF_BLOCK = {8: "float32", 16: "float16", 32: "int8"}


def decoded(
    kernel: str, key: int | None, data: bytes, block_dim: int | None, inputs: Tensors
) -> tuple[dict[str, Any], Family] | None:
    """The bytes by the first of our structs under which they agree with the rest of the log."""
    for family, fields, keys in structs.STRUCTS.get(kernel, ()):
        if keys and key is not None and key not in keys:
            continue
        values = structs.decode(fields, data)
        if "dimNum" in values:
            values = {
                n: v[: values["dimNum"]] if isinstance(v, list) else v for n, v in values.items()
            }
        if _agrees(values, block_dim, inputs[0] if inputs else None):
            return values, family
    return None


def _first(values: Values, *choices: str) -> list[int] | None:
    """The values of the first list of names that are all there."""
    lists = (choice.split() for choice in choices)
    return next(([values[n] for n in names] for names in lists if set(names) <= set(values)), None)


def _agrees(values: Values, block_dim: int | None, x: Described | None) -> bool:
    if "dimNum" in values:
        shape = values.get("inShape", [0])
        return (
            0 < values["dimNum"] <= 8 and min(shape) > 0 and (not x or prod(x.shape) == prod(shape))
        )
    sizes = _first(values, "orgDi orgHi orgWi", *_POOL_SIZES)
    if not sizes or not all(0 < size < 2**40 for size in sizes):
        return False
    if x and list(x.shape[1:2] + x.shape[3:5] if x.is_blocked else x.shape[-3:]) != sizes[:3]:
        return False
    kernel = _first(values, "kernelH kernelW kernelHxkernelW")
    if kernel and kernel[0] * kernel[1] != kernel[2]:
        return False
    return block_dim is None or block_dim_of(values) in (None, block_dim)


def block_dim_of(values: Values) -> int | None:
    if "batchDim" in values:
        return prod(values.get(name) or 1 for name in _SPLIT)
    return values.get("useCoreNum")


def from_tiling(
    kernel: str, function: str, values: Values, key: int | None, inputs: Tensors, outputs: Tensors
) -> Rebuilt:
    """The tensors, where the log lists them, give what the tiling does not."""
    if kernel in CONVOLUTIONS and "orgCi" in values:
        return _convolution(kernel, function, values, inputs, outputs)
    if "leftPad" in values:
        return _pad(function, values, key, inputs)
    if inputs and outputs:
        return from_launch(kernel, function, inputs, outputs)
    if sizes := _first(values, *_POOL_SIZES):
        return _pool(values, sizes, key)
    raise Unmodelled("The log does not give its shapes.")


def _pool(values: Values, sizes: list[int], key: int | None) -> Rebuilt:
    channels = _first(values, "N C", "nDim cDim") or [1, values["nc"]]
    is_known = key is not None and key >= 310000
    x = Described((*channels, *sizes[:3]), DTYPES[key // 1000 % 10 if key and is_known else 0])
    return Rebuilt(pool_keys(x, sizes[3:]), () if is_known else ("x",))


def _pad(function: str, values: Values, key: int | None, inputs: Tensors) -> Rebuilt:
    """The tiler merges axes, so the shape is not quite the caller's."""
    dtype = inputs[0].dtype if inputs else "float16"
    x, y = (Described(tuple(values[name]), dtype) for name in ("inShape", "outShape"))
    axes = zip(x.shape, y.shape, values["leftPad"], strict=True)
    paddings = [pad for size, grown, left in axes for pad in (left, grown - size - left)]
    found = from_launch("PadV3", function, [x], [y])
    keys = found.keys | {"paddings": paddings, "entry": "operator"}
    assumed = found.assumed[1:]
    if key and 20000 <= key < 40000:  # its thousands give the mode
        for mode in (mode for mode, digit in MODE_DIGITS.items() if digit == key // 1000 % 10):
            keys["mode"], assumed = mode, ()
    return Rebuilt(keys, assumed + ("x",) * (not inputs))


def _convolution(
    kernel: str, function: str, values: Values, inputs: Tensors, outputs: Tensors
) -> Rebuilt:
    axes = "HW" if kernel == "ExtendConv2D" else "DHW"
    groups, filters = values.get("groups") or 1, values["orgCo"]
    batch = inputs[0].shape[0] if inputs else values.get("batch", 1)
    shapes = [
        (batch, values["orgCi"], *(values[f"org{axis}i"] for axis in axes)),
        (filters, values["orgCi"] // groups, *(values[f"kernel{axis}"] for axis in axes)),
    ]
    block = values.get("oriWixk0", 0) // values["orgWi"]
    dtype = _DTYPE_OF_BLOCK.get(block, "float16" if kernel == "Conv3DV2" else "int8")
    guessed = () if inputs else ("x", "weight", *["bias"] * bool(values.get("hasBias")))
    if not inputs:
        inputs = [Described(shape, dtype) for shape in shapes]
        if values.get("hasBias"):
            kind = dtype if kernel == "Conv3DV2" and dtype != "int8" else "int32"
            inputs.append(Described((filters,), kind))
        if kernel != "Conv3DV2":
            inputs.append(Described((filters,), "uint64"))
    plain = [Described(shape, each.dtype) for shape, each in zip(shapes, inputs, strict=False)]
    result = (batch, filters, *(values[f"org{axis}o"] for axis in axes))
    y = Described(result, outputs[0].dtype if outputs else "float16")
    pads = _first(values, " ".join(f"pad{side}" for side in _SIDES[-2 * len(axes) :]))
    window = None
    if pads is not None:
        window = {
            "stride": [values[f"stride{axis}"] for axis in axes],
            "padding": pads[::2] if pads[::2] == pads[1::2] else pads,
            "dilation": [values[f"dilation{axis}"] for axis in axes],
            "groups": groups,
        }
    found = from_launch(kernel, function, [*plain, *inputs[2:]], [y], window)
    keys = found.keys | {"entry": "operator"}
    if window is None:
        return Rebuilt(keys, found.assumed + guessed)
    if keys["op"] == "quant_conv":
        keys["offset_x"] = values.get("offsetx")
    return Rebuilt(keys, guessed)
