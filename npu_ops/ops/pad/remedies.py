"""The smallest changes that bring a pad onto AI_CORE."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from npu_ops.core.dtypes import BITS, is_integer
from npu_ops.core.errors import CaseError
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.dispatch import what_if
from npu_ops.ops.pad.geometry import MODES, Axis, merge, paddings_of
from npu_ops.ops.pad.limits import meant_mode, read_as_pairs
from npu_ops.ops.pad.routing import LARGEST_RANK
from npu_ops.ops.pad.traps import in_range

_ENTER = {"aclnn": "Call it through aclnn, as PyTorch does.", "operator": "Call PadV3 directly."}
_SAME_WIDTH = {8: ("int8",), 16: ("float16",), 32: ("float32",)}
_HOLDS_EXACTLY = {
    "float16": ("bool", "int8", "uint8", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn", "int4"),
    "float32": ("bfloat16", "int16", "uint16", "hifloat8", "float8_e8m0fnu", "float4_e1m2"),
}


class Remedy(NamedTuple):
    steps: tuple[str, ...] = ()  # a sentence each
    changes: dict[str, Any] = {}  # keys of the case to replace
    exact: bool = True  # the result keeps its values

    @property
    def words(self) -> str:
        return " ".join(self.steps)

    def then(self, step: str, exact: bool = True, **changes: Any) -> "Remedy":
        return Remedy((*self.steps, step), self.changes | changes, self.exact and exact)


def to_ai_core(case: PadCase) -> Iterator[Remedy]:
    """Changes after which every launch is on AI_CORE and within its limits, smallest first.

    The case must have two pads for each axis.
    """
    base = _respelt(case)
    try:
        start = case.replace(**base.changes)
    except CaseError:  # the reshape would pass one of our limits
        return
    if base.steps and what_if(start).on_ai_core:
        yield base
        return
    for remedy in _candidates(start, base):
        if what_if(case, **remedy.changes).on_ai_core:
            yield remedy


def _reshaped(axes: list[Axis], dtype: str) -> dict[str, Any]:
    return {
        "x": {"shape": [axis.extent for axis in axes], "dtype": dtype},
        "paddings": list(paddings_of(axes)),
        "paddings_contiguous": True,
    }


def _respelt(case: PadCase) -> Remedy:
    """What has to change on any chip and for any dtype: the mode, the layout and the rank."""
    remedy, mode, axes = Remedy(), meant_mode(case.mode) or case.mode, case.axes
    if mode == "symmetric":
        mode = "reflect"
        step = "Use reflect mode, which does not repeat the edge element."
        remedy = remedy.then(step, exact=False, mode=mode)
    elif mode != case.mode:
        remedy = remedy.then(f"Spell the mode {mode!r}.", mode=mode)
    if mode not in MODES:
        return remedy
    if mode == "circular" and read_as_pairs(case) != axes:
        remedy = remedy.then("Give the pads as pairs.", **_reshaped(list(axes), case.x.dtype))
    merged = [group.axis for group in merge(axes, mode)]
    least = 1 if mode != "circular" and case.entry == "operator" else 2
    if len(axes) > LARGEST_RANK.get(mode, 5) or len(axes) < least:
        front = [Axis(1, 0, 0)] * (merged[0].padded and least == 2)
        changes = _reshaped(front + merged, case.x.dtype)
        remedy = remedy.then(f"Reshape x to {changes['x']['shape']}.", **changes)
    return remedy


def _held_exactly(value: float, dtype: str) -> bool:
    """Whether the dtype surely keeps this constant as it is, so that a wider one gives the same."""
    if dtype == "float8_e8m0fnu":  # it has no zero and no sign
        return value == 1
    if is_integer(dtype) or dtype == "bfloat16":
        most = 2**8 if dtype == "bfloat16" else 2**16
        return in_range(value, dtype) and abs(value) <= most and value == int(value)
    return value in (0, 1) or (value == -1 and dtype != "bool")


def _candidates(case: PadCase, base: Remedy) -> Iterator[Remedy]:
    dtype, shape = case.x.dtype, list(case.x.shape)
    word = "int32" if is_integer(dtype) and case.mode in ("constant", "circular") else "float32"
    other = "aclnn" if case.entry == "operator" else "operator"
    yield base.then(_ENTER[other], entry=other)
    # A pad only moves bits, so any dtype of the right width serves, if the constant keeps its bits.
    same_byte = dtype == "uint8" and 0 <= case.value < 128
    if case.mode != "constant" or same_byte or repr(case.value) in ("0", "0.0", "False"):
        for alias in _SAME_WIDTH.get(BITS[dtype], ()):
            yield base.then(f"View x as {alias}.", x={"shape": shape, "dtype": alias})
        if BITS[dtype] > 32 and len(shape) < 8:
            words = Axis(BITS[dtype] // 32, 0, 0)
            step = f"View each element as {words.extent} {word} along a new last axis."
            yield base.then(step, **_reshaped([*case.axes, words], word))
    wider = next((name for name, held in _HOLDS_EXACTLY.items() if dtype in held), None)
    if wider:
        exact = case.mode != "constant" or _held_exactly(case.value, dtype)
        yield base.then(f"Cast x to {wider}.", exact, x={"shape": shape, "dtype": wider})
    chip = "Ascend910B1" if case.mode == "circular" else "Ascend950"
    yield base.then(f"Run on {chip}.", soc=chip)
    if not wider and not dtype.startswith("complex"):
        step = f"Cast x to {word}, if its values fit."
        yield base.then(step, exact=False, x={"shape": shape, "dtype": word})
