"""High-level math on each element. It is computed in float64 and rounded once, which the
vendor's polynomials are not: a device's last bits will differ."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_ops.ascendc.machine.faults import FaultKind
from npu_ops.ascendc.machine.layout import REPEAT
from npu_ops.ascendc.machine.serving import Request, UbTensor, served

Array = NDArray[Any]
_FLOATS = ("float16", "float32")


class _Function(NamedTuple):
    compute: Callable[..., Array]
    scratch: tuple[int, int] = (0, 0)  # times the input's bytes, for half and float, where known
    reserved: bool = False
    stated: int = 0  # times the same factor, the least scratch that the vendor states
    dtypes: tuple[str, ...] = _FLOATS


def _each(function: Callable[[float], float], otherwise: float) -> Callable[[Array], Array]:
    def total(value: float) -> float:
        try:
            return function(value)
        except (ValueError, OverflowError):
            return otherwise

    return lambda x: np.fromiter(map(total, x.tolist()), float, x.size)


_erf, _erfc = _each(math.erf, math.nan), _each(math.erfc, math.nan)


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _digamma(x: Array) -> Array:
    """By reflection below one half, a recurrence up past 10, and the asymptotic series."""
    z = np.where(x < 0.5, 1 - x, x)
    steps, far = sum(1 / (z + k) for k in range(10)), z + 10
    psi = np.log(far) - 1 / (2 * far) - np.polyval([1 / 252, -1 / 120, 1 / 12, 0], far**-2) - steps
    psi = np.where(x < 0.5, psi - np.pi / np.tan(np.pi * x), psi)
    return np.where((x < 0) & (x == np.floor(x)), np.nan, psi)


def _power(x: Array, y: Array) -> Array:
    if x.dtype.kind == "f":
        return np.asarray(np.power(x, y))
    return np.where((y < 0) & (abs(x) != 1), 0, np.power(x, abs(y)))


def _faster_gelu_v2(x: Array) -> Array:
    sign = (x + 1e-12) / abs(x + 1e-12)
    return np.asarray(
        x * (sign * (-0.1444 * (np.minimum(abs(0.7071 * x), 1.769) - 1.769) ** 2 + 0.5) + 0.5)
    )


def _gelu(x: Array) -> Array:
    return np.asarray(x * _sigmoid(1.5957691216057308 * (x + 0.044715 * x**3)))


_ONE = {
    "Tanh": _Function(np.tanh, (4, 1), stated=REPEAT),
    "Sin": _Function(np.sin, (8, 3)),
    "Cos": _Function(np.cos, (8, 3)),
    "Erf": _Function(_erf, (8, 3)),
    "Asin": _Function(np.arcsin, (6, 2)),
    "Atan": _Function(np.arctan, (12, 5)),
    "Sign": _Function(np.sign, (3, 3), reserved=True, stated=REPEAT),
    "Lgamma": _Function(_each(math.lgamma, math.inf), reserved=True),
    "Digamma": _Function(_digamma, reserved=True),
    "Erfc": _Function(_erfc),
    "Acos": _Function(np.arccos),
    "Tan": _Function(np.tan),
    "Sinh": _Function(np.sinh),
    "Cosh": _Function(np.cosh),
    "Asinh": _Function(np.arcsinh),
    "Acosh": _Function(np.arccosh),
    "Atanh": _Function(np.arctanh),
    "Log": _Function(np.log),
    "Log2": _Function(np.log2),
    "Log10": _Function(np.log10),
    "Floor": _Function(np.floor),
    "Ceil": _Function(np.ceil),
    "Round": _Function(np.rint),
    "Trunc": _Function(np.trunc),
    "Frac": _Function(lambda x: x - np.trunc(x)),
    "Sigmoid": _Function(_sigmoid),
    "Silu": _Function(lambda x: x * _sigmoid(x)),
    "Gelu": _Function(_gelu),
    "FasterGelu": _Function(lambda x: x * _sigmoid(1.702 * x)),
    "FasterGeluV2": _Function(_faster_gelu_v2),
}
_TWO = {
    "Power": _Function(_power, (14, 4), reserved=True, dtypes=(*_FLOATS, "int32")),
    "Fmod": _Function(np.fmod),
    "Xor": _Function(np.bitwise_xor, dtypes=("int16", "uint16")),
    "ClampMax": _Function(np.minimum),
    "ClampMin": _Function(np.maximum),
    "GeGLU": _Function(lambda x, y: x * _gelu(y)),
    "ReGlu": _Function(lambda x, y: x * np.maximum(y, 0), dtypes=(*_FLOATS, "bfloat16")),
}
_OWN = {
    "Swish": _Function(lambda x, beta: x * _sigmoid(beta * x)),
    "TaylorExp": _Function(np.exp),
}


def _warn_of_overlap(request: Request, target: UbTensor, source: UbTensor, count: int) -> None:
    if 0 < abs(target.address - source.address) < count * target.dtype.itemsize:
        figures = 0, target.address, source.address
        request.sight(FaultKind.PARTIAL_OVERLAP, *figures, buffer=request.buffer_of(target))


def _apply(request: Request) -> None:
    """The operands are the result, the sources and the scratch. An absent source is the scalar."""
    function, target = (_ONE | _TWO | _OWN)[request.name], request.tensor(0)
    count, width = request.args[0] & 0xFFFFFFFF, target.dtype.itemsize
    request.emit(elements=count, element_bytes=width)
    if not count:
        return
    if target.dtype.name not in function.dtypes:
        code = int(request.call["operands"][0]["type"])
        raise request.halt(FaultKind.UNSUPPORTED_TYPE, int(request.state["op"]), code)
    factor = function.scratch[width > 2]
    least = 32 * width * factor  # below it, the piece that the call works on is empty
    request.use_scratch(3, least, max(least, function.stated * factor), factor * count * width)
    if function.reserved:
        request.use_reserved()
    sources, tags = [], np.zeros(1, np.uint16)
    for number in (1,) if request.name in (*_ONE, "TaylorExp") else (1, 2):
        if request.has(number):
            source = request.tensor(number).view(target.dtype)
            values, own_tags = request.read(source, count)
            tags = np.maximum(tags, own_tags)
            _warn_of_overlap(request, target, source, count)
        else:
            values = np.array([request.scalar(target.dtype)])
        sources.append(values if target.dtype.kind in "iu" else values.astype(np.float64))
    with np.errstate(all="ignore"):
        results = function.compute(*sources)
    request.write(target, np.broadcast_to(results, count), tags)


served(*_ONE, work="exp", shape="function")(_apply)
served(*_TWO, work="exp", shape="function_of_two")(_apply)
served(*_OWN, work="exp")(_apply)
