"""Why a value is in an output: the calls and lanes that made it, back to the inputs or to junk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from npu_ops.ascendc.checks.record import element_name
from npu_ops.ascendc.machine.layout import BLOCK, Record
from npu_ops.ascendc.machine.machine import Region
from npu_ops.ascendc.machine.serving import INSTRUCTIONS
from npu_ops.ascendc.machine.types import BIT, code_of, shown_dtype, width_of
from npu_ops.ascendc.provenance.operands import sources_of
from npu_ops.ascendc.provenance.watching import Element, Watched, Watcher, ordinal_of
from npu_ops.ascendc.stepping import Mark, trace_of
from npu_ops.core.errors import CaseError
from npu_ops.core.steps import Site
from npu_ops.core.trace import Mode
from npu_ops.core.words import unknown

if TYPE_CHECKING:
    from npu_ops.ascendc.execution import Execution

MOST_LINKS = 80
_WINDOW = 256  # instructions that one further run watches
_SCALAR_LOOKBACK = 12

Kind = Literal["call", "input", "junk", "padding", "scalar", "cut"]


@dataclass
class Ancestor:
    """One element, and where it came from."""

    kind: Kind
    place: str  # "inQueue slot 1 [37]" or "x[2, 5]"
    value: Any = None
    mark: Mark = Mark.DATA
    call: str = ""
    site: Site | None = None
    core: int | None = None
    instruction: int | None = None
    remark: str = ""
    sources: list["Ancestor"] = field(default_factory=list)

    @property
    def text(self) -> str:
        value = "" if self.value is None else f" = {self.value!s}"
        mark = f" ({self.mark.name.lower()})" if self.mark else ""
        maker = f"{self.call} at {self.site} made it, on core {self.core}." if self.call else ""
        return " ".join(filter(None, [f"{self.place}{value}{mark}.", maker, self.remark]))

    def walk(self, depth: int = 0) -> Iterator[tuple[int, "Ancestor"]]:
        yield depth, self
        for source in self.sources:
            yield from source.walk(depth + 1)

    def __repr__(self) -> str:
        return "\n".join("  " * depth + link.text for depth, link in self.walk())


class _Tracer:
    def __init__(self, done: "Execution") -> None:
        self.done, self.trace = done, trace_of(done)
        self.seen: dict[int, Watched] = {}
        self.regions: list[Region] = []
        self.in_gm = self.trace.is_global
        self.budget = MOST_LINKS

    def watch(self, first: int) -> Watched:
        """A chain runs backward, so the calls just before this one are watched along with it."""
        if first not in self.seen:
            low, trace = max(first - _WINDOW, 0), self.trace
            busy = np.unique(trace.accesses_of(range(low, first))["instruction"]).tolist()
            self._run([*{first, *(trace.call_around(at).start for at in busy)}])
        return self.seen[first]

    def _run(self, calls: list[int]) -> None:
        watcher = Watcher(self.trace, calls)
        assert self.done.rerun is not None
        self.done.rerun(watcher)
        self.seen, self.regions = self.seen | watcher.seen, watcher.regions

    def writer(self, element: Element, before: int, core: int) -> Record | None:
        """The latest write to the element. The search goes back in ever larger steps."""
        trace, in_gm = self.trace, self.in_gm[element.buffer]
        stop, step = trace.first_access(before), 256
        while stop > 0:
            rows = trace.accesses[max(stop - step, 0) : stop]
            ends = rows["start"] + (rows["count"] - 1) * rows["stride"] + rows["size"]
            rows = rows[
                (rows["start"] <= element.address)
                & (element.address < ends)
                & (rows["mode"] != Mode.READ)
                & (self.in_gm[rows["buffer"]] == in_gm)
            ]
            for access in rows[::-1]:
                launch = max(at for at in trace.launches if at < before)
                mine = (
                    trace.instructions[access["instruction"]]["core"] == core
                    and access["instruction"] >= launch
                )
                if (in_gm or mine) and ordinal_of(access, element.address) is not None:
                    return access
            stop, step = stop - step, step * 8
        return None

    def place(self, element: Element) -> str:
        buffer = self.trace.buffers[element.buffer]
        offset = element.address - buffer.start
        if buffer.memory == "GM":
            return element_name(self.region(element), offset)
        index = (
            8 * offset + element.bit if element.type == BIT else offset // width_of(element.type)
        )
        return f"{buffer.name}{f' slot {buffer.slot} ' if buffer.queue else ''}[{index}]"

    def region(self, element: Element) -> Region:
        start = self.trace.buffers[element.buffer].start
        return next(region for region in self.regions if region.address == start)

    def link(self, element: Element, before: int, core: int, reader: Watched | None) -> Ancestor:
        self.budget -= 1
        access = self.writer(element, before, core)
        if access is None:
            return self._leaf(element, reader)
        span = self.trace.call_around(int(access["instruction"]))
        seen, row = self.watch(span.start), self.trace.instructions[span.start]
        value, mark = seen.value(element)
        name, site = self.trace.operations[row["operation"]].name, self.trace.sites[row["site"]]
        link = Ancestor(
            "call", self.place(element), value, mark, name, site, int(row["core"]), span.start
        )
        if reader is not None and not self.in_gm[element.buffer] and not mark:
            link.mark = Mark.STALE if reader.value(element)[1] == Mark.STALE else mark
        if access["mode"] == Mode.SCRATCH:
            link.kind, link.remark = "junk", "The call used these bytes as scratch."
            return link
        sources = sources_of(self.trace, seen, span, access, element)
        link.kind, link.remark = "padding" if sources.padding else "call", sources.remark
        if self.budget <= 0 and (sources.elements or sources.scalar):
            link.sources.append(Ancestor("cut", "...", remark="The chain goes on."))
            return link
        for source in sources.elements:
            link.sources.append(self.link(source, span.start, int(row["core"]), seen))
        if sources.scalar:
            link.sources.append(self._scalar(seen, span, element))
        return link

    def _leaf(self, element: Element, reader: Watched | None) -> Ancestor:
        if not self.regions:
            self._run([])
        place = self.place(element)
        if self.in_gm[element.buffer]:
            region = self.region(element)
            if not 0 <= element.address - region.address < region.size:
                return Ancestor(
                    "junk", place, None, Mark.JUNK, remark="It lies outside the tensor."
                )
            block = region.blocks[(element.address - region.address) // BLOCK]
            if region.role in ("input", "inout", "tiling") or not block:
                value = reader.value(element)[0] if reader else None
                return Ancestor("input", place, value, remark="The host put it there.")
        return Ancestor("junk", place, None, Mark.JUNK, remark="Nothing has written it.")

    def _scalar(self, seen: Watched, span: range, element: Element) -> Ancestor:
        """The kernel's C++ is not traced, so a read just before the call is only a candidate."""
        rows, call = self.trace.instructions, seen.call
        stored = INSTRUCTIONS[call["op"]].family == "scalars"
        code = element.type if stored else int(call["operands"][1]["type"] or element.type)
        bits = np.array([call["args"][3] if stored else call["scalar"]])
        link = Ancestor("scalar", "a scalar", bits.view(shown_dtype(code))[0])
        link.remark = "It comes from the kernel's own code."
        for at in range(span.start - 1, max(span.start - _SCALAR_LOOKBACK, 0), -1):
            if (
                rows[at]["site"] == rows[span.start]["site"]
                or rows[at]["core"] != rows[span.start]["core"]
            ):
                break
            reads = self.trace.accesses_of(range(at, at + 1))
            if self.trace.operations[rows[at]["operation"]].name == "GetValue" and len(reads):
                reader = self.watch(at)
                source = Element(
                    int(reads[0]["buffer"]), int(reads[0]["start"]), int(reader.call["args"][2])
                )
                link.sources.append(self.link(source, at, int(rows[at]["core"]), reader))
                site = self.trace.sites[rows[at]["site"]]
                link.remark = f"The kernel's own code made it, perhaps from what it read at {site}."
                break
        return link


def why(done: "Execution", output: str, index: int | Sequence[int]) -> Ancestor:
    """`index` is flat, or has an entry for each axis."""
    if output not in done.outputs:
        raise CaseError(unknown("output", output, done.outputs))
    array, tracer = done.outputs[output], _Tracer(done)
    try:
        flat = (
            int(np.ravel_multi_index(index, array.shape))
            if isinstance(index, Sequence)
            else range(array.size)[index]
        )
    except (ValueError, IndexError):
        raise CaseError(
            f"{output} has shape {list(array.shape)}, so it has no element {index}"
        ) from None
    buffers = tracer.trace.buffers
    buffer = next(i for i, each in enumerate(buffers) if (each.name, each.memory) == (output, "GM"))
    element = Element(buffer, buffers[buffer].start + flat * array.itemsize, code_of(array.dtype))
    return tracer.link(element, len(tracer.trace.instructions), -1, None)
