"""One output beside its golden: every judge's verdict, and where the bad elements lie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from npu_ops.core.arrays import Array
from npu_ops.core.dtypes import is_integer
from npu_ops.core.plan import Plan
from npu_ops.verification.comparing import IDENTICAL, Tolerance, compare
from npu_ops.verification.judges import judges
from npu_ops.verification.locating import locate
from npu_ops.verification.marks import Marks
from npu_ops.verification.misfits import Received
from npu_ops.verification.report import BadElement, Judged
from npu_ops.verification.spots import SAMPLE, Spots, value_text


@dataclass(frozen=True, eq=False)
class Examined:
    """One output judged and located, with the arrays that the search and the pictures need."""

    plan: Plan[Any]  # focused on this output
    judged: Judged
    received: Received
    golden: Array
    marks: dict[Tolerance, Marks]
    chosen: Tolerance  # what makes an element bad to the judge that decides
    default: Tolerance

    @property
    def actual(self) -> Array:
        return self.received.array

    @property
    def bad(self) -> Marks:
        """The mismatches; if the chosen judge finds none, what the default one finds."""
        return self.marks[self.chosen if self.marks[self.chosen].count else self.default]


def judge_output(
    plan: Plan[Any],
    received: Received,
    golden: Array,
    default: Tolerance,
    judge: str,
    own: Tolerance | None,
) -> Examined:
    output, actual = plan.output, received.array
    indices = is_integer(output.dtype) and plan.focus > 0
    default = received.slack or default
    panel = judges(output.dtype, default, judge, None if indices else own)
    decider = panel["exact" if indices else judge]
    chosen = received.slack or decider.tolerance or default
    counted = [each.tolerance for each in panel.values() if each.tolerance]
    caps = [each.cap for each in panel.values() if each.cap]
    marks, figures, worst = compare(
        actual, golden, output.dtype, [chosen, default, IDENTICAL], counted, caps
    )
    bad, location = marks[chosen if marks[chosen].count else default], None
    if bad.count:
        spots = Spots(plan, bad.sample(SAMPLE), bad)
        location = locate(spots, actual.reshape(-1)[spots.positions])
    at = np.array(worst, np.int64)
    judged = Judged(
        output=output,
        passed=decider.verdict(figures, golden.size).passed and not received.misfit,
        mismatches=marks[chosen].count,
        differing=0 if received.misfit and not location else marks[IDENTICAL].count,
        verdicts=tuple(each.verdict(figures, golden.size) for each in panel.values()),
        location=location,
        worst=elements(plan, at.tolist(), actual.reshape(-1)[at], golden.reshape(-1)[at]),
        misfit=received.misfit,
    )
    return Examined(plan, judged, received, golden, marks, chosen, default)


def elements(
    plan: Plan[Any], positions: Sequence[int], actual: Array | None, golden: Array | None
) -> tuple[BadElement, ...]:
    if not positions:
        return ()
    spots, dtype = Spots(plan, np.array(positions, np.int64)), plan.output.dtype
    dropped, found = any(each.id == "tail_dropped" for each in plan.findings), []
    for at, position in enumerate(positions):
        index = tuple(int(part[at]) for part in spots.index)
        core, iteration = (int(part[at]) for part in spots.owners)
        held, meant = ("?" if a is None else value_text(a[at], dtype) for a in (actual, golden))
        owner, site = (core, iteration) if core >= 0 else None, plan.site(index)
        element = BadElement(index, held, meant, owner, str(site) if site else None)
        if dropped and not owner:
            before = np.arange(position, max(position - spots.block, -1), -1)
            element = _after_store(element, Spots(plan, before))
        found.append(element)
    return tuple(found)


def _after_store(element: BadElement, before: Spots) -> BadElement:
    """A copy that rounds its length down leaves less than a block unwritten behind it."""
    for at in np.flatnonzero(before.owners[0] >= 0)[:1]:
        core, iteration = (int(part[at]) for part in before.owners)
        site = before.plan.site([int(part[at]) for part in before.index])
        return replace(element, owner=(core, iteration), site=str(site), left_out=True)
    return element
