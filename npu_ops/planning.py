"""From a case to its plan: the operator's rules, then the checks that every tiling gets."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from textwrap import shorten
from typing import Any

from npu_ops.analysis import coverage, waste
from npu_ops.core.case import Case
from npu_ops.core.decisions import Draft, Finding, UnknownFields, Unusable, figures_text
from npu_ops.core.errors import CaseError, Refused
from npu_ops.core.plan import Plan, by_severity, finished
from npu_ops.core.words import count, unknown
from npu_ops.ops import OPERATORS, operator

CaseLike = Case | Mapping[str, Any] | Plan[Any]

MOST_NAMES = 6  # of fields, in one message
REPAIRABLE = (
    "gap",
    "overlap",
    "out_of_bounds",
    "misaligned",
    "overflow",
    "idle_cores",
    "uneven_shares",
    "too_many_cores",
    "bad_field",
    "wrong_shape",
    "not_contiguous",
    "split_channel",
)


def parse_case(case: CaseLike) -> Case:
    if isinstance(case, Case):
        return case
    if isinstance(case, Plan):
        return parse_case(case.case)
    if not isinstance(case, Mapping):
        raise CaseError(f"a case is an object with keys, not {type(case).__name__}")
    if not isinstance(case.get("op"), str):
        raise CaseError(f'a case names its operator in "op": one of {", ".join(OPERATORS)}')
    return operator(case["op"]).case.parse(case)


def plan(case: CaseLike) -> Plan[Any]:
    """What the vendor's host code would decide. A refusal is a plan too."""
    found = _judge(parse_case(case))
    if found.case.tiling or (found.tiling and found.tiling.fidelity == "user"):
        findings = [_with_fix(found, each) for each in found.findings]
        return replace(found, findings=by_severity([*findings, *_waste(found)]))
    return found


def without_fixes(case: Case) -> Plan[Any]:
    """The plan with its faults but no fix for them, which in an exercise would be the answer."""
    found = _judge(case)
    return replace(found, findings=tuple(each._replace(fix=None) for each in found.findings))


def checked(case: Case) -> Plan[Any]:
    """The plan with its findings, but with no search for the fixes of faults."""
    found = _judge(case)
    return replace(found, findings=by_severity([*found.findings, *_waste(found)]))


def default_plans(case: Case) -> Iterator[Plan[Any]]:
    """The unchecked plans that the case has without the user's tiling."""
    for changes in operator(case.op).defaults(case):
        with suppress(CaseError):
            yield unchecked(case.replace(**changes))


def _waste(found: Plan[Any]) -> list[Finding]:
    tiling = found.tiling
    if not (found.ok and tiling and tiling.fidelity == "user" and waste.may_be_slow(found)):
        return []
    default = next(default_plans(found.case), None)
    if not default or not (finding := waste.waste(found, default)):
        return []
    fix = found.case.changes_to(default.case)
    if not tiling.has_every_buffer or not _clears(found, finding, fix):
        return [finding]
    return [_fixed_by(found, finding, fix)]


def unchecked(case: Case) -> Plan[Any]:
    """The plan without the search for faults and fixes, which is slow on thousands of cores."""
    return _judge(case, check=False)


def _judge(case: Case, check: bool = True) -> Plan[Any]:
    draft, tiling = Draft(), None
    try:
        tiling = operator(case.op).plan(case, draft)
        if case.tiling and not tiling:
            message = f"Your {', '.join(case.tiling)} went unused. {draft.why_no_buffers}"
            draft.find("tiling_unused", "warning", message.strip())
    except Refused as refusal:
        searched = Plan(case=case, decisions=tuple(draft.decisions), templates=draft.templates)
        return replace(searched, error=refusal.status, message=refusal.message)
    except UnknownFields as stray:
        return _without(case, stray, check)
    except Unusable as reason:
        draft.find("bad_field", "error", f"{reason}. With this tiling nothing is written.")
        draft.why_no_buffers = f"{reason}."
        draft.nearest_with_buffers = [{"tiling": None}]
    if tiling:
        tiling = replace(tiling, fidelity="user") if case.tiling else tiling
        draft.findings += coverage.findings(tiling, case.soc, draft.findings) if check else ()
    return finished(case, draft, tiling)


def _without(case: Case, stray: UnknownFields, check: bool) -> Plan[Any]:
    """Plan on without the fields of other templates. A name that no template has is a slip."""
    known = operator(case.op).known_fields.split()
    if slips := [name for name in stray.names if name not in known]:
        raise CaseError(unknown("tiling field", slips[0], stray.fields))
    rest = {name: v for name, v in (case.tiling or {}).items() if name not in stray.names}
    found = _judge(case.replace(tiling=rest or None), check)
    names, others = " or ".join(stray.names[:MOST_NAMES]), len(stray.names[MOST_NAMES:])
    names += f", nor {count(others, 'other field')} that you give" if others else ""
    message = (
        f"This launch's tiling data has no {names}, so that part of your tiling"
        " is unused and can be removed. It was made for another template, or for the model that"
        " version 0.1.0 showed in place of the vendor's tiling."
    )
    place, fix = {"unused": stray.names}, {"tiling": rest or None}
    findings = (*found.findings, Finding("unused_field", "warning", message, place, fix))
    return replace(found, case=case, findings=by_severity(findings))


def nearest_with_buffers(found: Plan[Any]) -> Plan[Any] | None:
    """The first of the operator's suggestions whose plan does have buffers."""
    for changes in found.nearest_with_buffers:
        other = _try(found.case, changes)
        if other and other.tiling and other.tiling.record:
            return other
    return None


def _try(case: Case, changes: Mapping[str, Any]) -> Plan[Any] | None:
    try:
        return _judge(case.replace(**changes))
    except CaseError:
        return None


def _with_fix(found: Plan[Any], finding: Finding) -> Finding:
    """Attach the nearest change that, planned again, really clears the finding."""
    if finding.id not in REPAIRABLE or finding.severity == "note":
        return finding
    for changes in _remedies(found, finding):
        if _clears(found, finding, changes):
            return _fixed_by(found, finding, changes)
    return finding


def _fixed_by(found: Plan[Any], finding: Finding, changes: Mapping[str, Any]) -> Finding:
    message = f"{finding.message} Fix: {_difference(found.case, changes)}."
    return finding._replace(message=message, fix=changes)


def _clears(found: Plan[Any], finding: Finding, changes: Mapping[str, Any]) -> bool:
    other = _try(found.case, changes)
    if other is None or other.error:
        return False
    # An unusable field hides every other fault, so those that come to light are not new.
    known = REPAIRABLE if finding.id == "bad_field" else [each.id for each in found.findings]
    allowed = set(known) - {finding.id}
    left = {each.id for each in other.findings if each.severity != "note"}
    return left.intersection(REPAIRABLE) <= allowed


def _remedies(found: Plan[Any], finding: Finding) -> Iterator[Mapping[str, Any]]:
    yield from operator(found.case.op).remedies(found.case, finding)
    given = found.case.tiling or {}
    if finding.id == "overflow":
        for name in given:
            if isinstance(given[name], int) and (value := _largest_that_fits(found, finding, name)):
                yield {"tiling": given | {name: value}}
    for name in given:
        yield {"tiling": {key: value for key, value in given.items() if key != name} or None}
    yield {"tiling": None}


def _largest_that_fits(found: Plan[Any], finding: Finding, name: str) -> int:
    given = found.case.tiling

    def fits(value: int) -> bool:
        other = _try(found.case, {"tiling": given | {name: value}})
        return other is not None and all(each.id != finding.id for each in other.findings)

    low, high = 1, given[name]
    if high <= low or not fits(low):
        return 0
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low


def _difference(case: Case, changes: Mapping[str, Any]) -> str:
    before = case.tiling or {}
    after = changes.get("tiling", before) or {}
    changed = {name: value for name, value in after.items() if before.get(name) != value}
    changed |= {key: value for key, value in changes.items() if key != "tiling"}
    dropped = [name for name in before if name not in after]
    dropped += [key for key, value in changed.items() if value is None]
    changed = {key: value for key, value in changed.items() if value is not None}
    parts = [f"set {shorten(figures_text(changed), 300)}"] if changed else []
    names = "the whole tiling" if not after and len(before) > MOST_NAMES else ", ".join(dropped)
    return " and ".join(parts + ([f"leave out {names}"] if dropped else []))
