"""Verifying what was read from files, for the command line and the page alike."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

from npu_ops.core.arrays import Array
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan
from npu_ops.files.fitting import file_bytes
from npu_ops.files.tensors import Reading
from npu_ops.ops import operator
from npu_ops.verification.comparing import IDENTICAL
from npu_ops.verification.judges import dtype_tolerance, own_tolerance
from npu_ops.verification.verifying import Examination, examine


def examine_readings(
    plan: Plan[Any],
    actual: Sequence[Reading],
    inputs: Mapping[str, Array],
    golden: Sequence[Reading],
    judge: str = "default",
    rtol: float | None = None,
    atol: float | None = None,
) -> Examination:
    """Printed numbers are allowed the digits that they lost."""
    printed, notes = sum(side[0].atol for side in (actual, golden) if side), []
    if not own_tolerance(judge, rtol, atol) and judge == "default" and printed:
        exact = operator(plan.case.op).exact(plan.case)
        rtol, atol = IDENTICAL if exact else dtype_tolerance(plan.output.dtype)
        atol += printed
        notes.append(f"Allowing {printed:g} for the digits lost in printing.")
    for each, output in zip(actual, plan.outputs, strict=False):
        if each.misfit and 2 * each.array.nbytes < file_bytes(prod(output.shape), output.dtype):
            raise CaseError(each.misfit)  # before a golden of any size is computed for nothing
    ours, theirs = ([each.array for each in side] for side in (actual, golden))
    try:
        found = examine(plan, ours, inputs, theirs or None, judge, rtol, atol)
    except CaseError as error:
        # No fault explains the file's size, and the reader knows its name and what would fit.
        misfits = (each.misfit for each in (*golden, *actual) if each.misfit)
        raise CaseError(next(misfits, str(error))) from None
    return found._replace(report=replace(found.report, notes=(*found.report.notes, *notes)))
