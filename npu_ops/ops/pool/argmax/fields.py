"""The vendor's names and order for each template's tiling data, and the fields that repeat it."""

from collections.abc import Sequence
from typing import Any

from npu_ops.core.decisions import Draft, Fields
from npu_ops.ops.pool.case import Problem
from npu_ops.ops.pool.splits import BoxNames, full_shapes

_SHARES = ("normalCoreProcessNum", "tailCoreProcessNum", "usedCoreNum")
NO_EXPAND = BoxNames(
    ("nc", "dy", "hy", "wy"), "Factor", ("blockFactor", "blockTail", "coreNums"), "totalIdx"
)
TRANSPOSE = BoxNames(("nc", "dOutput", "hOutput", "wOutput"), "Inner", _SHARES)
GATHER = BoxNames(("highAxis", *TRANSPOSE.axes[1:]), "Inner", _SHARES)


def _each(*patterns: str, axes: str = "dhw") -> str:
    return " ".join(pattern.format(axis) for pattern in patterns for axis in axes)


def _grid(names: BoxNames) -> str:
    return " ".join(a + part for a in names.axes for part in (names.factor, "Tail", "Outer"))


_SHAPES, _DIMS = _each("{}Input", "{}Output"), _each("{}InDim", "{}OutDim")
_WINDOWED = f"{_SHAPES} {_each('{}Kernel', '{}Stride')} padFront padLeft padTop"
_POINTS = "blockFactor blockTail totalIdx coreNums"
ORDER = {
    "ksize_one": (
        f"{_SHAPES} padD padH padW ncTotal usedCoreNum blockFactor tailBlockFactor coreLoop"
        " tailCoreLoop ubFactor tailUbFactor tailCoreTailUbFactor inputBufferSize argmaxBufferSize"
    ),
    "nc_transpose": (
        f"{_WINDOWED} {_grid(TRANSPOSE)} {' '.join(_SHARES)} inputBufferSize transBufferSize"
        " maxValueBufferSize argmaxBufferSize isPad deltaIndexBufferSize castBufferSize"
    ),
    "gather": (
        f"{_WINDOWED} {_grid(GATHER)} {' '.join(_SHARES)} inputBufferSize maxValueBufferSize"
        f" argmaxBufferSize isPad {_each('{}Dilation')}"
    ),
    "big_kernel_regbase": (
        f"{_DIMS} {_each('k{}', 's{}', 'p{}', axes='DHW')} {_POINTS} maxCount isSigOut multiCoreNum"
    ),
    "argmax_simt": (
        f"threadNums blockNums nDim cDim {_DIMS}"
        f" {_each('kSize{}', 'strides{}', 'pad{}', 'dilation{}', axes='DHW')} ceilMode"
    ),
    "no_expand_indices": (
        f"nc {_each('{}x', 'k{}', 's{}')} pf pb pl pr pt pd {_each('{}y')} {_grid(NO_EXPAND)}"
        f" {_POINTS} inputBufferSize outputMaxBufferSize outputIndiceBufferSize"
        " indiceTempBufferSize maskBufferSize"
    ),
    "argmax_big_kernel": (
        f"inputShapes outShapes {_each('k{}', 's{}', 'p{}', 'd{}', axes='DWH')} {_POINTS}"
    ),
}

_INPUTS = _each("{}Input", "{}InDim", "{}x").split()
_OUTPUTS = _each("{}Output", "{}OutDim", "{}y").split()
_KERNELS = _each("{}Kernel", "k{}").split() + _each("k{}", "kSize{}", axes="DHW").split()
_STRIDES = _each("{}Stride", "s{}").split() + _each("s{}", "strides{}", axes="DHW").split()
_ZEROS = "padFront padLeft padTop padD padH padW pD pH pW pf pb pl pr pt pd isPad ceilMode"
_ONES = f"{_each('{}Dilation')} {_each('d{}', 'dilation{}', axes='DHW')}"
_CONSTANTS = {
    **dict.fromkeys(_ZEROS.split(), (0, "adaptive pooling has no padding and no ceil mode")),
    **dict.fromkeys(_ONES.split(), (1, "adaptive pooling has no dilation")),
}


def repeat_call(template: str, problem: Problem, fields: Fields, draft: Draft) -> None:
    """Derive the fields that no tiler decides. A user's other value is an error."""

    def by_axis(names: Sequence[str], sizes: Sequence[int], rule: str) -> dict[str, Any]:
        return {name: (sizes[at % 3], rule) for at, name in enumerate(names)}

    (n, c, *_), shapes = full_shapes(problem), "from the shapes"
    whole = dict(nc=n * c, ncTotal=n * c, nDim=n, cDim=c)
    lists = dict(inputShapes=list(problem.inputs), outShapes=list(problem.outputs))
    known = {
        **_CONSTANTS,
        **{name: (value, shapes) for name, value in (whole | lists).items()},
        **by_axis(_INPUTS, problem.inputs, shapes),
        **by_axis(_OUTPUTS, problem.outputs, shapes),
        **by_axis(_KERNELS, problem.widest, "input size / output size"),
        **by_axis(_STRIDES, problem.widest, "the kernel's size, so that windows touch"),
    }
    for name in ORDER[template].split():
        if name in known:
            value, rule = known[name]
            fields.settle(name, value, rule, draft, "wrong_shape")
