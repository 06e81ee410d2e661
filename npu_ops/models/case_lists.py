"""The vendor's lists of test cases: atk's JSON and ttk's CSV."""

import ast
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from npu_ops.core.chips import CHIPS
from npu_ops.core.dtypes import dtype_name
from npu_ops.core.errors import CaseError
from npu_ops.files.typed import bare_name, expression
from npu_ops.models import calls
from npu_ops.models.calls import Described, ModelCall, Rebuilt, Unmodelled
from npu_ops.models.headers import Header
from npu_ops.models.launches import pool_keys
from npu_ops.models.reports import ModelReport
from npu_ops.models.tables import read_table
from npu_ops.models.torch_calls import from_function

_TTK_COLUMNS = (
    "testcase_name op_name api_name attributes input_shapes input_ori_shapes input_dtypes "
    "output_shapes output_ori_shapes output_dtypes tensor_view_shapes tensor_dtypes "
    "output_tensor_indexes is_enabled"
)
_PADS = ("pad", "pad_v2", "pad_v3", "mirror_pad", "circular_pad")
_CONVOLUTIONS = {  # each one's inputs after x and the weight
    "conv3dv2": ("bias", "scale"),
    "quant_conv3d": ("scale", "bias"),
    "extend_conv2d": ("bias", "", "scale"),
}
_AS_FUNCTIONS = {"real_div": "div", "reduce_max": "amax"}


def read_atk(name: str, entries: Sequence[Any]) -> ModelReport:
    found = []
    for at, entry in enumerate(entries):
        if not isinstance(entry, dict) or not isinstance(entry.get("inputs"), list):
            raise CaseError(f"entry {at + 1} is no atk case: it has no list of inputs")
        function = str(entry.get("aclnn_name") or entry.get("name")).rpartition(".")[2]
        arguments = [_atk_value(each) for each in entry["inputs"]]
        shapes = calls.shapes_text(arguments)
        call = ModelCall(name=f"{function} {entry.get('id', at)}", kernel=function, shapes=shapes)
        found.append(calls.with_case(call, calls.attempt(from_function, function, arguments, {})))
    return ModelReport(kind="atk", name=name, calls=calls.counted(found))


def _atk_value(item: Any, depth: int = 2) -> Any:
    if isinstance(item, list) and depth:
        return [_atk_value(each, depth - 1) for each in item]
    if not isinstance(item, dict):
        return None
    if not str(item.get("type")).startswith("tensor"):
        value = item.get("range_values")
        return value[0] if isinstance(value, list) and len(value) == 1 else value
    shape = item.get("shape")
    return Described(tuple(shape), str(item.get("dtype"))) if isinstance(shape, list) else None


def read_ttk(name: str, source: Path | bytes, header: Header) -> ModelReport:
    wanted = {key: [bare_name(key)] for key in _TTK_COLUMNS.split()}
    table = read_table(source, header, wanted)
    columns, found = {key: table.texts(key) for key in wanted}, []
    for at in range(table.rows):
        row = {key: column.values[column.codes[at]] for key, column in columns.items()}
        kernel = row["op_name"] or row["api_name"].rpartition(".")[2]
        if not kernel or row["testcase_name"] == "testcase_name":
            continue
        inputs, outputs = _ttk_tensors(row)
        call = ModelCall(
            name=row["testcase_name"],
            kernel=kernel,
            shapes=calls.shapes_text(inputs),
            output_shape=outputs[0].shape if outputs else None,
        )
        found.append(calls.with_case(call, calls.attempt(_ttk_case, kernel, row, inputs, outputs)))
    if not found:
        raise CaseError("no row of the list has an op_name or an api_name")
    older = isinstance(source, Path) and bool({"arch22", "arch32"} & set(source.parts))
    soc = calls.DEFAULT_CHIP if older else CHIPS["Ascend950"]
    return ModelReport(kind="ttk", name=name, soc=soc, calls=calls.counted(found))


class _Floats(ast.NodeTransformer):
    """`nan`, `inf` and `float('inf')` as the constants that they stand for."""

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(float(node.id) if node.id in ("nan", "inf") else node.id)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return ast.Constant(float(ast.literal_eval(node.args[0])))


def _literal(cell: str) -> Any:
    """None for a cell that is empty or no literal."""
    try:
        return (tree := expression(cell[: 2**16])) and ast.literal_eval(_Floats().visit(tree))
    except (ValueError, TypeError, IndexError, RecursionError, MemoryError):
        return None


def _described(shapes: str, dtypes: str) -> list[Described | None]:
    listed, kinds = _literal(shapes), _literal(dtypes)
    kinds = [kinds] if isinstance(kinds, str) else kinds
    if not (isinstance(listed, list | tuple) and isinstance(kinds, list | tuple) and kinds):
        return []
    return [  # the last dtype serves all further tensors
        Described(tuple(shape), str(kinds[min(at, len(kinds) - 1)]))
        if isinstance(shape, list | tuple) and all(type(extent) is int for extent in shape)
        else None
        for at, shape in enumerate(listed)
    ]


def _ttk_tensors(row: Mapping[str, str]) -> tuple[list[Described | None], list[Described]]:
    if row["op_name"]:
        inputs, outputs = (
            _described(row[f"{side}_shapes"] or row[f"{side}_ori_shapes"], row[f"{side}_dtypes"])
            for side in ("input", "output")
        )
    else:
        tensors = _described(row["tensor_view_shapes"], row["tensor_dtypes"])
        places = _literal(row["output_tensor_indexes"])
        places = places if isinstance(places, list | tuple) else [places]
        if places == [None] and row["api_name"].startswith("aclnn"):
            places = [-1]
        is_output = [at in places or at - len(tensors) in places for at in range(len(tensors))]
        inputs = [each for each, out in zip(tensors, is_output, strict=True) if not out]
        outputs = [each for each, out in zip(tensors, is_output, strict=True) if out]
    return inputs, [each for each in outputs if each]


def _ttk_case(
    kernel: str, row: Mapping[str, str], inputs: list[Any], outputs: list[Described]
) -> Rebuilt:
    attributes = _literal(row["attributes"] or "{}")
    if row["is_enabled"].lower() == "false":
        raise Unmodelled("The list has it switched off.")
    if not row["op_name"]:
        return from_function(kernel, inputs, attributes, outputs)
    if kernel in _PADS:
        return _pad(kernel, inputs[0], attributes)
    if kernel in _CONVOLUTIONS:
        return _convolution(kernel, inputs, attributes, outputs[0])
    if kernel == "adaptive_max_pool3d":
        return Rebuilt(pool_keys(inputs[0], outputs[0].shape[-3:]))
    plain = {"base": -1, "scale": 1, "shift": 0}
    if kernel == "exp" and any(attributes.get(key, plain[key]) != plain[key] for key in plain):
        raise Unmodelled("We model Exp with no base, scale or shift.")
    if kernel.startswith("reduce_"):
        inputs = [inputs[0], attributes["axes"]]
    return from_function(_AS_FUNCTIONS.get(kernel, kernel), inputs, attributes)


def _pad(kernel: str, x: Described, attributes: Mapping[str, Any]) -> Rebuilt:
    nested = (each if isinstance(each, list | tuple) else [each] for each in attributes["paddings"])
    value = attributes.get("constant_values")
    mode = attributes.get("mode", "circular" if kernel == "circular_pad" else "constant")
    keys = {
        "op": "pad",
        "x": x,
        "paddings": [pad for each in nested for pad in each],
        "mode": mode.lower(),
        "paddings_contiguous": bool(attributes.get("paddings_contiguous", True)),
        "value": value[0] if isinstance(value, list | tuple) else value,
    }
    return Rebuilt(keys)


def _convolution(
    kernel: str, inputs: Sequence[Any], attributes: Mapping[str, Any], y: Described
) -> Rebuilt:
    if attributes.get("data_format", "NC")[:2] != "NC" or attributes.get("dual_output"):
        raise Unmodelled("We model convolutions with channels first and one output.")
    keys = {
        "op": "conv3d" if kernel == "conv3dv2" else "quant_conv",
        "entry": "operator",
        **dict(zip(("x", "weight", *_CONVOLUTIONS[kernel]), inputs, strict=False)),
        "stride": list(attributes["strides"][2:]),
        "padding": list(attributes.get("pads", ())) or None,
        "dilation": list(attributes.get("dilations", ())[2:]) or None,
        **{key: attributes.get(key) for key in ("groups", "pad_mode")},
    }
    keys.pop("", None)
    if kernel != "conv3dv2":
        keys |= {key: attributes.get(key) for key in ("offset_x", "round_mode", "enable_relu0")}
    return Rebuilt(keys | ({"out_dtype": dtype_name(y.dtype)} if keys.get("scale") else {}))
