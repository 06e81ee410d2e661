"""Casts to a dtype of a higher kind or width. numpy makes those of float16 one at a time."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from npu_ops.cpu.jit import compiled, flat_bytes
from npu_ops.cpu.simd import (
    F32,
    F64,
    I16,
    I32,
    Code,
    Value,
    emitted,
    from_half,
    size_bytes,
    source_digest,
    to_half,
    vector,
)
from npu_ops.cpu.threads import PIECE_BYTES, fork_join, launch

LEAST_ELEMENTS = 1 << 12  # fewer are not worth a compilation
_LANES = 16
_HALVES = ("float16", "bfloat16")
_ELEMENTS = {
    **dict.fromkeys(("bool", "uint8", "int8"), ir.IntType(8)),
    **{f"int{bits}": ir.IntType(bits) for bits in (16, 32, 64)},
    **dict.fromkeys(_HALVES, I16),
    "float32": F32,
    "float64": F64,
}


def promote(x: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The bits of `x.astype(dtype)`, or x itself if it has that dtype."""
    if x.dtype == dtype:
        return x
    if x.size < LEAST_ELEMENTS or not (kernel := _kernel(x.dtype, dtype)):
        with np.errstate(all="ignore"):
            return x.astype(dtype)
    y = np.empty(x.shape, dtype)
    launch(kernel, x.size, PIECE_BYTES // y.itemsize, flat_bytes(x), flat_bytes(y, writeable=True))
    return y


def _promoted(value: Value, source: str, target: str) -> Value:
    if source == "bool":
        value = value.where(value.differs(0), 1)
    if source in ("bool", "uint8"):
        value = value.to(I32, signed=False)
    if source in _HALVES:
        bits, value = value, from_half(value, source == "bfloat16")
        if source == "float16":  # numpy leaves a signalling NaN as it is; the CPU does not
            signals = (bits & 0x7FFF > 0x7C00) & (bits & 0x200).equals(0)
            wide = value.to(_ELEMENTS[target]).view(ir.IntType(32 if target == "float32" else 64))
            return wide.where(signals, wide & ~(1 << (22 if target == "float32" else 51)))
    if target in _HALVES:
        return to_half(value.to(F32), target == "bfloat16")
    return value.to(_ELEMENTS[target])


@emitted
def _promote_all(
    code: Code, source: str, target: str, start: Value, stop: Value, x: Value, y: Value
) -> None:
    with code.loop(start, stop, _LANES) as index:
        at, element = index.at_most(stop - _LANES), _ELEMENTS[source]  # the last one steps back
        read = (x + at * size_bytes(element)).load(vector(element, _LANES))
        (y + at * size_bytes(_ELEMENTS[target])).store(_promoted(read, source, target))


@cache
def _kernel(of: np.dtype[Any], to: np.dtype[Any]) -> Callable[..., None] | None:
    source, target, digest = of.name, to.name, source_digest()
    rises = to.itemsize > of.itemsize or ("float" in target and "float" not in source)
    falls = "float" in source and "float" not in target
    if falls or not (rises and of.isnative and {source, target} <= _ELEMENTS.keys()):
        return None

    def cast(start: int, stop: int, pieces: int, x: Any, y: Any) -> None:
        digest  # noqa: B018
        if not fork_join(pieces):
            _promote_all(source, target, start, stop, x, y)

    return compiled(cast, f"{source}_{target}")
