"""Causes that the plan or the place suggests, with no prediction of the values."""

from math import prod
from typing import Any

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.boxes import size
from npu_ops.core.decisions import Finding
from npu_ops.core.dtypes import is_float
from npu_ops.core.plan import Plan
from npu_ops.verification import advice
from npu_ops.verification.causes.evidence import PROBE, Side
from npu_ops.verification.comparing import Tolerance, differs
from npu_ops.verification.locating import Location
from npu_ops.verification.marks import drawn
from npu_ops.verification.report import Cause
from npu_ops.verification.spots import Spots, value_text, within

FILLED = 0.9  # of a place must be bad, for the place to suggest a cause
CHANCE = 0.05
MEND_FINDING = "Mend that finding first, then verify again."


def of_findings(spots: Spots) -> list[Cause]:
    """The plan's own faults, where the bad elements lie within them."""
    tiling, total = spots.plan.tiling, prod(spots.output.shape)
    if tiling is None:
        return []
    if spots.owners[0].max() < 0:
        gap = total - sum(map(tiling.tiles.stored, range(tiling.tiles.cores)))
        for each in spots.plan.findings:
            if each.id == "tail_dropped" and each.place.get("tensor") in (None, spots.output.name):
                return [_at_line(each, 2 * spots.total >= gap)]
        message = f"No tile stores the bad values of {spots.output.name}."
        return [Cause("tail_unwritten", 2 * spots.total >= gap, message, advice.GAP)]
    causes = []
    for finding in spots.plan.findings:
        if finding.severity != "note" and finding.id != "gap":
            inside, where = _in_finding(spots, finding)
            if inside.mean() >= 0.5:
                lead = f"Most bad values lie {where}."
                if inside.all():
                    lead = f"The bad values lie {where}."
                remedy = advice.partial_block(spots.plan) if finding.id == "misaligned" else ""
                message = f"{lead} {finding.message}"
                causes.append(Cause(finding.id, False, message, remedy or MEND_FINDING))
    return causes


def _in_finding(spots: Spots, finding: Finding) -> tuple[Array, str]:
    tiling, (name, shape, _) = spots.plan.tiling, spots.output
    if finding.id == "overlap" and (region := spots.region_of(finding)):
        return within(region, shape, spots.positions), "where cores overlap"
    if tiling and tiling.site_of and finding.line is not None:
        here = [
            at for at, site in enumerate(tiling.sites) if site[:2] == (finding.file, finding.line)
        ]
        inside = np.isin(tiling.site_of(name, spots.index), here)
        return inside, f"in what {finding.file}:{finding.line} stores"
    if finding.id == "misaligned":
        anywhere = drawn(prod(shape), PROBE)
        inside, usual = (_by_ragged_edge(spots.plan, at) for at in (spots.some(PROBE), anywhere))
        if usual.mean() ** inside.sum() < CHANCE and 1 - inside.mean() <= (1 - usual.mean()) / 8:
            return inside, "within a block of the end of a misaligned store"
    return np.zeros(1, bool), ""


def _by_ragged_edge(plan: Plan[Any], positions: Array) -> Array:
    """Whether another tile starts or ends less than a block away."""
    reach, last = Spots(plan, positions).block - 1, prod(plan.output.shape) - 1
    before, after = (Spots(plan, np.clip(positions + by, 0, last)).owners for by in (-reach, reach))
    return np.asarray(np.not_equal(before, after).any(axis=0) | (positions + reach > last))


def of_source(plan: Plan[Any]) -> list[Cause]:
    """Any error in a user's source may spoil values far from its line."""
    errors = (each for each in plan.findings if each.severity == "error")
    return [_at_line(each, False) for each in errors if each.line is not None]


def of_loads(plan: Plan[Any]) -> list[Cause]:
    """The loads in a user's source that look as if they lack an offset."""
    remedy = "Add the core's and the tile's offset to that load's address."
    found = plan.tiling.stuck_loads() if plan.tiling else ()
    return [Cause("wrong_offset", False, message, remedy) for message in found]


def _at_line(finding: Finding, exact: bool) -> Cause:
    message = f"{finding.file}:{finding.line}: {finding.message}"
    return Cause(finding.id, exact, message, MEND_FINDING)


def of_place(location: Location, values: Array | None, sample: bool = False) -> list[Cause]:
    """A tail or some cores that the bad values about fill. A sample fills nothing."""
    pattern, spots = location.pattern, location.spots
    if pattern is None or spots.seen_stored:
        return []
    lie = f"The bad values lie {pattern.place}."
    constant = values is not None and np.unique(arrays.bits(values)).size == 1
    if (tail := pattern.tail) and (sample or spots.total >= FILLED * size(tail.region)):
        guess = "That suggests that this part is not written, or is computed from stale data."
        if constant:
            guess = "That suggests that this part is not written."
        return [Cause(tail.id, False, f"{lie} {guess}", tail.advice)]
    filled = spots.total >= FILLED * pattern.share * prod(spots.output.shape)
    if pattern.whole_cores and filled and not sample:
        message = f"{lie} That suggests that nothing is written there, or from the wrong place."
        return [Cause("core_unwritten", False, message, advice.CORE)]
    return []


def of_golden(side: Side) -> list[Cause]:
    """Bad values just where the golden holds one constant: a mask, a border or a limit."""
    dtype, at = side.output.dtype, side.spots.some(PROBE)
    held, meant = map(np.real, side.reals(at))
    around = side.reals(side.probe)[1].real
    same = around == meant[0]
    if at.size < 3 or (meant != meant[0]).any() or same.all():
        return []
    if side.bad.holds(side.probe[same]).mean() < FILLED or _scattered_few(side, meant[0]):
        return []
    value = value_text(side.golden.flat[at[0]], dtype)
    where = f"The bad values lie just where the golden is {value}."
    below = around.min() == meant[0] and (held < meant[0]).all()
    above = around.max() == meant[0] and (held > meant[0]).all()
    if (below or above) and np.unique(held).size > 1:
        message = f"{where} They go past it: the golden is clamped there, and the output is not."
        return [Cause("clamp", False, message, "Add the missing ReLU, clamp or saturation.")]
    message = f"{where} That suggests that those masked or padding lanes are never filled."
    remedy = f"Fill the buffer with {value} by Duplicate before the masked work."
    return [Cause("unfilled_lanes", False, message, remedy)]


def _scattered_few(side: Side, value: float) -> bool:
    """The probe favours bad elements, so count the golden's constant in a fair draw too."""
    at = drawn(side.golden.size, 16 * PROBE)
    same = at[side.reals(at)[1] == value]
    return bool(same.size and side.bad.holds(same).mean() < FILLED)


def of_spread(side: Side) -> list[Cause]:
    """Errors all over the tensor that are all small beside its values."""
    name, _, dtype = side.output
    if not is_float(dtype) or 8 * side.bad.count < max(side.actual.size, 128):
        return []
    actual, golden = side.reals(side.probe)
    scale = float(np.median(np.abs(golden)))
    if not scale > 0 or differs(actual, golden, "float64", Tolerance(2**-4, 2**-4 * scale)).any():
        return []
    errors = np.abs(actual - golden) / (np.abs(golden) + scale)
    if not 0 < (typical := np.median(errors)) < 2**-7:
        return []
    message = (
        f"The errors of {name} are spread all over it, at about 2^{np.log2(typical):.0f} of its "
        "values, as when operands or an accumulator keep fewer mantissa bits."
    )
    remedy = "Look for HF32, a narrow accumulator or intermediate, or an approximate formula."
    return [Cause("reduced_precision", False, message, remedy)]
