"""Findings, from what the machine saw and from its trace."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from npu_ops.ascendc.checks import conflicts, scalar_junk, wording
from npu_ops.ascendc.checks.record import RunRecord
from npu_ops.ascendc.machine import Machine
from npu_ops.ascendc.machine.probing import Run
from npu_ops.core.decisions import Finding
from npu_ops.core.trace import Trace


class Checked(NamedTuple):
    findings: list[Finding]
    trace: Trace


def examine(machine: Machine, run: Run, files: Mapping[str, str]) -> Checked:
    """Judge a run, and run again where only that can tell if something does harm."""
    record = RunRecord(machine, files)
    found = [
        *wording.findings(record, scalar_junk.confirmed(record, run)),
        *conflicts.findings(record, run),
    ]
    return Checked(_merged(found), record.trace)


def _merged(findings: Iterable[Finding]) -> list[Finding]:
    """One for each id and pair of lines, causes before their consequences."""
    merged: dict[tuple[object, ...], Finding] = {}
    for finding in sorted(findings, key=lambda f: (f.severity != "error", f.place["order"])):
        place = finding.place
        # An overrun is one fault, whichever lines use the bytes that it reaches.
        other = {} if finding.id == "ub_overrun" else place
        lines = frozenset(
            {(finding.file, finding.line), (other.get("other_file"), other.get("other_line"))}
        )
        key = finding.id, lines, place.get("tensor") if finding.line is None else None
        if first := merged.get(key):
            total = first.count + finding.count * (finding.severity == first.severity)
            merged[key] = first._replace(place={**first.place, "count": total})
        else:
            merged[key] = finding
    errors = {(f.id, f.file, f.line) for f in merged.values() if f.severity == "error"}
    return [
        finding._replace(place={k: v for k, v in finding.place.items() if k != "order"})
        for finding in merged.values()
        if finding.severity == "error" or (finding.id, finding.file, finding.line) not in errors
    ]
