"""What an ONNX graph tells without being run: its tensors' shapes, and its small constants."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import (
    GraphProto,
    NodeProto,
    TensorProto,
    TypeProto,
    external_data_helper,
    helper,
    numpy_helper,
)
from onnx.reference import ReferenceEvaluator

from npu_ops.core.errors import CaseError
from npu_ops.core.words import unknown
from npu_ops.files.stored import mapped
from npu_ops.models.calls import Described, Unmodelled

MAX_CONSTANT_ELEMENTS = 2**14  # anything larger is a weight, whose values no plan needs
MAX_FOLDED_ELEMENTS = 64  # enough for any list of extents or pads
# Before these opsets, inference counts a window that starts in the padding. No runtime makes it.
_LEAST_OPSETS = {"MaxPool": 22, "AveragePool": 22}
# What exporters compute extents and pads with. None takes longer than its tensors are large.
_FOLDED = {
    *("Constant", "ConstantOfShape", "Range", "Shape", "Size", "Identity", "Cast", "CastLike"),
    *("Concat", "Expand", "Gather", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"),
    *("Add", "Sub", "Mul", "Div", "Mod", "Neg", "Abs", "Min", "Max", "Floor", "Ceil", "Clip"),
    *("Equal", "Less", "Greater", "Not", "And", "Or", "Where", "ReduceProd"),
}
_ONNX_ERRORS = (
    onnx.checker.ValidationError,
    onnx.defs.SchemaError,
    onnx.shape_inference.InferenceError,
    RuntimeError,
    ValueError,
)


@dataclass
class Graph:
    """The names that one graph or subgraph sees."""

    opsets: Mapping[str, int]
    guessed: set[str]  # tensors whose shape rests on a default
    types: MutableMapping[str, TypeProto] = field(default_factory=dict)
    tensors: MutableMapping[str, Described] = field(default_factory=dict)  # those of known shape
    constants: MutableMapping[str, TensorProto] = field(default_factory=dict)
    makers: MutableMapping[str, NodeProto] = field(default_factory=dict)

    def inner(self) -> "Graph":
        tables: Any = self.types, self.tensors, self.constants, self.makers
        return Graph(self.opsets, self.guessed, *(ChainMap({}, each) for each in tables))

    def tensor(self, name: str) -> Described:
        if name not in self.tensors:
            raise Unmodelled(f"The shape of {name!r:.80} cannot be inferred.")
        return self.tensors[name]

    def constant(self, node: NodeProto, at: int, default: Any = None) -> Any:
        if not (name := input_name(node, at)):
            return default
        if name not in self.constants:
            raise Unmodelled(f"Its input {name!r:.80} is computed, so we do not know its value.")
        return numpy_helper.to_array(self.constants[name]).ravel().tolist()

    def learn(self, name: str, kind: TypeProto) -> None:
        self.types[name] = kind
        if (shape := _shape(kind)) is not None:
            self.tensors[name] = Described(shape, _dtype(kind.tensor_type.elem_type))

    def learn_constant(self, name: str, tensor: TensorProto) -> None:
        self.learn(name, helper.make_tensor_type_proto(tensor.data_type, tensor.dims))
        if not tensor.data_location and prod(tensor.dims) <= MAX_CONSTANT_ELEMENTS:
            self.constants[name] = tensor


Placed = tuple[NodeProto, Graph]


def input_name(node: NodeProto, at: int) -> str:
    return node.input[at] if at < len(node.input) else ""


def op_type(node: NodeProto) -> str:
    """Empty for an operator that is not ONNX's own."""
    return node.op_type if node.domain in ("", "ai.onnx") else ""


def read_nodes(
    source: Path | bytes, sizes: Mapping[str, int]
) -> tuple[list[Placed], dict[str, int]]:
    """The nodes that compute, and the inputs' named extents, which are 1 unless in `sizes`."""
    try:
        model = onnx.ModelProto.FromString(mapped(source).data)
    except DecodeError:
        raise CaseError("the ONNX model is cut short or damaged") from None
    if not model.graph.node:
        raise CaseError("it holds no ONNX graph")
    _keep_constants(model.graph, source.parent if isinstance(source, Path) else None)
    symbols, guessed = _fix_extents(model.graph, sizes)
    try:
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    except _ONNX_ERRORS as error:
        raise CaseError(f"the model is not valid ONNX: {error!s:.300}") from None
    graph = Graph({each.domain: each.version for each in model.opset_import}, guessed)
    return list(_nodes(model.graph, graph)), symbols


def _keep_constants(graph: GraphProto, folder: Path | None) -> None:
    """Drop the weights, which inference would copy, and fetch small tensors that lie outside."""
    for tensor in graph.initializer:
        if prod(tensor.dims) > MAX_CONSTANT_ELEMENTS:
            tensor.ClearField("raw_data")
            tensor.data_location = TensorProto.EXTERNAL
        elif folder and external_data_helper.uses_external_data(tensor):
            with suppress(*_ONNX_ERRORS, OSError):  # it keeps within the folder
                external_data_helper.load_external_data_for_tensor(tensor, str(folder))
                tensor.data_location = TensorProto.DEFAULT


def _fix_extents(graph: GraphProto, sizes: Mapping[str, int]) -> tuple[dict[str, int], set[str]]:
    weights = {tensor.name for tensor in graph.initializer}
    symbols, guessed = {}, set()
    for value in graph.input:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            if value.name not in weights and (not dim.HasField("dim_value") or dim.dim_value < 0):
                symbol = str(dim.dim_param) or f"{value.name}.{axis}"
                dim.dim_value = symbols[symbol] = sizes.get(symbol, 1)
                guessed |= set() if symbol in sizes else {value.name}
    for symbol in sizes.keys() - symbols.keys():
        raise CaseError(unknown("extent", symbol, symbols) if symbols else "it names no extent")
    if symbols:  # what the exporter inferred may hold the sizes that it traced with
        del graph.value_info[:]
        for value in graph.output:
            value.type.tensor_type.ClearField("shape")
    return symbols, guessed


@lru_cache(64)
def _dtype(code: int) -> str:
    with suppress(KeyError):
        return str(helper.tensor_dtype_to_np_dtype(code).name)
    return f"type {code}"


def _shape(kind: TypeProto) -> tuple[int, ...] | None:
    """None unless every extent is known."""
    tensor = kind.tensor_type
    shape = tuple(dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim)
    return shape if tensor.HasField("shape") and min(shape, default=0) >= 0 else None


def _nodes(proto: GraphProto, graph: Graph) -> Iterator[Placed]:
    """The nodes that do not fold into constants. `graph` learns their tensors on the way."""
    for value in (*proto.input, *proto.value_info, *proto.output):
        graph.learn(value.name, value.type)
    for tensor in proto.initializer:
        graph.learn_constant(tensor.name, tensor)
    for node in (node for node in proto.node if node.output):
        if bytes in map(type, (node.name, node.op_type, node.domain, *node.output)):
            raise CaseError("the ONNX model is damaged: a node has a name that is not UTF-8")
        graph.makers.update(dict.fromkeys(node.output, node))
        if graph.guessed.intersection(node.input):
            graph.guessed.update(node.output)
        if (value := _folded(node, graph)) is not None:
            graph.learn_constant(node.output[0], value)
            continue
        if op_type(node) == "If":
            yield from _branches(node, graph)
            continue
        for name, kind in _inferred(node, graph).items():
            if name not in graph.tensors or _shape(kind) is not None:
                graph.learn(name, kind)
        yield node, graph
        for attribute in node.attribute:
            yield from _nodes(attribute.g, graph.inner()) if attribute.HasField("g") else ()


def _branches(node: NodeProto, graph: Graph) -> Iterator[Placed]:
    """The nodes of an If's branches that can run. Its outputs are what those agree on."""
    branches = [each for each in node.attribute if each.HasField("g")]
    if (condition := graph.constants.get(input_name(node, 0))) is None:
        yield node, graph
    else:
        with suppress(*_ONNX_ERRORS, TypeError, LookupError):
            taken = "then_branch" if numpy_helper.to_array(condition).item() else "else_branch"
            branches = [each for each in branches if each.name == taken]
    results = []
    for branch in branches:
        yield from _nodes(branch.g, inner := graph.inner())
        results.append([(value.name, inner) for value in branch.g.output])
    for name, ((first, inner), *others) in zip(
        node.output, zip(*results, strict=False), strict=False
    ):
        tensor = inner.tensors.get(first)
        if tensor and all(scope.tensors.get(other) == tensor for other, scope in others):
            graph.learn(name, inner.types[first])
        if first in inner.constants and not others:
            graph.constants[name] = inner.constants[first]
        if first in graph.guessed:
            graph.guessed.add(name)


def _inferred(node: NodeProto, graph: Graph) -> dict[str, TypeProto]:
    """A node's outputs, from what is known by now. ONNX's own pass folds too few constants."""
    with suppress(*_ONNX_ERRORS, KeyError):
        opset = max(graph.opsets[node.domain], _LEAST_OPSETS.get(op_type(node), 0))
        schema = onnx.defs.get_schema(node.op_type, opset, node.domain)
        types = {name: graph.types[name] for name in node.input if name}
        values = {name: graph.constants[name] for name in types if name in graph.constants}
        if node.op_type == "Resize":
            values = {name: _nudged(value) for name, value in values.items()}
        return dict(onnx.shape_inference.infer_node_outputs(schema, node, types, values))
    return {}


def _nudged(scales: TensorProto) -> TensorProto:
    """Runtimes scale 10 by 0.7 to 7. Inference gives 6, as the float32 is a little less."""
    if scales.data_type != TensorProto.FLOAT:
        return scales
    return numpy_helper.from_array(np.nextafter(numpy_helper.to_array(scales), np.float32("inf")))


def _folded(node: NodeProto, graph: Graph) -> TensorProto | None:
    """The value of a node that needs only constants or a shape, as the graph compiler folds it."""
    kind, names = op_type(node), [name for name in node.input if name]
    if kind == "Constant" and node.attribute and node.attribute[0].HasField("t"):
        return node.attribute[0].t
    known = graph.tensors if kind in ("Shape", "Size") else graph.constants
    if kind not in _FOLDED or not all(name in known for name in names):
        return None
    # The shapes that the file states may be untrue, so this one is always inferred.
    shape = _shape(_inferred(node, graph).get(node.output[0], TypeProto()))
    if shape is None or prod(shape) > MAX_FOLDED_ELEMENTS:
        return None
    with suppress(*_ONNX_ERRORS, TypeError, LookupError, ArithmeticError), np.errstate(all="raise"):
        inputs = {
            name: np.broadcast_to(False, graph.tensors[name].shape)
            if known is graph.tensors
            else numpy_helper.to_array(graph.constants[name])
            for name in names
        }
        alone = ReferenceEvaluator(helper.make_graph([node], "", [], []), dict(graph.opsets))
        return numpy_helper.from_array(np.asarray(alone.run(node.output[:1], inputs)[0]))
    return None
