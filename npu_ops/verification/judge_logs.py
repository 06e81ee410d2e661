"""With no tensors at all: the bad elements that a failed check printed."""

from math import prod
from typing import Any

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.errors import CaseError, Refused
from npu_ops.core.plan import Plan
from npu_ops.core.words import count
from npu_ops.files.judge_log import JudgeLog, parse_judge_log
from npu_ops.planning import CaseLike
from npu_ops.running import plan_for
from npu_ops.verification.causes import hints
from npu_ops.verification.comparing import WORST
from npu_ops.verification.judging import elements
from npu_ops.verification.locating import locate
from npu_ops.verification.report import Judged, Report
from npu_ops.verification.spots import Spots


def locate_lines(case: CaseLike | Plan[Any], text: str) -> Report:
    """Locate the lines that a failed verify_result.py or assert_close printed."""
    plan = case if isinstance(case, Plan) else plan_for(case, {})
    if plan.error:
        raise Refused(plan.error, plan.message)
    if not plan.outputs:
        raise CaseError("no output is known, since the source has not run as far as giving one")
    output, size = plan.output, prod(plan.output.shape)
    if size >= 2**62:
        raise CaseError(f"{output.name} has {size:.3g} elements, past the limit of 2^62")
    log = parse_judge_log(text, output.shape)
    actual, golden = (
        None if None in values else arrays.cast(np.array(values, np.float64), output.dtype)
        for values in (log.actual, log.expected)
    )
    lines, spots = len(log.indices), Spots(plan, np.array(log.indices))
    location = locate(spots, actual)
    errors = [abs((a or 0) - (g or 0)) for a, g in zip(log.actual, log.expected, strict=True)]
    order = np.argsort(-np.nan_to_num(errors, nan=np.inf), kind="stable")[:WORST]
    values = (None if each is None else each[order] for each in (actual, golden))
    worst = elements(plan, [log.indices[at] for at in order], *values)
    causes = [*hints.of_findings(spots), *hints.of_place(location, actual, log.sample)]
    return Report(
        plan=plan,
        judge="verify_result",
        source="pasted",
        outputs=(Judged(output, False, lines, lines, (), location, worst, sample=log.sample),),
        causes=tuple(causes),
        warning=_extent(log) if log.sample else "",
        notes=("To confirm a cause, give the output file.",),
    )


def _extent(log: JudgeLog) -> str:
    lines = count(len(log.indices), "bad value")
    if log.bad is None:
        return f"These lines give {lines}, and do not say whether there are more."
    if log.worst:
        return f"These lines give only the worst of {count(log.bad, 'bad value')}."
    return f"These lines are only the first {lines} of about {log.bad:,}."
