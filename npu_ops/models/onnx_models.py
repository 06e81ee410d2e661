"""An ONNX model's nodes as the same calls would run as operators. No weight is needed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onnx import NodeProto, helper

from npu_ops.core.decisions import Finding
from npu_ops.models import calls
from npu_ops.models.calls import Described, ModelCall, Rebuilt, Unmodelled
from npu_ops.models.launches import REDUCTIONS, from_launch, pool_keys
from npu_ops.models.onnx_graph import Graph, input_name, op_type, read_nodes
from npu_ops.models.reports import ModelReport
from npu_ops.ops.conv.geometry import mode_pads

_BINARY_KERNELS = {"Add": "Add", "Sub": "Sub", "Mul": "Mul", "Div": "RealDiv", "Max": "Maximum"}
_NOTE = (
    "The graph compiler chooses precision, layouts, fusion and engines, which we cannot know. "
    "Each call is planned as if it ran alone as an operator."
)


def read_onnx(name: str, source: Path | bytes, sizes: Mapping[str, int]) -> ModelReport:
    nodes, symbols = read_nodes(source, sizes)
    found = [(node, calls.attempt(_rebuild, node, graph), graph) for node, graph in nodes]
    fused = _fused(found)
    listed = [_call(*each) for each in found if each[0].output[0] not in fused]
    notes = [_NOTE]
    if unset := [symbol for symbol in symbols if symbol not in sizes]:
        notes.append(f"We took {', '.join(unset)} as 1. Give each its size for the real shapes.")
    if any(attribute.g.node for node, _ in nodes for attribute in node.attribute):
        notes.append("Each node inside an If or a Loop is counted once.")
    return ModelReport(
        kind="onnx", name=name, calls=calls.counted(listed), symbols=symbols, notes=tuple(notes)
    )


def _fused(found: list[tuple[NodeProto, Rebuilt | str, Graph]]) -> set[str]:
    """The outputs of the quantizing nodes around a Conv that counts as one quantized call."""
    convolutions = [
        (node, graph)
        for node, each, graph in found
        if node.op_type == "Conv" and isinstance(each, Rebuilt) and "scale" in each.keys
    ]
    results = {node.output[0] for node, _ in convolutions}
    before = {
        name for node, graph in convolutions for name in node.input if _dequantizer(name, graph)
    }
    after = (node for node, _, _ in found if node.op_type == "QuantizeLinear")
    return before | {node.output[0] for node in after if input_name(node, 0) in results}


def _call(node: NodeProto, found: Rebuilt | str, graph: Graph) -> ModelCall:
    result = graph.tensors.get(node.output[0])
    if isinstance(found, Rebuilt):
        guessed = [
            key
            for key, name in zip(("x", "y"), node.input, strict=False)
            if key in found.keys and name in graph.guessed
        ]
        found = found._replace(assumed=(*found.assumed, *guessed))
    call = ModelCall(
        name=node.name or node.output[0],
        kernel=node.op_type,
        shapes=calls.shapes_text(graph.tensors.get(name) for name in node.input),
        output_shape=result.shape if result else None,
    )
    return calls.with_case(call, found)


def _rebuild(node: NodeProto, graph: Graph) -> Rebuilt:
    kind = op_type(node)
    known = ("Pad", "Conv", "QLinearConv", "ConvInteger", "MaxPool", "GlobalMaxPool", "Exp")
    if kind not in (*known, *_BINARY_KERNELS, *REDUCTIONS):
        raise Unmodelled
    given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    given = {key: v.decode() if isinstance(v, bytes) else v for key, v in given.items()}
    x = graph.tensor(node.input[0])
    if kind in _BINARY_KERNELS:
        if len(node.input) != 2 or (kind == "Div" and "float" not in x.dtype):
            raise Unmodelled("We model neither a Div of integers nor a Max of other than two.")
        return from_launch(_BINARY_KERNELS[kind], "", [x, graph.tensor(node.input[1])], ())
    if kind in REDUCTIONS:
        axes = graph.constant(node, 1, given.get("axes", []))
        if not axes and given.get("noop_with_empty_axes"):
            raise Unmodelled("It has no axes, and so does nothing.")
        keys = {"x": x, "axis": axes, "keepdim": bool(given.get("keepdims", 1))}
        return Rebuilt({"op": REDUCTIONS[kind], "entry": "aclnn", **keys})
    if kind == "Exp":
        return from_launch(kind, "", [x], ())
    if kind == "Pad":
        return _pad(node, graph, x, given)
    return _pool(node, x, given) if "Pool" in kind else _convolution(node, graph, given)


def _pad(node: NodeProto, graph: Graph, x: Described, given: Mapping[str, Any]) -> Rebuilt:
    pads, rank = graph.constant(node, 1, given.get("pads")), len(x.shape)
    axes, paddings = graph.constant(node, 3, range(rank)), [[0, 0]] * rank
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        paddings[axis] = [before, after]
    mode, filler = given.get("mode", "constant"), input_name(node, 2)
    is_known = not filler or filler in graph.constants
    keys = {
        "op": "pad",
        "x": x,
        "paddings": [pad for pair in paddings for pad in pair],
        "mode": "circular" if mode == "wrap" else mode,
        "value": (is_known and graph.constant(node, 2, [given.get("value")])[0]) or None,
    }
    message = "The vendor's ONNX plugin is not registered for wrap, which came with opset 19."
    findings = (Finding("plugin_refuses", "warning", message),) * (mode == "wrap")
    return Rebuilt(keys, () if is_known else ("value",), findings=findings)


def _pool(node: NodeProto, x: Described, given: Mapping[str, Any]) -> Rebuilt:
    sizes = x.shape[2:]
    kernel = given.get("kernel_shape", sizes)
    if node.op_type == "MaxPool" and (
        given.get("strides", [1] * len(sizes)) != kernel
        or any(given.get("pads", ()))
        or set(given.get("dilations", [1])) != {1}
        or any(size % side for size, side in zip(sizes, kernel, strict=True))
    ):
        raise Unmodelled("We model a MaxPool only if its windows cut the input without a gap.")
    keys = pool_keys(x, [size // side for size, side in zip(sizes, kernel, strict=True)])
    findings = []
    if any(node.output[1:]):
        message = "The vendor's ONNX plugin refuses a MaxPool with an Indices output."
        findings.append(Finding("plugin_refuses", "warning", message))
    if node.op_type == "GlobalMaxPool" and len(sizes) == 3 and sizes[1] > 1:
        message = "By its source, the vendor's ONNX plugin leaves H unreduced at rank 5."
        findings.append(Finding("plugin_defect", "warning", message))
    return Rebuilt(keys, findings=tuple(findings))


def _dequantizer(name: str, graph: Graph) -> NodeProto | None:
    maker = graph.makers.get(name)
    return maker if maker is not None and maker.op_type == "DequantizeLinear" else None


def _convolution(node: NodeProto, graph: Graph, given: Mapping[str, Any]) -> Rebuilt:
    of_x, of_weight = (_dequantizer(name, graph) for name in node.input[:2])
    bias = input_name(node, {"Conv": 2, "QLinearConv": 8}.get(node.op_type, len(node.input)))
    # Each operand's node, with the places of its data and of its zero point.
    if node.op_type == "QLinearConv":
        operands = [(node, 0, 2), (node, 3, 5)]
    elif node.op_type == "ConvInteger":
        operands = [(node, 0, 2), (node, 1, 3)]
    elif of_x is not None and of_weight is not None:
        operands = [(of_x, 0, 2), (of_weight, 0, 2)]
    else:
        return _float_convolution(node, graph, given)
    x, weight = (graph.tensor(each.input[at]) for each, at, _ in operands)
    x_zero, weight_zero = (graph.constant(each, at, [0]) for each, _, at in operands)
    if {x.dtype, weight.dtype} != {"int8"} or any(weight_zero) or len(x.shape) not in (4, 5):
        raise Unmodelled("We model 2-D and 3-D int8 convolutions whose weight's zero point is 0.")
    keys = {
        "op": "quant_conv",
        "entry": "operator",
        **_window(x, weight, given),
        "scale": Described(weight.shape[:1], "uint64"),
        "bias": Described(weight.shape[:1], "int32") if bias else None,
        "offset_x": x_zero[0],
    }
    return Rebuilt(keys, ("out_dtype",))


def _float_convolution(node: NodeProto, graph: Graph, given: Mapping[str, Any]) -> Rebuilt:
    x, weight = map(graph.tensor, node.input[:2])
    if len(x.shape) != 5:
        raise Unmodelled("It becomes Conv2D, which we do not model.")
    bias = graph.tensor(name) if (name := input_name(node, 2)) else None
    message = "The vendor's ONNX plugin refuses SAME_UPPER and SAME_LOWER in 3-D; write the pads."
    same = given.get("auto_pad", "").startswith("SAME")
    findings = (Finding("plugin_refuses", "warning", message),) * same
    return Rebuilt({"op": "conv3d", **_window(x, weight, given), "bias": bias}, findings=findings)


def _window(x: Described, weight: Described, given: Mapping[str, Any]) -> dict[str, Any]:
    axes, mode = len(x.shape) - 2, given.get("auto_pad", "NOTSET")
    stride, dilation = (given.get(key, [1] * axes) for key in ("strides", "dilations"))
    pads = given.get("pads", [0] * 2 * axes)
    pairs = list(zip(pads[:axes], pads[axes:], strict=True))
    if mode != "NOTSET":
        each_axis = zip(x.shape[2:], weight.shape[2:], dilation, stride, strict=True)
        pairs = [mode_pads(mode, n, d * (k - 1) + 1, s) for n, k, d, s in each_axis]
    padding = [pad for pair in pairs for pad in pair]
    window = {"stride": stride, "padding": padding, "dilation": dilation}
    return {"x": x, "weight": weight, **window, "groups": given.get("group", 1)}
