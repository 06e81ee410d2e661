"""From a call of PyTorch or of aclnn, by its name and arguments, to a case."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from npu_ops.core.chips import Family
from npu_ops.core.dtypes import dtype_name, is_float
from npu_ops.models.calls import Described, Rebuilt, Unmodelled
from npu_ops.models.launches import pool_keys

_KEYWORDS = {  # other names of a parameter
    **dict.fromkeys(("self", "input"), "x"),
    **dict.fromkeys(("pad", "pads", "paddings"), "padding"),
    **dict.fromkeys(("dims", "axis"), "dim"),
    **dict.fromkeys(("keepdims", "keep_dims"), "keepdim"),
    "strides": "stride",
    "dilations": "dilation",
    "offsetx": "offset_x",
}


def from_function(
    name: str,
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    outputs: Sequence[Described] = (),
) -> Rebuilt:
    """`name` may be `__iadd__`, `add_` or `aclnnInplaceAdds`: all are an add."""
    if (function := _plain_name(name)) not in _FUNCTIONS:
        raise Unmodelled
    parameters, rebuild = _FUNCTIONS[function]
    given = dict(zip(parameters.split(), arguments, strict=False))
    given |= {_KEYWORDS.get(_snake(key), _snake(key)): value for key, value in keywords.items()}
    given = {key: value for key, value in given.items() if value is not None}
    found = rebuild(given | ({"output": outputs[0]} if outputs else {}))
    return found._replace(keys=found.keys | {"entry": "aclnn"})


def is_known(name: str) -> bool:
    return _plain_name(name) in _FUNCTIONS


def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _plain_name(name: str) -> str:
    name = re.sub(r"^__i(?=add|sub|mul|truediv|div)|^aclnn|Inplace|_with_indices", "", name)
    return _snake(name).strip("_")


def _pad(mode: str | None, given: dict[str, Any]) -> Rebuilt:
    x, pads, value = given["x"], list(given["padding"]), given.get("value", 0)
    if mode is None and (mode := given.get("mode", "constant")) == "circular":
        raise Unmodelled("PyTorch makes a circular pad from copies, and never reaches CircularPad.")
    if len(pads) % 2 or len(pads) > 2 * len(x.shape):
        raise Unmodelled(f"Its {len(pads)} pads are no pairs for a tensor of rank {len(x.shape)}.")
    pairs = [pad for at in reversed(range(0, len(pads), 2)) for pad in pads[at : at + 2]]
    paddings = [0] * (2 * len(x.shape) - len(pads)) + pairs
    mode = "edge" if mode == "replicate" else mode
    keys = {"op": "pad", "x": x, "paddings": paddings, "mode": mode}
    if not isinstance(value, int | float):  # a range to draw from
        return Rebuilt(keys, ("value",))
    return Rebuilt(keys | {"value": value or None})


def _window(given: Mapping[str, Any], axes: int) -> dict[str, Any]:
    def each_axis(value: Any) -> Any:
        values = [value] if isinstance(value, int) else list(value)
        return values * axes if len(values) == 1 else values

    bias = given.get("bias")
    return {
        "x": given["x"],
        "weight": given["weight"],
        "bias": bias if bias and bias.shape else None,
        "stride": each_axis(given.get("stride", 1)),
        "padding": each_axis(given.get("padding", 0)),
        "dilation": each_axis(given.get("dilation", 1)),
        "groups": given.get("groups", 1),
    }


def _conv3d(given: dict[str, Any]) -> Rebuilt:
    x, weight, mode = given["x"], given["weight"], given.get("padding")
    if given.get("transposed") or len(weight.shape) != 5:
        raise Unmodelled("Of the float convolutions, we model those in 3-D and not transposed.")
    keys = _window(given | ({"padding": 0} if isinstance(mode, str) else {}), 3)
    shape = (1, *x.shape) if len(x.shape) == 4 else x.shape
    if mode == "same":  # an odd total is made even by a pad of the far end, which is another call
        totals = [d * (k - 1) for d, k in zip(keys["dilation"], weight.shape[2:], strict=True)]
        shape = (*shape[:2], *(n + total % 2 for n, total in zip(shape[2:], totals, strict=True)))
        keys["padding"] = [total // 2 for total in totals]
    return Rebuilt({"op": "conv3d", **keys, "x": x._replace(shape=shape)})


def _quant_conv(given: dict[str, Any], only_on_950: bool = False) -> Rebuilt:
    if given.get("transposed"):
        raise Unmodelled("We do not model transposed convolutions.")
    out_dtype = given["output"].dtype if "output" in given else given.get("output_dtype")
    is_known, bias = isinstance(out_dtype, str), given.get("bias")
    if not is_known:  # a bfloat16 bias goes with no other output
        out_dtype = "bfloat16" if bias and dtype_name(bias.dtype) == "bfloat16" else "float16"
    keys = {
        "op": "quant_conv",
        **_window(given, len(given["weight"].shape) - 2),
        "scale": given["scale"],
        "offset_x": given.get("offset_x", 0),
        "round_mode": given.get("round_mode"),
        "out_dtype": dtype_name(str(out_dtype)),
    }
    elsewhere: dict[Family, None] = {"A2": None, "310P": None} if only_on_950 else {}
    return Rebuilt(keys, () if is_known else ("out_dtype",), elsewhere)


def _pool(axes: int, given: dict[str, Any]) -> Rebuilt:
    x = given["x"]
    if dtype_name(x.dtype) == "float64":
        raise Unmodelled("We do not model the pooling of float64.")
    sizes = given["output"].shape[-axes:] if "output" in given else given["output_size"]
    sizes = [sizes] * axes if isinstance(sizes, int) else list(sizes)
    keys = pool_keys(x, sizes)
    wide = {"indices_dtype": "int64"}
    if axes == 3:
        return Rebuilt(keys, by_family={"950": wide})
    divides = all(size and not n % size for n, size in zip(x.shape[-axes:], sizes, strict=True))
    return Rebuilt(keys, by_family={"950": wide if divides else None, "310P": None})


def _kind(value: Any) -> int:
    """PyTorch's order of promotion: truth values, integers, floats."""
    name = dtype_name(value.dtype) if isinstance(value, Described) else type(value).__name__
    return 2 if is_float(name) or "complex" in name else int(name != "bool")


def _binary(op: str, given: dict[str, Any], swapped: bool = False) -> Rebuilt:
    if given.get("alpha", 1) not in (1, [1]) or "rounding_mode" in given:
        raise Unmodelled("With an alpha or a rounding mode it runs another kernel.")
    x, y = given["x"], given["other"]
    tensor, other = (x, y) if isinstance(x, Described) else (y, x)
    number = other if isinstance(other, int | float) else None
    if not isinstance(other, Described):
        wider = number is not None and _kind(number) > _kind(tensor)
        other = Described((), ("int64", "float32")[_kind(number) - 1] if wider else tensor.dtype)
        x, y = (tensor, other) if tensor is x else (other, tensor)
    # In PyTorch, a tensor of rank 0 does not widen one of its own kind.
    if bool(x.shape) != bool(y.shape) and _kind(x) == _kind(y):
        x, y = (each._replace(dtype=(x if x.shape else y).dtype) for each in (x, y))
    return Rebuilt({"op": op, "x": y if swapped else x, "y": x if swapped else y}, number=number)


def _maximum_of_two(given: dict[str, Any]) -> Rebuilt:
    if not isinstance(given.get("other"), Described):
        raise Unmodelled
    return _binary("maximum", given)


def _reduce(op: str, given: dict[str, Any]) -> Rebuilt:
    x, axes = given["x"], given.get("dim", [])
    if "output" in given and is_float(dtype_name(given["output"].dtype)):
        x = x._replace(dtype=given["output"].dtype)  # `dtype=` casts before it sums
    axis = axes if isinstance(axes, int) else list(axes)
    return Rebuilt({"op": op, "x": x, "axis": axis, "keepdim": bool(given.get("keepdim"))})


_OPERATIONS = {
    "add": "add adds radd add_v3",
    "sub": "sub subs subtract",
    "mul": "mul muls rmul multiply",
    "div": "div divs divide truediv true_divide",
    "maximum": "maximum",
}
_PADS = {"replication": "edge", "reflection": "reflect", "circular": "circular"}
_FUNCTIONS: dict[str, tuple[str, Callable[[dict[str, Any]], Rebuilt]]] = {
    "pad": ("x padding mode value", partial(_pad, None)),
    "constant_pad_nd": ("x padding value", partial(_pad, "constant")),
    **{
        f"{name}_pad{axes}d": ("x padding", partial(_pad, mode))
        for name, mode in _PADS.items()
        for axes in (1, 2, 3)
    },
    "conv3d": ("x weight bias stride padding dilation groups", _conv3d),
    "convolution": ("x weight bias stride padding dilation transposed _ groups", _conv3d),
    "quant_convolution": (
        "x weight bias scale _ stride padding dilation transposed _ groups offset_x round_mode",
        _quant_conv,
    ),
    "npu_quant_conv2d": (
        "x weight scale stride padding dilation groups offset_x round_mode output_dtype bias",
        partial(_quant_conv, only_on_950=True),
    ),
    **{f"adaptive_max_pool{axes}d": ("x output_size", partial(_pool, axes)) for axes in (1, 2, 3)},
    **{
        name: ("x other alpha", partial(_binary, op))
        for op, names in _OPERATIONS.items()
        for name in names.split()
    },
    **dict.fromkeys(("rsub", "rsubs"), ("x other alpha", partial(_binary, "sub", swapped=True))),
    "max": ("x other", _maximum_of_two),
    "exp": ("x", lambda given: Rebuilt({"op": "exp", "x": given["x"]})),
    **dict.fromkeys(("sum", "reduce_sum"), ("x dim keepdim", partial(_reduce, "sum"))),
    "amax": ("x dim keepdim", partial(_reduce, "amax")),
}
