"""A finished run, in the user's own names."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from npu_ops.ascendc import syntax
from npu_ops.ascendc.checks.messages import worded
from npu_ops.ascendc.machine import Machine, layout
from npu_ops.ascendc.machine.faults import GRADE_SHIFT, ROW_MASK, FaultKind, Grade
from npu_ops.ascendc.machine.machine import Region
from npu_ops.ascendc.machine.serving import INSTRUCTIONS
from npu_ops.core.decisions import Finding
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.trace import ApiCall, Buffer, Site, Trace

_SHOWN = {
    "GlobalGetValue": "GetValue",
    "GlobalSetValue": "SetValue",
    **dict.fromkeys(("RawRead", "RawWrite"), "*pointer"),
    "TaylorExp": "Exp",
    "LayerNormWithRstd": "LayerNorm",
    "SetDeqScaleTable": "SetDeqScale",
    **{f"Reduce{fold}Along": f"Reduce{fold}" for fold in ("Sum", "Max", "Min")},
    **dict.fromkeys(("TransposeImages", "TransposeHeads"), "Transpose"),
    **dict.fromkeys(("DataCopyToFractals", "DataCopyFromFractals", "DataCopySlices"), "DataCopy"),
}
OPERATIONS = [ApiCall(_SHOWN.get(row.name, row.name), row.work) for row in INSTRUCTIONS]
OPERATIONS += [ApiCall("?", "copy")] * (layout.OPERATIONS - len(OPERATIONS))  # broken records

_FIRST_ARGUMENT = re.compile(r"InitBuffer\s*\(\s*(?:this\s*->\s*|\*)?([^,()]+)")
_DECLARED = re.compile(r"(\w+(?:\[[^]]*\])?)\s*=[^=]|>\s+(\w+)\s*[({]")


class Sighting(NamedTuple):
    """A row of the machine's table. Sites and buffers are rows of the trace's."""

    fault: FaultKind
    op: int
    site: int
    other: int
    buffer: int
    other_buffer: int
    count: int  # type: ignore[assignment]
    core: int
    instruction: int
    root: int
    bits: int
    store: int
    inner: int
    a: int
    b: int
    c: int
    d: int


def sightings_of(machine: Machine) -> list[Sighting]:
    table = machine.state["sightings"][: machine.state["sighting_index"]["count"] + 1]
    return [Sighting(FaultKind(fault), *rest) for fault, *rest in table.tolist()]


def grade_of(tag: int) -> Grade:
    return Grade(tag >> GRADE_SHIFT)


def _byte_name(name: str, offset: int) -> str:
    return f"byte {offset:,} of {name}"


def element_name(region: Region, offset: int) -> str:
    """Byte 10 of a float16 y of shape [2, 3] is "y[1, 2]"."""
    if not 0 <= offset < region.size or region.role in ("workspace", "buffer", "tiling"):
        return _byte_name(region.name, offset)
    index = np.unravel_index(offset // element_bytes(region.dtype), region.shape or (1,))
    return f"{region.name}[{', '.join(map(str, index))}]"


def _buffer_name(buffer: Buffer, site: Site, files: Mapping[str, str]) -> str:
    lines = syntax.code(files.get(site.file, "")).split("\n")[site.line - 1 : site.line + 2]
    text = " ".join(lines)
    argument = _FIRST_ARGUMENT.search(text, max(site.column - 1, 0))
    if argument and "InitBuffer" in lines[0]:
        return argument[1].strip()
    declared = [m for m in _DECLARED.finditer(text) if m.start() < site.column]
    return declared[-1][1] or declared[-1][2] if declared else f"UB[{buffer.start}]"


class RunRecord:
    def __init__(self, machine: Machine, files: Mapping[str, str]) -> None:
        self.machine, m = machine, machine.state
        self.sightings = sightings_of(machine)
        sites = [machine.site(row) for row in range(int(m["site_index"]["count"]) + 1)]
        names: dict[int, str] = {}
        for buffer in machine.buffers:
            if not buffer.name and buffer.site not in names:
                names[buffer.site] = _buffer_name(buffer, sites[buffer.site], files)
        self.trace = Trace(
            machine.instructions[: m["instruction_count"]],
            machine.accesses[: m["access_count"]],
            sites,
            OPERATIONS,
            [b if b.name else b._replace(name=names[b.site]) for b in machine.buffers],
            tuple(machine.launches) or (0,),
            machine.openers[: m["instruction_count"]],
        )

    def origin(self, tag: int) -> Sighting:
        return self.sightings[self.sightings[tag & ROW_MASK].root]

    def region(self, buffer: int) -> Region:
        start = self.trace.buffers[buffer].start
        return next(region for region in self.machine.regions if region.address == start)

    def element(self, buffer: int, offset: int) -> str:
        if self.trace.buffers[buffer].memory == "UB":
            return _byte_name(self.trace.buffers[buffer].name, offset)
        return element_name(self.region(buffer), offset)

    def line(self, site: int, beside: int) -> str:
        """A place, as a message at `beside` names it."""
        place = self.trace.sites[site]
        return f"line {place.line}" if place.file == self.trace.sites[beside].file else str(place)

    def _latest_at(self, site: int, core: int, instruction: int) -> int:
        """What is seen when a core ends belongs to the last run of its line."""
        rows = self.trace.instructions[: instruction + 1]
        if not len(rows) or not site or rows["site"][-1] == site:
            return max(len(rows) - 1, 0)
        earlier = np.flatnonzero((rows["site"] == site) & (rows["core"] == core))
        return int(earlier[-1]) if len(earlier) else len(rows) - 1

    def finding(
        self, keys: list[str], values: Mapping[str, Any], site: int, other: int = 0, **place: Any
    ) -> Finding:
        """In the words of these messages. `order` in the place ranks it among the others."""
        here, there = self.trace.sites[site], self.trace.sites[other]
        place.setdefault("order", place["instruction"])
        place["instruction"] = self._latest_at(site, place["core"], place["instruction"])
        if here.line:
            place |= {"file": here.file, "line": here.line}
        if there.line and there != here:
            place |= {"other_file": there.file, "other_line": there.line}
        return worded(keys, values, place)
