"""One pad as CANN, PyTorch, NumPy and ONNX write it. Text is parsed, never run."""

import ast
import re
from collections.abc import Callable, Sequence
from math import isfinite
from typing import Any, NamedTuple

from npu_ops.core.case import integer, integers, number
from npu_ops.core.errors import CaseError
from npu_ops.core.words import count, unknown
from npu_ops.ops.pad.aclnn import listed_axes
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.geometry import Axis, paddings_of

MAX_CHARACTERS = 2000
MODE_NAMES = {  # each library's name for our modes
    "PyTorch": {
        "constant": "constant",
        "edge": "replicate",
        "reflect": "reflect",
        "circular": "circular",
    },
    "NumPy": {
        "constant": "constant",
        "edge": "edge",
        "reflect": "reflect",
        "symmetric": "symmetric",
        "circular": "wrap",
    },
    "ONNX": {"constant": "constant", "edge": "edge", "reflect": "reflect", "circular": "wrap"},
}
ORDERS = {
    "CANN": "First axis first: (before, after) pairs; with paddings_contiguous=False, as in ONNX.",
    "PyTorch": "Last axis first, in (before, after) pairs. Enters the stack at aclnn.",
    "NumPy": "First axis first, a (before, after) pair for each axis. A crop is a slice.",
    "ONNX": "All the befores, then all the afters, first axis first.",
}
_LAYERS = {
    "zero": "constant",
    "constant": "constant",
    "replication": "edge",
    "reflection": "reflect",
    "circular": "circular",
}
_MODULES = dict.fromkeys(("np", "numpy", "jnp", "cupy"), "NumPy")
_MODULES |= dict.fromkeys(("F", "functional", "nn", "torch"), "PyTorch")
_NUMPY_WORDS = {"pad_width", "constant_values", "edge", "symmetric", "wrap"}
_NAMES = {"inf": float("inf"), "nan": float("nan"), "true": True, "false": False}
_PARAMETERS = {
    "CANN": ("paddings", "mode", "paddings_contiguous", "constant_values"),
    "PyTorch": ("pad", "mode", "value"),
    "NumPy": ("pad_width", "mode", "constant_values"),
    "ONNX": ("pads", "constant_value", "axes", "mode"),
}

Changes = dict[str, Any]


class Spelling(NamedTuple):
    text: str  # empty where the library has no such pad
    caveat: str = ""


def spell(case: PadCase, library: str) -> Spelling:
    """The case in a library's words. It must have two pads for each axis."""
    axes = case.axes
    mode = case.mode if library == "CANN" else MODE_NAMES[library].get(case.mode)
    if mode is None:
        return Spelling("", f"{library} has no such mode.")
    value = repr(case.value) if isfinite(case.value) else f"float('{case.value}')"

    def options(value_name: str) -> str:
        given = f", {value_name}={value}" if mode == "constant" and value != "0" else ""
        return f", mode={mode!r}{given}"

    if library == "CANN":
        layout = "" if case.paddings_contiguous else ", paddings_contiguous=False"
        return Spelling(f"PadV3(x, {list(case.pads)}{options('constant_values')}{layout})")
    if library == "PyTorch":
        listed = axes[::-1][: max(listed_axes(axes, case.mode), 1)]
        fits = mode == "constant" or len(listed) <= min(len(axes) - 1, 3)
        caveat = "" if fits else "PyTorch refuses this: it pads 1 to 3 last axes, never the first."
        return Spelling(f"F.pad(x, {paddings_of(listed)}{options('value')})", caveat)
    if library == "NumPy":
        widths = tuple((max(before, 0), max(after, 0)) for _, before, after in axes)
        inner, outer = (_crop(axes), "") if mode == "wrap" else ("", _crop(axes))
        return Spelling(f"np.pad(x{inner}, {widths}{options('constant_values')}){outer}")
    caveat = "The graph compiler picks the engine for a model, not the rules shown here."
    if mode == "wrap":
        caveat = "wrap needs opset 19, which the vendor's plugin does not register."
    pads = list(paddings_of(axes, contiguous=False))
    return Spelling(f"Pad(x, pads={pads}{options('constant_value')})", caveat)


def _crop(axes: Sequence[Axis]) -> str:
    parts = [f"{max(-before, 0) or ''}:{min(after, 0) or ''}" for _, before, after in axes]
    return f"[{', '.join(parts)}]" if set(parts) - {":"} else ""


def library_of(text: str) -> str | None:
    """The library whose call this is, or None for what is no call, such as a list of pads.

    A `pad` with no known module is PyTorch's, unless only NumPy would take its arguments.
    """
    if not re.search(r"[^\W\d]\w*\s*\(", text):
        return None
    node = _expression(text)
    while isinstance(node, ast.Subscript):
        node = node.value
    if not isinstance(node, ast.Call):
        return None
    name, module = _name(node.func), _name(getattr(node.func, "value", node))
    if name in ("list", "tuple", "array", "tensor", "Size"):
        return None
    if library := _MODULES.get(module) or {"PadV3": "CANN", "Pad": "ONNX"}.get(name):
        return library
    if name != "pad":
        return "PyTorch"
    values = [*node.args[1:], *(keyword.value for keyword in node.keywords)]
    words: set[object] = {keyword.arg for keyword in node.keywords}
    words |= {value.value for value in values if isinstance(value, ast.Constant)}
    widths = _literal(node.args[1]) if node.args[1:] else []
    flat = isinstance(widths, list) and not any(isinstance(width, list) for width in widths)
    return "PyTorch" if flat and not words & _NUMPY_WORDS else "NumPy"


def read(text: str, library: str, rank: int) -> Changes:
    """The keys of a case that a call in this library's words sets. A bare list is a call too."""
    node = _expression(text)
    crops: list[tuple[str, ast.expr]] = []
    if library == "NumPy" and isinstance(node, ast.Subscript):
        crops.append(("after", node.slice))
        node = node.value
    if library == "PyTorch" and (layer := _layer(node, rank)):
        return layer
    names = _PARAMETERS[library]
    given = (
        {names[0]: _literal(node)} if not isinstance(node, ast.Call) else _arguments(node, names)
    )
    if names[0] not in given:
        raise CaseError(f"the call gives no {names[0]}")
    if isinstance(node, ast.Call) and node.args and isinstance(node.args[0], ast.Subscript):
        crops += [("before", node.args[0].slice)] if library == "NumPy" else []
    changes = _READERS[library](given, rank)
    for when, index in crops:
        _apply_crop(changes, when, index, rank)
    return changes


def read_number(text: str) -> float:
    try:
        return number(_literal(_expression(text)))
    except CaseError:
        raise CaseError("type one number, such as 0, -1.5 or -inf") from None


def _expression(text: str) -> ast.expr:
    if len(text) > MAX_CHARACTERS:
        raise CaseError(f"a call is at most {MAX_CHARACTERS} characters")
    try:
        (statement,) = ast.parse(text.strip()).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise CaseError("expected one call, with its brackets and quotes closed") from None
    if not isinstance(statement, ast.Expr | ast.Assign):
        raise CaseError("expected one call")
    return statement.value


def _name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _literal(node: ast.expr, depth: int = 4) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.List(items) | ast.Tuple(items) if depth:
            return [_literal(item, depth - 1) for item in items]
        case ast.UnaryOp(ast.USub(), operand) if depth:
            return -number(_literal(operand, depth - 1))
        case ast.Call(ast.Name("float"), [ast.Constant(str(word))]) if word.lstrip("+-") in (
            "inf",
            "nan",
        ):
            return float(word)
        case _ if _name(node) in _NAMES:
            return _NAMES[_name(node)]
    raise CaseError(
        f"write {_name(node) or 'the expression'} as plain numbers; nothing is run here"
    )


def _arguments(call: ast.Call, names: Sequence[str]) -> dict[str, Any]:
    """The arguments by name, without the tensor: whatever comes first and is no literal."""
    has_tensor = call.args and not isinstance(
        call.args[0], ast.List | ast.Tuple | ast.Constant | ast.UnaryOp
    )
    positional = call.args[1:] if has_tensor else call.args
    if len(positional) > len(names):
        raise CaseError(f"too many arguments: after the tensor come {', '.join(names)}")
    given = dict(zip(names, map(_literal, positional), strict=False))
    for keyword in call.keywords:
        if keyword.arg and keyword.arg in names:
            given[keyword.arg] = _literal(keyword.value)
        elif keyword.arg not in ("x", "input", "array", "data"):
            raise CaseError(unknown("argument", keyword.arg, names))
    return {name: value for name, value in given.items() if value is not None}


def _changes(
    pads: Sequence[int], mode: str, value: Any, pairs: bool = True, entry: str = "operator"
) -> Changes:
    return {
        "paddings": list(pads),
        "mode": mode,
        "value": number(value),
        "paddings_contiguous": pairs,
        "entry": entry,
    }


def _mode(library: str, given: dict[str, Any]) -> str:
    ours = {theirs: mode for mode, theirs in MODE_NAMES[library].items()}
    name = given.get("mode", "constant")
    if not isinstance(name, str) or name not in ours:
        raise CaseError(unknown(f"{library} mode", name, ours))
    return ours[name]


def _two_each(pads: Sequence[int], axes: int) -> Sequence[int]:
    if len(pads) != 2 * axes:
        raise CaseError(f"expected {2 * axes} pads, two for each axis, but got {len(pads)}")
    return pads


def _cann(given: dict[str, Any], rank: int) -> Changes:
    mode, pairs = given.get("mode", "constant"), given.get("paddings_contiguous", True)
    if not isinstance(mode, str) or not isinstance(pairs, bool):
        raise CaseError("mode is a string, and paddings_contiguous is True or False")
    pads = given["paddings"]
    if isinstance(pads, list) and all(isinstance(row, list) for row in pads):
        pads = [pad for row in pads for pad in row]
    return _changes(_two_each(integers(pads), rank), mode, given.get("constant_values", 0), pairs)


def _from_last_axis(pads: Sequence[int], rank: int) -> list[int]:
    if len(pads) % 2 or len(pads) > 2 * rank:
        raise CaseError(f"expected an even number of pads, at most {2 * rank}, but got {len(pads)}")
    pairs = [pads[at : at + 2] for at in range(0, len(pads), 2)]
    return [0] * (2 * rank - len(pads)) + [pad for pair in pairs[::-1] for pad in pair]


def _pytorch(given: dict[str, Any], rank: int) -> Changes:
    pads = _from_last_axis(integers(given["pad"]), rank)
    return _changes(pads, _mode("PyTorch", given), given.get("value", 0), entry="aclnn")


def _layer(node: ast.expr, rank: int) -> Changes | None:
    """A module such as nn.ReflectionPad2d(1), called or not, or ATen's reflection_pad2d(x, ...)."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Call):
        node = node.func
    if not isinstance(node, ast.Call):
        return None
    name = _name(node.func).replace("_", "").lower()
    found = re.fullmatch(f"({'|'.join(_LAYERS)})pad([123n])d", name)
    if not found:
        return None
    given = _arguments(node, ("padding", "value"))
    pads = given.get("padding")
    if found[2] != "n":
        axes = int(found[2])
        pads = _two_each(pads, axes) if isinstance(pads, list) else [integer(pads)] * 2 * axes
    pads = _from_last_axis(integers(pads), rank)
    return _changes(pads, _LAYERS[found[1]], given.get("value", 0), entry="aclnn")


def _numpy(given: dict[str, Any], rank: int) -> Changes:
    """pad_width broadcasts to one pair an axis, as NumPy has it."""
    width = given["pad_width"]
    nested = isinstance(width, list) and all(isinstance(row, list) for row in width)
    rows = width if nested else [width if isinstance(width, list) else [width]]
    if len(rows) not in (1, rank) or any(len(row) not in (1, 2) for row in rows):
        raise CaseError(f"expected one number, one pair, or {count(rank, 'pair')}")
    rows = rows * rank if len(rows) == 1 else rows
    pads = integers([pad for row in rows for pad in (row[0], row[-1])])
    if min(pads, default=0) < 0:
        raise CaseError("NumPy has no negative pad; crop with a slice, as in np.pad(x, 1)[2:]")
    return _changes(pads, _mode("NumPy", given), given.get("constant_values", 0))


def _apply_crop(changes: Changes, when: str, index: ast.expr, rank: int) -> None:
    """Fold a slice of the input (`when` is "before") or of the result into the pads."""
    parts = index.elts if isinstance(index, ast.Tuple) else [index]
    dots = [isinstance(part, ast.Constant) and part.value is ... for part in parts]
    if any(dots):
        at = dots.index(True)
        parts = [*parts[:at], *[ast.Slice()] * (rank - len(parts) + 1), *parts[at + 1 :]]
    pads, mode = changes["paddings"], changes["mode"]
    for axis, part in enumerate(parts):
        if axis >= rank or not isinstance(part, ast.Slice) or part.step:
            raise CaseError(f"a crop is up to {count(rank, 'slice')} such as 1:-2")
        low, high = (integer(_literal(end)) if end else 0 for end in (part.lower, part.upper))
        if low < 0 or (part.upper and high >= 0):
            raise CaseError("a crop counts from its own end of the axis, as in 1:-2")
        if (low and pads[2 * axis]) or (high and pads[2 * axis + 1]):
            raise CaseError(f"one end of axis {axis} is both padded and cropped; give only one")
        mixed = (low or high) and max(pads[2 * axis : 2 * axis + 2]) > 0
        if (
            mixed
            and mode not in ("constant", "edge")
            and (mode == "circular") != (when == "before")
        ):
            if mode == "circular":
                raise CaseError("PadV3 crops before it pads in this mode; move the slice")
            raise CaseError("PadV3 crops after it pads in this mode; move the slice")
        pads[2 * axis] -= low
        pads[2 * axis + 1] += high


def _onnx(given: dict[str, Any], rank: int) -> Changes:
    axes = integers(given.get("axes", range(rank)))
    if not all(-rank <= axis < rank for axis in axes) or len({a % rank for a in axes}) < len(axes):
        raise CaseError(f"axes are different numbers from {-rank} to {rank - 1}")
    listed, pads = _two_each(integers(given["pads"]), len(axes)), [0] * (2 * rank)
    for at, axis in enumerate(axes):
        pads[axis % rank], pads[rank + axis % rank] = listed[at], listed[len(axes) + at]
    return _changes(pads, _mode("ONNX", given), given.get("constant_value", 0), pairs=False)


_READERS: dict[str, Callable[[dict[str, Any], int], Changes]] = {
    "CANN": _cann,
    "PyTorch": _pytorch,
    "NumPy": _numpy,
    "ONNX": _onnx,
}
LIBRARIES = tuple(_READERS)
