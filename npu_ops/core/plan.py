"""What the vendor's host code would decide for one case."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

from npu_ops.core import occupancy, report
from npu_ops.core.case import Case, integer, integers
from npu_ops.core.chips import Chip
from npu_ops.core.decisions import Decision, Draft, Finding, Launch, Output
from npu_ops.core.errors import CaseError
from npu_ops.core.steps import Site, reserved_bytes
from npu_ops.core.templates import Template
from npu_ops.core.tiling import FIDELITY_WORDS, Tiling
from npu_ops.core.words import count, percent, unknown

SEVERITIES = ("error", "warning", "note")

CaseType = TypeVar("CaseType", bound=Case, covariant=True)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Plan(Generic[CaseType]):
    case: CaseType
    outputs: tuple[Output, ...] = ()
    launches: tuple[Launch, ...] = ()
    tiling: Tiling | None = None
    templates: tuple[Template[Any], ...] = ()  # those that were searched, by priority
    decisions: tuple[Decision, ...] = ()
    findings: tuple[Finding, ...] = ()
    error: str | None = None  # the vendor's status, on a refusal
    message: str = ""
    remarks: tuple[str, ...] = ()
    extra: Mapping[str, Any] = field(default_factory=dict)
    why_no_buffers: str = ""
    nearest_with_buffers: tuple[Mapping[str, Any], ...] = ()
    served: bool = True  # False where the host code accepts a call that no kernel can run
    why_no_values: str = ""
    focus: int = 0  # which of the outputs is `output`

    @property
    def output(self) -> Output:
        """The output that the tiles and their owners refer to."""
        return self.outputs[self.focus]

    def focused(self, output: str | None) -> Self:
        """The same plan, with `output` and the tiles referring to the output of that name."""
        if output is None:
            return self
        if output not in (names := [each.name for each in self.outputs]):
            raise CaseError(unknown("output", output, names))
        tiling = self.tiling
        if tiling and output in tiling.tiles_by_output:
            tiling = replace(tiling, tiles=tiling.tiles_by_output[output])
        return replace(self, focus=names.index(output), tiling=tiling)

    @property
    def ok(self) -> bool:
        """Neither refused nor faulted by an error finding."""
        return not self.error and all(finding.severity != "error" for finding in self.findings)

    @property
    def has_own_tiling(self) -> bool:
        """Whether the user gave the tiling, or some of it, even if that turned out unusable."""
        return bool(self.case.tiling or (self.tiling and self.tiling.fidelity == "user"))

    @property
    def summary(self) -> str:
        """The answer in a sentence or two."""
        if self.error:
            return f"Refused with {self.error}: {self.message}."
        launches = ", then ".join(f"{each.kernel} on {each.engine}" for each in self.launches)
        if not (tiling := self.tiling):
            return " ".join([f"{launches}." if launches else "Nothing is launched.", *self.remarks])
        template = f"{tiling.template} ({FIDELITY_WORDS[tiling.fidelity]})"
        headline = f"{', '.join(filter(None, [launches, template]))}: {_load(tiling)}."
        return " ".join([headline, *_reserved(tiling, self.case.soc), *self.remarks])

    def owner(self, index: Sequence[int], output: str | None = None) -> tuple[int, int] | None:
        """The (core, iteration) that stores an output element; None if no tile does."""
        if self.tiling is None:
            return None
        plan = self.focused(output)
        tiles = self.tiling.tiles_by_output.get(plan.output.name, self.tiling.tiles)
        core, iteration = tiles.owner(plan._inside(index))
        return (int(core), int(iteration)) if core >= 0 else None

    def site(self, index: Sequence[int], output: str | None = None) -> Site | None:
        """The line of a user's kernel that stored an output element; None if none did."""
        if self.tiling is None or self.tiling.site_of is None:
            return None
        plan = self.focused(output)
        site = int(self.tiling.site_of(plan.output.name, plan._inside(index)))
        return self.tiling.sites[site] if site >= 0 else None

    def _inside(self, index: Sequence[int]) -> list[int]:
        index, shape = integers(index), self.output.shape
        axes = list(zip(index, shape, strict=False))
        if len(index) != len(shape) or not all(-n <= i < n for i, n in axes):
            raise CaseError(f"{list(index)} is not an index into an output of shape {list(shape)}")
        return [i % n for i, n in axes]

    def occupancy(self, core: int, iteration: int) -> dict[str, occupancy.Usage]:
        """Per buffer: its memory, and its reserved and peak live and useful bytes."""
        if self.tiling is None:
            return {}
        core, iteration = integer(core), integer(iteration)
        program = self.tiling.program(core, iteration, 2)
        if not 0 <= iteration < self.tiling.counts[core]:
            tiles = count(self.tiling.counts[core], "iteration")
            raise CaseError(f"core {core} has {tiles}, so there is no iteration {iteration}")
        return occupancy.buffer_peaks(occupancy.by_iteration(program).get(iteration, []))

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON's types only, and the caller's to change."""
        tiling = self.tiling and {
            "template": self.tiling.template,
            "key": self.tiling.key,
            "block_dim": self.tiling.block_dim,
            "workspace": self.tiling.workspace,
            "data": dict(self.tiling.data),
            "fidelity": self.tiling.fidelity,
        }
        data = {
            "op": self.case.op,
            "soc": self.case.soc.to_json(),
            "summary": self.summary,
            **({"error": self.error, "message": self.message} if self.error else {}),
            "outputs": [{"shape": list(o.shape), "dtype": o.dtype} for o in self.outputs],
            "launches": [launch._asdict() for launch in self.launches],
            "tiling": tiling,
            "decisions": [decision._asdict() for decision in self.decisions],
            "findings": [finding._asdict() for finding in self.findings],
            **self.extra,
        }
        return dict(report.json_data(data))

    def __repr__(self) -> str:
        return report.text(self.to_dict())

    def _repr_html_(self) -> str:
        return report.html(self.to_dict())


def _load(tiling: Tiling) -> str:
    if not tiling.has_tiles:
        return count(tiling.block_dim, "block") if tiling.block_dim else "not run yet"
    working, busy = tiling.working_cores, set(tiling.counts) - {0} or {0}
    cores = f"{working} of {count(tiling.chip_cores, 'core')}"
    if tiling.site_of and working > tiling.chip_cores:  # they take turns
        cores = f"{working} blocks on {tiling.chip_cores} cores"
    tiles = count(max(busy), "tile" if tiling.record else "round")
    return f"{cores}, up to {tiles} each" if len(busy) > 1 else f"{cores}, {tiles} each"


def _reserved(tiling: Tiling, chip: Chip) -> list[str]:
    """A sentence on the share of each memory that the buffers take, if any is known."""
    memories: dict[str, list[str]] = {}
    for memory, size in reserved_bytes(tiling.allocations).items():
        if size and tiling.has_every_buffer and (capacity := chip.capacity(memory)):
            memories.setdefault(percent(size, capacity), []).append(memory)
    shares = "; ".join(f"{share} of {', '.join(names)}" for share, names in memories.items())
    return [f"Reserved: {shares}."] if shares else []


def finished(case: Case, draft: Draft, tiling: Tiling | None) -> Plan[Any]:
    return Plan(
        case=case,
        outputs=tuple(draft.outputs),
        launches=tuple(draft.launches),
        tiling=tiling,
        templates=draft.templates,
        decisions=tuple(draft.decisions),
        findings=by_severity(draft.findings),
        remarks=tuple(draft.remarks),
        extra=draft.extra,
        why_no_buffers=draft.why_no_buffers,
        nearest_with_buffers=tuple(draft.nearest_with_buffers),
        served=draft.served,
        why_no_values=draft.why_no_values,
    )


def check_plan(plan: object) -> None:
    if not isinstance(plan, Plan):
        raise CaseError(f"this takes a plan, not {type(plan).__name__}; pass npu_ops.plan(case)")


def by_severity(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda each: SEVERITIES.index(each.severity)))
