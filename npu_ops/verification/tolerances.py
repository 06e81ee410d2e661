"""What rounding may cost a result. It follows the size of the data, not only the dtype."""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array, Inputs
from npu_ops.core.plan import Plan
from npu_ops.ops import operator
from npu_ops.verification.comparing import IDENTICAL, Allowance, Tolerance, mark, reals
from npu_ops.verification.marks import CHUNK, different, sampled

SHORT_LINE = 16  # finite, non-zero values that a row or a column needs for a median of its own
LINE_SAMPLE = 128
TENSOR_SAMPLE = 2**16
ACCUMULATOR_ERROR = 4 * 2.0**-24  # of a float32 sum, for each unit of sqrt(terms) * their norm


class Precision(NamedTuple):
    threshold: float  # the vendor's T
    rtol: float  # ours
    mantissa_bits: int
    smallest: float  # subnormal


PRECISIONS = {
    "float32": Precision(2**-13, 2**-15, 23, 2**-149),
    "float16": Precision(2**-10, 3 * 2**-10, 10, 2**-24),
    "bfloat16": Precision(2**-7, 3 * 2**-7, 7, 2**-133),
    "float8_e4m3fn": Precision(2**-3, 2**-3, 3, 2**-9),
    "float8_e5m2": Precision(2**-2, 2**-2, 2, 2**-16),
    # No standard lists these. The vendor's own scripts judge hifloat8 as float8_e4m3fn.
    "hifloat8": Precision(2**-3, 2**-3, 3, 2**-22),
    "float64": Precision(2**-13, 2**-15, 52, 2**-1074),
    "complex64": Precision(2**-13, 2**-15, 23, 2**-149),
    "complex128": Precision(2**-13, 2**-15, 52, 2**-1074),
}


def relative(*dtypes: str) -> Tolerance:
    """How far right values may lie apart once they have been through all these dtypes."""
    known = [PRECISIONS[dtype] for dtype in dtypes if dtype in PRECISIONS]
    if not known:
        return IDENTICAL
    return Tolerance(max(each.rtol for each in known), max(each.smallest for each in known))


def rounds(plan: Plan[Any]) -> bool:
    """Whether right kernels may differ by rounding. A kernel that we do not know may."""
    op = operator(plan.case.op)
    return plan.output.dtype in PRECISIONS and not (op.has_reference and op.exact(plan.case))


def default_tolerance(
    plan: Plan[Any], inputs: Inputs | None, actual: Array, golden: Array
) -> Tolerance:
    """R * (|golden| + s) + the smallest subnormal, where s is the size of what was summed."""
    if not rounds(plan):
        return IDENTICAL
    dtype, terms = plan.output.dtype, operator(plan.case.op).terms
    plain = relative(dtype)
    if inputs is None or terms is None:
        return plain._replace(allowance=_by_medians(golden, dtype, plain.rtol))
    if (summed := terms(plan, inputs)) is None:
        return plain
    plain = relative(dtype, summed.through)
    fits = (actual.shape, actual.dtype) == (golden.shape, golden.dtype)
    if fits and not mark(actual, golden, dtype, plain).count:
        return plain  # which spares working out the norms
    allowed = np.nan_to_num(summed.norms().reshape(-1), nan=0, posinf=0)
    allowed[~np.isfinite(reals(golden.reshape(-1), dtype))] = 0
    allowed *= plain.rtol + ACCUMULATOR_ERROR * summed.length**0.5
    return plain.widened(allowed)


def _sizes(values: Array, dtype: str) -> Array:
    """|values|, with infinity for those that have no size to go by."""
    sizes = np.abs(reals(values, dtype))
    return np.where(sizes > 0, sizes, np.inf)


def _medians(sizes: Array) -> tuple[Array, Array]:
    """Of the finite sizes in each row, and how many those are."""
    sizes = np.sort(sizes)
    counts, rows = np.isfinite(sizes).sum(axis=1), np.arange(len(sizes))
    middle = sizes[rows, (counts - 1) // 2] / 2 + sizes[rows, counts // 2] / 2
    return np.where(counts > 0, middle, 0), counts


def _by_medians(golden: Array, dtype: str, rtol: float) -> Allowance:
    """With no inputs, s is the larger of the medians of an element's row and column.

    A line's median is worked out when an error first depends on it.
    """
    flat = golden.reshape(-1)
    table = flat.reshape(-1, golden.shape[-1] if golden.ndim and golden.size else 1)

    @cache
    def overall() -> float:
        sizes = _sizes(flat[np.sort(sampled(flat.size, TENSOR_SAMPLE))], dtype)
        return float(_medians(sizes[None])[0][0])

    @cache
    def known(axis: int) -> Array:
        return np.zeros(table.shape[axis])

    @cache
    def picks(axis: int) -> Array:
        return np.sort(sampled(table.shape[1 - axis], max(LINE_SAMPLE, 2**20 // table.shape[axis])))

    def of_lines(axis: int, lines: Array) -> Array | float:
        view = table.T if axis else table
        if view.shape[1] < SHORT_LINE:
            return overall()
        if (found := known(axis).take(lines)).all():
            return np.asarray(found)
        new = np.array(different(lines[found == 0]))
        for start in range(0, new.size, step := max(CHUNK // picks(axis).size, 1)):
            some = new[start : start + step]
            medians, counts = _medians(_sizes(view[some[:, None], picks(axis)], dtype))
            known(axis)[some] = np.where(counts >= SHORT_LINE, medians, overall())
        return np.asarray(known(axis)[lines])

    def at(positions: Array) -> Array:
        rows = positions // table.shape[1]  # by one number, numpy divides faster than in divmod
        columns = positions - rows * table.shape[1]
        return np.asarray(rtol * np.maximum(of_lines(0, rows), of_lines(1, columns)))

    return Allowance(at, cache(partial(_largest, flat, dtype, rtol)))


def _largest(flat: Array, dtype: str, factor: float) -> float:
    """The factor times the largest finite |value|. Most floats are ordered as their bits are."""
    largest, ordered = 0.0, dtype in ("float16", "bfloat16", "float32", "float64")
    for start in range(0, flat.size, CHUNK):
        part = flat[start : start + CHUNK]
        if ordered:
            top = (arrays.bits(part) & 2 ** (8 * part.itemsize - 1) - 1).max(keepdims=True)
            part = top.view(part.dtype) if np.isfinite(reals(top.view(part.dtype), dtype)) else part
        sizes = np.abs(reals(part, dtype))
        largest = max(largest, float(sizes.max(initial=0, where=np.isfinite(sizes))))
    return factor * largest
