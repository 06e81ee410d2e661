"""High-level math on each element. It is computed in float64 and rounded once, which the
vendor's polynomials are not: a device's last bits will differ."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from npu_ops.ascendc.machine.faults import FaultKind
from npu_ops.ascendc.machine.layout import REPEAT, UB_BYTES
from npu_ops.ascendc.machine.serving import SCRATCH, Call, UbTensor, served
from npu_ops.ascendc.machine.tagged import Tagged, highest_tags
from npu_ops.ascendc.machine.types import name_of
from npu_ops.core.arrays import Array
from npu_ops.cpu.jit import compiled

_FLOATS = ("float16", "float32")


class _Function(NamedTuple):
    compute: Callable[..., Array]
    scratch: tuple[int, int] = (0, 0)  # times the input's bytes, for half and float, where known
    reserved: bool = False
    stated: int = 0  # times the same factor, the least scratch that the vendor states
    dtypes: tuple[str, ...] = _FLOATS


@compiled
def _special(x: Array, which: int) -> Array:
    """erf, erfc or lgamma, which numpy lacks."""
    y = np.empty(len(x))
    for at, value in enumerate(x):
        y[at] = math.lgamma(value) if which == 2 else math.erfc(value) if which else math.erf(value)
    return y


_erf, _erfc, _lgamma = (partial(_special, which=which) for which in range(3))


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
        return np.asarray(x * x if (y == 2).all() else np.power(x, y))  # slow where x < 0
    return np.where((y < 0) & (abs(x) != 1), 0, np.power(x, abs(y)))


def _faster_gelu_v2(x: Array) -> Array:
    sign = (x + 1e-12) / abs(x + 1e-12)
    return np.asarray(
        x * (sign * (-0.1444 * (np.minimum(abs(0.7071 * x), 1.769) - 1.769) ** 2 + 0.5) + 0.5)
    )


def _gelu(x: Array) -> Array:
    return np.asarray(x * _sigmoid(1.5957691216057308 * (x + 0.044715 * (x * x * x))))


_ONE = {
    "Tanh": _Function(np.tanh, (4, 1), stated=REPEAT),
    "Sin": _Function(np.sin, (8, 3)),
    "Cos": _Function(np.cos, (8, 3)),
    "Erf": _Function(_erf, (8, 3)),
    "Asin": _Function(np.arcsin, (6, 2)),
    "Atan": _Function(np.arctan, (12, 5)),
    "Sign": _Function(np.sign, (3, 3), reserved=True, stated=REPEAT),
    "Lgamma": _Function(_lgamma, reserved=True),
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
_FUNCTIONS = _ONE | _TWO | _OWN


def _warn_of_overlap(call: Call, target: UbTensor, source: UbTensor, count: int) -> None:
    if 0 < abs(target.address - source.address) < count * target.dtype.itemsize:
        figures = 0, target.address, source.address
        call.sight(FaultKind.PARTIAL_OVERLAP, *figures, buffer=call.buffer_of(target))


def _apply(call: Call) -> None:
    """The operands are the result, the sources and the scratch. An absent source is the scalar."""
    function, target = _FUNCTIONS[call.name], call.tensor(0)
    count, width = call.args[0] & 0xFFFFFFFF, target.dtype.itemsize
    call.emit(elements=count, element_bytes=width)
    if not count:
        return
    if name_of(code := call.operand(0).type) not in function.dtypes:
        raise call.halt(FaultKind.UNSUPPORTED_TYPE, code)
    factor, scratch = function.scratch[width > 2], call.operand(SCRATCH)
    least = 32 * width * factor  # below it, the piece that the call works on is empty
    stated, full = max(least, function.stated * factor), factor * count * width
    call.sized_scratch(scratch, scratch.block_stride, least, stated, full)
    if function.reserved:
        call.use_reserved()
    sources = []
    for number in (1, 2) if call.name in _TWO or call.name == "Swish" else (1,):
        if call.has(number):
            source = call.tensor(number).view(target.dtype)
            sources.append(call.take(source, 1, count)[0])
            _warn_of_overlap(call, target, source, count)
        else:
            sources.append(Tagged(np.full(min(count, UB_BYTES + 1), call.scalar(target.dtype))))
    dtype = target.dtype if target.dtype.kind in "iu" else np.float64
    results = function.compute(*(each.values.astype(dtype) for each in sources))
    call.put(target, Tagged(results, highest_tags(sources)))


served(*_ONE, work="exp", shape="function")(_apply)
served(*_TWO, work="exp", shape="function_of_two")(_apply)
served(*_OWN, work="exp")(_apply)
