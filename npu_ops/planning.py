"""From a case to its plan: the operator's rules, then the checks that every tiling gets."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from textwrap import shorten
from typing import Any

from npu_ops.analysis import coverage
from npu_ops.core.boxes import largest
from npu_ops.core.case import Case
from npu_ops.core.decisions import Draft, Finding, UnknownFields, Unusable, figures_text
from npu_ops.core.errors import CaseError, Refused
from npu_ops.core.plan import Plan, by_severity, finished
from npu_ops.core.words import listed, unknown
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
    found = _with_faults(unchecked(parse_case(case)))
    if not found.has_own_tiling:
        return found
    search = _FixSearch(found)
    findings = [search.with_fix(each) for each in _with_release_note(found)]
    return replace(found, findings=by_severity([*findings, *_waste(found)]))


def without_fixes(case: Case) -> Plan[Any]:
    """The plan with its faults but no fix for them, which in an exercise would be the answer."""
    found = _with_faults(unchecked(case))
    return replace(found, findings=tuple(each._replace(fix=None) for each in found.findings))


def checked(case: Case) -> Plan[Any]:
    """The plan with its findings, but with no search for the fixes of faults."""
    found = _with_faults(unchecked(case))
    return replace(found, findings=by_severity([*found.findings, *_waste(found)]))


def unchecked(case: Case) -> Plan[Any]:
    """The operator's own plan, without the search for faults, which is slow on many cores."""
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
        return _without(case, stray)
    except Unusable as reason:
        draft.find("bad_field", "error", f"{reason} With this tiling nothing is written.")
        draft.why_no_buffers, draft.nearest_with_buffers = str(reason), [{"tiling": None}]
    if tiling and case.tiling:
        tiling = replace(tiling, fidelity="user")
    return finished(case, draft, tiling)


def default_plans(case: Case) -> Iterator[Plan[Any]]:
    """The unchecked plans that the case has without the user's tiling."""
    return filter(None, (_changed(case, each) for each in operator(case.op).defaults(case)))


def nearest_with_buffers(found: Plan[Any]) -> Plan[Any] | None:
    """The first of the operator's suggestions whose plan does have buffers."""
    for changes in found.nearest_with_buffers:
        other = _changed(found.case, changes)
        if other and other.tiling and other.tiling.record:
            return _with_faults(other)
    return None


def _changed(case: Case, changes: Mapping[str, Any]) -> Plan[Any] | None:
    """The unchecked plan of a neighbouring case, unless that is past one of our limits."""
    try:
        return unchecked(case.replace(**changes))
    except CaseError:
        return None


def _faults(found: Plan[Any], steps: bool = True) -> Iterator[Finding]:
    """The operator's findings, then those that every tiling is checked for, each on demand."""
    yield from found.findings
    if found.tiling:
        yield from coverage.findings(found.tiling, found.case.soc, found.findings, steps)


def _with_faults(found: Plan[Any]) -> Plan[Any]:
    findings = by_severity(_faults(found))
    return found if findings == found.findings else replace(found, findings=findings)


def _without(case: Case, stray: UnknownFields) -> Plan[Any]:
    """Plan on without the fields of other templates. A name that no template has is a slip."""
    known = operator(case.op).known_fields.split()
    if slips := [name for name in stray.names if name not in known]:
        raise CaseError(unknown("tiling field", slips[0], stray.fields))
    rest = {name: v for name, v in (case.tiling or {}).items() if name not in stray.names}
    found = unchecked(case.replace(tiling=rest or None))
    message = (
        f"This launch's tiling data has no {listed(stray.names, 'or', MOST_NAMES)}, so that part"
        " of your tiling is unused and can be removed. It was made for another template, or for"
        " the model that version 0.1.0 showed in place of the vendor's tiling."
    )
    place, fix = {"unused": stray.names}, {"tiling": rest or None}
    findings = (*found.findings, Finding("unused_field", "warning", message, place, fix))
    return replace(found, case=case, findings=by_severity(findings))


def _with_release_note(found: Plan[Any]) -> Iterable[Finding]:
    """The findings, with a word on the first error if an earlier release may have allowed it."""
    if found.ok or found.error or not (note := operator(found.case.op).release_note(found.case)):
        return found.findings
    first, *rest = found.findings
    return first._replace(message=f"{first.message} {note}"), *rest


def _waste(found: Plan[Any]) -> list[Finding]:
    tiling = found.tiling
    if not (found.ok and tiling and tiling.fidelity == "user"):
        return []
    from npu_ops.analysis import waste  # the cycle model is loaded only for a user's tiling

    default = next(default_plans(found.case), None) if waste.may_be_slow(found) else None
    if not default or not (finding := waste.waste(found, default)):
        return []
    # The default's buffers were sized for its own tiles, so its steps need no check.
    if not tiling.has_every_buffer or not _clears(found, finding, default, steps=False):
        return [finding]
    return [_fixed_by(found, finding, found.case.changes_to(default.case))]


class _FixSearch:
    """Looks for the nearest change that, planned again, really clears a finding."""

    def __init__(self, found: Plan[Any]) -> None:
        self.found, self.given = found, found.case.tiling or {}
        self._plans: dict[str, Plan[Any] | None] = {}  # findings often try the same changes

    def with_fix(self, finding: Finding) -> Finding:
        if finding.id in REPAIRABLE and finding.severity != "note":
            for changes in self._candidates(finding):
                if (other := self._planned(changes)) and _clears(self.found, finding, other):
                    return _fixed_by(self.found, finding, changes)
        return finding

    def _planned(self, changes: Mapping[str, Any]) -> Plan[Any] | None:
        if (key := repr(changes)) not in self._plans:
            self._plans[key] = _changed(self.found.case, changes)
        return self._plans[key]

    def _candidates(self, finding: Finding) -> Iterator[Mapping[str, Any]]:
        case, given = self.found.case, self.given
        yield from operator(case.op).remedies(case, finding)
        names, tiling = list(given), self.found.tiling
        if tiling and len(names) > MOST_NAMES:  # pasted whole, with few real changes
            names = [name for name in names if name not in tiling.repeated_fields]
        for name in names if finding.id == "overflow" else ():
            if isinstance(given[name], int) and (value := self._largest_fit(finding, name)):
                yield {"tiling": given | {name: value}}
        for name in names:
            yield {"tiling": {key: value for key, value in given.items() if key != name} or None}
        yield {"tiling": None}

    def _largest_fit(self, overflow: Finding, name: str) -> int:
        """The largest value of a field, below the user's, at which there is no overflow; or 0."""
        steps = "memory" not in overflow.place  # a full memory shows without them

        def fits(value: int) -> bool:
            other = self._planned({"tiling": self.given | {name: value}})
            return other is not None and all(f.id != "overflow" for f in _faults(other, steps))

        return largest(self.given[name] - 1, fits) if self.given[name] > 1 and fits(1) else 0


def _clears(found: Plan[Any], finding: Finding, other: Plan[Any], steps: bool = True) -> bool:
    """Whether the unchecked plan `other` lacks the finding, and has no fault that is new."""
    # An unusable field hides every other fault, so those that come to light are not new.
    known = REPAIRABLE if finding.id == "bad_field" else [each.id for each in found.findings]
    barred = set(REPAIRABLE).difference(known) | {finding.id}
    faults = _faults(other, steps and "overflow" in barred)
    return not other.error and all(f.id not in barred or f.severity == "note" for f in faults)


def _fixed_by(found: Plan[Any], finding: Finding, changes: Mapping[str, Any]) -> Finding:
    message = f"{finding.message} {_fix_text(found.case, changes)}"
    return finding._replace(message=message, fix=changes)


def _fix_text(case: Case, changes: Mapping[str, Any]) -> str:
    before = case.tiling or {}
    after = changes.get("tiling", before) or {}
    if not after and len(before) > MOST_NAMES:
        return "Fix: leave out the whole tiling."
    changed = {
        name: after.get(name) for name in before | after if before.get(name) != after.get(name)
    }
    changed |= {key: value for key, value in changes.items() if key != "tiling"}
    dropped = ", ".join(name for name, value in changed.items() if value is None)
    settings = shorten(figures_text({k: v for k, v in changed.items() if v is not None}), 300)
    if settings and dropped:
        return f"Fix: set {settings} and leave out {dropped}."
    return f"Fix: set {settings}." if settings else f"Fix: leave out {dropped}."
