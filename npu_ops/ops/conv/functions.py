"""`npu_ops.quant_conv`, `conv3d` and `pack_scale`: the operators as functions of arrays."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from npu_ops.core.arrays import Array, Arrays, Inputs, as_array, check_size, inline
from npu_ops.core.case import Tensor
from npu_ops.core.decisions import Draft
from npu_ops.core.dtypes import dtype_name
from npu_ops.core.errors import NO_VALUES, CaseError, Refused
from npu_ops.ops.conv import conv3d as floating
from npu_ops.ops.conv import quant
from npu_ops.ops.conv.case import FLOAT_BIASES, Conv3dCase, QuantConvCase
from npu_ops.ops.conv.scales import pack as pack_scale
from npu_ops.ops.conv.values import prepare_case

__all__ = ["conv3d", "pack_scale", "quant_conv"]

PerAxis = int | Sequence[int]
_LEAST_WORD = 1 << 23  # of the packed scales that hold a normal float32


def quant_conv(
    x: ArrayLike,
    weight: ArrayLike,
    scale: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    offset_x: int = 0,
    out_dtype: Any = "float16",
    soc: str = "Ascend950",
    saturate: bool = False,
    relu: bool = False,
) -> Array:
    """The vendor's quantized convolution, bit for bit, on NCHW or NCDHW arrays.

    x and weight are int8, float8_e4m3fn, or hifloat8 as uint8 codes. A scale from `pack_scale`
    gives (sum + bias) * scale with `offset_x` in the border. A float32 scale (3-D int8 only) gives
    sum * scale + bias with 0 in the border. `relu` and an int8 output call ExtendConv2D directly.
    """
    given = {"x": x, "weight": weight, "scale": scale, "bias": bias}
    window = (stride, padding, dilation, groups)
    return _call("quant_conv", given, *window, offset_x, out_dtype, soc, saturate, relu)


def conv3d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Array:
    """Conv3DV2 on NCDHW arrays of float16, bfloat16 or float32: float32 sums, rounded once.

    `padding` has an entry for each axis, or two: head, tail, top, bottom, left, right. It may also
    name a pad mode, such as "same".
    """
    given = {"x": x, "weight": weight, "bias": bias}
    return _call("conv3d", given, stride, padding, dilation, groups)


# The case's keys for the arguments of `_call`, in order.
_WINDOW_KEYS = ("stride", "padding", "dilation", "groups")
_KEYS = (*_WINDOW_KEYS, "offset_x", "out_dtype", "soc", "saturate", "enable_relu0")


def _call(op: str, given: dict[str, Any], *attributes: Any) -> Array:
    inputs: dict[str, Array] = {}
    for name, data in given.items():
        if type(data) is np.ndarray and data.dtype.isnative:
            inputs[name] = data
        elif data is not None:
            inputs[name] = _array(op, name, data, inputs)
    tensors = tuple([(name, array.shape, array.dtype) for name, array in inputs.items()])
    settings = [tuple(each) if type(each) is list else each for each in attributes]
    try:
        outputs = _accepted(op, tensors, *settings)
    except TypeError:  # an argument that cannot be a cache's key
        outputs = _accepted.__wrapped__(op, tensors, *settings)
    return outputs(inputs)[0]


def _array(op: str, name: str, data: Any, earlier: Inputs) -> Array:
    array = as_array(name, data)
    if not isinstance(data, list | tuple):
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.kind not in "iuf":
        raise CaseError(f"{name} must hold numbers")
    dtype = _list_dtype(op, name, array, earlier)
    tensor = Tensor.parse({"shape": array.shape, "dtype": dtype, "values": array.ravel()})
    return np.asarray(inline(name, tensor))


def _list_dtype(op: str, name: str, array: Array, earlier: Inputs) -> str:
    """Plain lists have no dtype, so they take the one that goes with the earlier arguments."""
    x = earlier["x"].dtype.name if "x" in earlier else None
    if op == "conv3d":
        return (FLOAT_BIASES["A2"].get(x or "") if name == "bias" else x) or "float32"
    if name == "scale":  # as a packed word, a small whole number would multiply by 0
        is_word = array.dtype.kind in "iu" and (abs(array) >= _LEAST_WORD).any()
        return array.dtype.name if is_word else "float32"
    if name == "bias":
        packed = "scale" in earlier and earlier["scale"].dtype.kind in "iu"
        return "int32" if packed and x == "int8" else "float32"
    return x or "int8"


@lru_cache(maxsize=256, typed=True)
def _accepted(op: str, tensors: tuple[Any, ...], *attributes: Any) -> Callable[[Inputs], Arrays]:
    """The prepared call, once the checks have found that it has values."""
    case: dict[str, Any] = dict(zip(_KEYS, attributes, strict=False), op=op)
    coded = [dtype.name for _, _, dtype in tensors[:2]] == ["uint8", "uint8"]
    for name, shape, dtype in tensors:
        is_code = coded and op == "quant_conv" and name in ("x", "weight")
        case[name] = {"shape": shape, "dtype": "hifloat8" if is_code else dtype.name}
    if isinstance(case["padding"], str):
        case |= {"pad_mode": case["padding"].upper(), "padding": 0}
    if op == "quant_conv":
        wanted = case["out_dtype"]
        case["out_dtype"] = dtype_name(getattr(wanted, "__name__", None) or str(wanted))
        if case["enable_relu0"] is True or case["out_dtype"] == "int8":
            case["entry"] = "operator"
    parsed: Any = (QuantConvCase if op == "quant_conv" else Conv3dCase).parse(case)
    (quant if op == "quant_conv" else floating).accept(parsed, draft := Draft())
    if draft.why_no_values:
        raise Refused(NO_VALUES, draft.why_no_values)
    for name, tensor in parsed.inputs.items():
        check_size(name, tensor.shape, tensor.dtype)
    check_size(*draft.outputs[0])
    return prepare_case(parsed, draft.outputs[0].shape)
